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
_MIGHT_HAVE_MARK = re.compile(f"[<{_MARKS}]")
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
        if _doubles(list(map(str.casefold, draft.words)), draft.seams):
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
    if not _MIGHT_HAVE_MARK.search(text):
        return 0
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


def _doubles(words: list[str], seams: list[int]) -> bool:
    for seam in seams:
        last, first = words[seam - 1], words[seam]
        # One candidate writes a compound as one word, and another as two.
        if (len(first) >= _SHORTEST_COMPOUND_PART and last.endswith(first)) or (
            len(last) >= _SHORTEST_COMPOUND_PART and first.startswith(last)
        ):
            return True
        start = seam - _LONGEST_DOUBLED_PHRASE if seam > _LONGEST_DOUBLED_PHRASE else 0
        if first in words[start:seam] and first[:1].isalnum():
            for length in range(1, seam - start + 1):
                if words[seam - length : seam] == words[seam : seam + length]:
                    return True
    return False
