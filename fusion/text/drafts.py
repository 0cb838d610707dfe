"""From a base and some edits to a text, with the right space at every seam."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from fusion.text.edits import Edit
from fusion.text.words import SPACED, UNSPACED, Words, kind


class Origin(NamedTuple):
    """A span of a translation, and the position in the pool of the candidate that has it."""

    text: str
    candidate: int


class Draft(NamedTuple):
    text: str
    origins: list[Origin]
    words: list[str]
    seams: list[int]
    """The positions in `words` that follow a word from somewhere else."""


class Editor:
    """Makes drafts from one base and the other candidates of its pool."""

    def __init__(
        self, pool: Mapping[int, Words], base: int, allows: Callable[[Draft], bool] | None = None
    ) -> None:
        self.pool, self.position, self.base = pool, base, pool[base]
        self.donors = [position for position in pool if position != base]
        self._allows = allows

    def apply(self, edits: Iterable[Edit]) -> Draft | None:
        """None if the draft is vetoed, has no word, or has a seam that the pool cannot space."""
        draft = self._join(edits)
        return draft if draft and (not self._allows or self._allows(draft)) else None

    def _join(self, edits: Iterable[Edit]) -> Draft | None:
        # A run is some words of one candidate, and the base's word whose place they take.
        runs: list[tuple[int, int, int, int | None]] = []
        position = 0
        for edit in sorted(edits):
            if position < edit.first:
                runs.append((self.position, position, edit.first, position))
            if edit.words:
                place = edit.first if edit.first < edit.last else None
                runs.append((edit.donor, edit.offset, edit.offset + len(edit.words), place))
            position = edit.last
        runs.append((self.position, position, len(self.base.words), position))

        spans: list[Origin] = []
        words: list[str] = []
        seams = []
        previous = spent = None
        for candidate, first, last, place in runs:
            own = self.pool[candidate]
            text = own.span(first, last)
            if previous == (candidate, first):
                spans[-1] = Origin(spans[-1].text + own.gap(first) + text, candidate)
            elif previous:
                # An insertion makes two gaps of one, and a line break must not be in both.
                kept = None if place is None or self.base.gap(place) == spent else place
                if not (gap := self._gap(*previous, candidate, first, kept)):
                    return None
                spent = gap.text if place is None else None
                seams.append(len(words))
                if gap.text == own.gap(first):
                    spans.append(Origin(gap.text + text, candidate))
                elif gap.text == self.pool[previous[0]].gap(previous[1]):
                    spans[-1] = Origin(spans[-1].text + gap.text, previous[0])
                    spans.append(Origin(text, candidate))
                else:
                    spans += gap, Origin(text, candidate)
            else:
                spans.append(Origin(text, candidate))
            words += own.words[first:last]
            previous = candidate, last
        if len(words) == 2:
            return None
        spans = [span for span in spans if span.text]
        return Draft("".join([span.text for span in spans]), spans, words, seams)

    def _gap(
        self, before: int, end: int, after: int, start: int, kept: int | None
    ) -> Origin | None:
        """The space between word `end - 1` of one candidate and word `start` of another.

        The base's own space before word `kept` stays if it can, be it a line break or no-break.
        """
        left, right = self.pool[before].words[end - 1], self.pool[after].words[start]
        if not left or not right:
            return Origin(self.base.gap(len(self.base.words) - 1 if left else 1), self.position)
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
            if (kind(pair[0]), kind(pair[1])) == kinds:
                alike.append(Origin(own.gap(word), candidate))
                if pair == (left, right):
                    seen = alike[-1]
        seen = seen or self._seen_in_pool(left, right)
        if seen:
            alike = [gap for gap in (*alike, seen) if bool(gap.text) == bool(seen.text)]
        elif UNSPACED in kinds:
            alike = [gap for gap in alike if not gap.text]
        elif kinds == (SPACED, SPACED):
            alike = [gap for gap in alike if gap.text]
        return max(
            alike,
            key=lambda gap: ((gap.candidate == self.position) == bool(kept), "\n" in gap.text),
            default=None,
        )

    def _seen_in_pool(self, left: str, right: str) -> Origin | None:
        for candidate, own in self.pool.items():
            word = 0
            for _ in range(own.words.count(right)):
                word = own.words.index(right, word + 1)
                if own.words[word - 1] == left:
                    return Origin(own.gap(word), candidate)
        return None
