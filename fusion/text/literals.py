"""What a translation must carry over as it is: numbers, addresses, handles, tags, placeholders."""

import re
import unicodedata

TAG = r"</?[A-Za-z][\w:.-]*(?:\s+[\w:.-]+(?:=(?:\"[^\"]*\"|'[^']*'|[^\s<>]+))?)*\s*/?>"

_MIGHT_HAVE_ONE = re.compile(r"[\d<{%@/]")
# An address ends at punctuation that belongs to the sentence, and where an unspaced script resumes.
_ADDRESS_END = r"\s<>\"“”„«»\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\ud7af\uff00-\uffef"
_LITERAL = re.compile(
    rf"""
    (?=[\d<{{%$@hfw−-]|[A-Za-z0-9._+-]{{1,64}}@)
    (?: (?P<tag>{TAG})
      | (?:https?://|ftp://|(?<![A-Za-z0-9])www\.) [^{_ADDRESS_END}]* [^{_ADDRESS_END}.,;:!?)\]'’‘…]
      | [A-Za-z0-9._+-]{{1,64}} @ [A-Za-z0-9-]+ (?:\.[A-Za-z0-9-]+)+
      | (?<![A-Za-z0-9]) @ [A-Za-z0-9_]+
      | [$%]? \{{\{{? \ ? [\w$.:!-]* \ ? \}}\}}?
      | (?<![\d%]) % (?:\(\w+\)|\d+\$)? [\d.]* [sdif@] (?![A-Za-z])
      | (?P<number>
          (?: (?<![^\s(]) [−-] )?
          (?: (?: (?!0) \d{{1,3}} (?: [.,'’٬\ \u00a0\u2009\u202f] \d{{3}} (?!\d) )+ ) | \d+ )
          (?P<rest> (?: [.,:٫] \d+ )* )
        )
    )""",
    re.VERBOSE,
)


def literals(text: str) -> list[str]:
    """Each literal in a form that is the same in every language, sorted."""
    if not _MIGHT_HAVE_ONE.search(text) and "www." not in text:
        return []
    return sorted([form for match in _LITERAL.finditer(text) for form in _canonical(match)])


def without_literals(text: str) -> str:
    return _LITERAL.sub(" ", text)


def _canonical(match: re.Match[str]) -> list[str]:
    if match["tag"]:
        # These attributes are text for the reader, and may be translated.
        return [re.sub(r"""\s+(?:alt|title|placeholder)=(?:"[^"]*"|'[^']*')""", "", match[0])]
    number = match["number"]
    if not number:
        return [match[0]]
    whole = number.removesuffix(match["rest"])
    digits = "".join(str(unicodedata.decimal(c, "")) for c in whole).lstrip("0") or "0"
    rest = "".join(str(unicodedata.decimal(c, ".")) for c in match["rest"])
    if rest.count(".") > 1:  # a date, whose parts each language puts in its own order
        return [part.lstrip("0") or "0" for part in (digits + rest).split(".")]
    return [("" if whole[0].isdigit() else "-") + digits + rest]
