"""From a base and some edits to a text, with the right space at every seam."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from fusion.text.edits import Edit
from fusion.text.words import SPACED, UNSPACED, Words, kind


class Origin(NamedTuple):
    """A span of a translation, and the position in the pool of the candidate that has it."""

    text: str
    candidate: int | None
    """None for a word from a dictionary."""


type Run = tuple[int, int, int, int | None]
"""A candidate, a range of its words, and the base's word whose place they take."""

type _Seam = tuple[Origin, Literal["before", "after", "neither"]]
"""A gap, and which of its neighbours has it too."""


class Draft(NamedTuple):
    text: str
    spans: list[tuple[str, Any]]
    words: list[str]
    seams: list[int]
    """The positions in `words` that follow a word from somewhere else."""

    @property
    def origins(self) -> list[Origin]:
        return [Origin(text, n if n >= 0 else None) for text, n in self.spans if text]


class Editor:
    """Makes drafts from one base and the other candidates of its pool."""

    def __init__(
        self,
        pool: Mapping[int, Words],
        base: int,
        allows: Callable[[Draft], bool] | None = None,
    ) -> None:
        self.pool, self.position, self.base = dict(pool), base, pool[base]
        self._candidates = pool
        self._usual_gaps: dict[tuple[str, str], Origin] = {}
        self.donors = [position for position in pool if position != base]
        self._allows = allows
        self._gaps_before: dict[str, dict[str, Origin]] = {}
        self._seams: dict[tuple[int, int, int, int, int | None], _Seam | None] = {}

    def apply(self, edits: Iterable[Edit]) -> Draft | None:
        """None if the draft is vetoed, has no word, or has a seam that the pool cannot space."""
        draft = self.join(self.runs(edits))
        return draft if draft and self.allows(draft) else None

    def allows(self, draft: Draft) -> bool:
        return not self._allows or self._allows(draft)

    def bolder(self) -> "Editor":
        """One that spaces a seam, if need be, as any two words of those kinds are in the pool."""
        editor = Editor(self._candidates, self.position, self._allows)
        editor._usual_gaps = _usual_gaps(self._candidates)
        return editor

    def admit(self, text: str) -> int:
        """Makes a text that is no candidate available to runs, at a negative position."""
        self.pool[position := -len(self.pool)] = Words(text)
        return position

    def join(self, runs: Iterable[Run]) -> Draft | None:
        """The first and last runs hold the empty words that stand for a text's ends."""
        spans: list[tuple[str, Any]] = []
        words: list[str] = []
        seams = []
        previous = spent = None
        for candidate, first, last, place in runs:
            own = self.pool[candidate]
            text = own.span(first, last)
            if previous == (candidate, first):
                text = spans.pop()[0] + own.gap(first) + text
            elif previous:
                # An insertion makes two gaps of one, and a line break must not be in both.
                kept = (
                    None if spent is not None and place and self.base.gap(place) == spent else place
                )
                key = *previous, candidate, first, kept
                if key not in self._seams:
                    self._seams[key] = self._seam(*key)
                if not (seam := self._seams[key]):
                    return None
                gap, side = seam
                spent = gap.text if place is None else None
                seams.append(len(words))
                if side == "after":
                    text = gap.text + text
                elif side == "before":
                    spans[-1] = spans[-1][0] + gap.text, previous[0]
                else:
                    spans.append(gap)
            spans.append((text, candidate))
            words += own.words[first:last]
            previous = candidate, last
        if len(words) == 2:
            return None
        return Draft("".join([text for text, _ in spans]), spans, words, seams)

    def runs(self, edits: Iterable[Edit]) -> Iterator[Run]:
        position = 0
        for first, last, words, donor, offset in sorted(edits):
            if position < first:
                yield self.position, position, first, position
            if words:
                yield donor, offset, offset + len(words), first if first < last else None
            position = last
        yield self.position, position, len(self.base.words), position

    def _seam(
        self, before: int, end: int, after: int, start: int, kept: int | None
    ) -> _Seam | None:
        if not (gap := self.gap(before, end, after, start, kept)):
            return None
        if gap.text == self.pool[after].gap(start):
            return gap, "after"
        return gap, "before" if gap.text == self.pool[before].gap(end) else "neither"

    def gap(self, before: int, end: int, after: int, start: int, kept: int | None) -> Origin | None:
        """The space between word `end - 1` of one candidate and word `start` of another.

        The base's own space before word `kept` stays if it can, be it a line break or no-break.
        """
        left, right = self.pool[before].words[end - 1], self.pool[after].words[start]
        if not left or not right:
            return Origin(self.base.gap(len(self.base.words) - 1 if left else 1), self.position)
        if not kept and self.pool[after].words[start - 1] == left:
            return Origin(self.pool[after].gap(start), after)
        kinds = kind(left), kind(right)
        # A gap says something about the seam if it lay between the same kinds of word.
        alike = []
        seen = None
        places = [(after, start), (before, end)]
        if kept and self.position not in (before, after):
            places.append((self.position, kept))
        for candidate, word in places:
            own = self.pool[candidate]
            pair = own.words[word - 1], own.words[word]
            if pair == (left, right):
                alike.append(seen := Origin(own.gap(word), candidate))
            elif (kind(pair[0]), kind(pair[1])) == kinds:
                alike.append(Origin(own.gap(word), candidate))
        seen = seen or self._seen_in_pool(left, right)
        if seen:
            alike = [gap for gap in (*alike, seen) if bool(gap.text) == bool(seen.text)]
        elif UNSPACED in kinds:
            alike = [gap for gap in alike if not gap.text]
        elif kinds == (SPACED, SPACED):
            alike = [gap for gap in alike if gap.text]
        if len(alike) == 1:
            return alike[0]
        return max(
            alike,
            key=lambda gap: ((gap.candidate == self.position) == bool(kept), "\n" in gap.text),
            default=self._usual_gaps.get(kinds),
        )

    def _seen_in_pool(self, left: str, right: str) -> Origin | None:
        if right not in self._gaps_before:
            self._gaps_before[right] = found = {}
            for candidate, own in self._candidates.items():
                word = 0
                for _ in range(own.words.count(right)):
                    word = own.words.index(right, word + 1)
                    if own.words[word - 1] not in found:
                        found[own.words[word - 1]] = Origin(own.gap(word), candidate)
        return self._gaps_before[right].get(left)


def _usual_gaps(pool: Mapping[int, Words]) -> dict[tuple[str, str], Origin]:
    """The narrowest gap between each two kinds of word. Words of a spaced script get a space."""
    gaps: dict[tuple[str, str], Origin] = {}
    for candidate, own in pool.items():
        for word, kinds in enumerate(pairwise(map(kind, own.words)), start=1):
            gap = own.gap(word)
            if gap in ("", " ") and (kinds not in gaps or gap < gaps[kinds].text):
                gaps[kinds] = Origin(gap, candidate)
    spaced = next((candidate for candidate, own in pool.items() if " " in own.text), -1)
    return {**gaps, (SPACED, SPACED): Origin(" ", spaced), (UNSPACED, UNSPACED): Origin("", -1)}
