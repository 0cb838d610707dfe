"""Cuts a long source and its translations into windows that say about the same things."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from fusion.text.words import Words, sentence_starts

# A cut moves by up to this share of a window to fall between sentences.
_REACH = 0.35


class Alignment:
    """`windows` are the source's. A text with too few words to fill a window is repeated whole."""

    def __init__(self, source: str, count: int) -> None:
        self._starts = sentence_starts(source)
        self._length = len(source)
        self._cuts = _cuts_near(source, self._starts, [n / count for n in range(1, count)])
        self.windows = _cut(source, self._cuts)

    def cut(self, translation: str) -> list[str]:
        starts = sentence_starts(translation)
        shares = [cut / self._length for cut in self._cuts]
        if len(starts) == len(self._starts):
            # With as many sentences on each side, they most likely correspond.
            partners = dict(zip(self._starts, starts, strict=True))
            reach = _REACH / len(self.windows)
            for index, cut in enumerate(self._cuts):
                if (
                    cut in partners
                    and abs(partners[cut] / len(translation) - shares[index]) < reach
                ):
                    shares[index] = partners[cut] / len(translation)
        return _cut(translation, _cuts_near(translation, starts, shares))


def _cuts_near(text: str, starts: Sequence[int], shares: Sequence[float]) -> list[int]:
    """For each share of the text, the start of a sentence nearby, or else that of a word."""
    reach = _REACH * len(text) / (len(shares) + 1)
    words: Sequence[int] = ()
    cuts = []
    for target in (share * len(text) for share in shares):
        cut = _nearest(starts, target) if starts else None
        if cut is None or abs(cut - target) > reach:
            words = words or Words(text).starts
            cut = _nearest(words, target)
        cuts.append(cut)
    return sorted(cuts)


def _nearest(places: Sequence[int], target: float) -> int:
    after = bisect_left(places, target)
    return min(places[max(0, after - 1) : after + 1], key=lambda place: abs(place - target))


def _cut(text: str, cuts: Sequence[int]) -> list[str]:
    return [text[start:end].strip() or text for start, end in pairwise([0, *cuts, len(text)])]
