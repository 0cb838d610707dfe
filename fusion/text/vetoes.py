"""Guards on edits: what no draft may do to its base, whatever the metric thinks of it."""

import re
from collections.abc import Collection

from fusion.text.drafts import Draft
from fusion.text.literals import TAG, literals

_PAIRS = {
    *("()", "[]", "{}", "（）", "［］", "【】", "〔〕", "《》", "〈〉", "「」", "『』"),
    *('""', "“”", "„“", "„”", "””", "«»", "»«", "»»", "''", "‘’", "‚‘", "‚’", "‹›", "›‹"),
}
_MARKS = re.escape("".join(sorted(set("".join(_PAIRS)))))
# Between letters, a single quote is an apostrophe.
_MARK = re.compile(rf"(?=[<{_MARKS}])(?:{TAG}|(?!(?<=\w)['’]\w)[{_MARKS}])")
_TAG_NAME = re.compile(r"</?[\w:.-]+")
_LONGEST_DOUBLED_PHRASE = 3
_SHORTEST_COMPOUND_PART = 5


class Vetoes:
    """Judges drafts, and adds to `flags` the name of each guard that stopped one."""

    def __init__(self, source: str, base: str, unsound: Collection[str], flags: list[str]) -> None:
        self._unsound, self._flags = unsound, flags
        self._in_source, self._in_base = literals(source), literals(base)
        self._unpaired = _unpaired(base)

    def allows(self, draft: Draft) -> bool:
        if reason := self._reason(draft):
            self._flags.append(reason)
        return not reason

    def _reason(self, draft: Draft) -> str | None:
        if draft.text in self._unsound:
            return "vetoed_unsound"
        for seam in draft.seams:
            if _doubles(draft.words, seam):
                return "vetoed_doubling"
        found = literals(draft.text)
        if found != self._in_base:
            # An edit may bring a literal's count nearer to the source's, and no further away.
            for literal in {*found, *self._in_base}:
                fewest, most = sorted(
                    own.count(literal) for own in (self._in_source, self._in_base)
                )
                if not fewest <= found.count(literal) <= most:
                    return "vetoed_literal"
        return "vetoed_pairing" if _unpaired(draft.text) > self._unpaired else None


def _unpaired(text: str) -> int:
    """How many brackets, quotes and closing tags lack their partner."""
    marks: list[str] = []
    tags: list[str] = []
    strays = 0
    for mark in _MARK.findall(text):
        if name := _TAG_NAME.match(mark):
            if not mark.startswith("</"):
                tags.append(name[0][1:])
            elif name[0][2:] in tags:
                while tags.pop() != name[0][2:]:
                    pass
            else:
                strays += 1
        elif marks and marks[-1] + mark in _PAIRS:
            marks.pop()
        else:
            marks.append(mark)
    return len(marks) + strays


def _doubles(words: list[str], seam: int) -> bool:
    last, first = words[seam - 1].casefold(), words[seam].casefold()
    # One candidate writes a compound as one word, and another as two.
    if (last.endswith(first) and len(first) >= _SHORTEST_COMPOUND_PART) or (
        first.startswith(last) and len(last) >= _SHORTEST_COMPOUND_PART
    ):
        return True
    for length in range(1, min(seam, _LONGEST_DOUBLED_PHRASE) + 1):
        if words[seam - length].casefold() == first and first[:1].isalnum():
            phrases = [word.casefold() for word in words[seam - length : seam + length]]
            if phrases[:length] == phrases[length:]:
                return True
    return False
