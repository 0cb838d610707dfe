"""The edits that other candidates offer to a base, placed by position."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from fusion.text.words import Words, kind


class Edit(NamedTuple):
    """Put `words` in place of the base's words `first` up to `last`."""

    first: int
    last: int
    words: tuple[str, ...]
    donor: int
    """The position in the pool of the candidate that has these words."""
    offset: int
    """Where they start in that candidate."""

    @property
    def change(self) -> tuple[int, int, tuple[str, ...]]:
        """Equal for the same edit from different donors."""
        return self[:3]

    def clashes_with(self, other: "Edit") -> bool:
        overlap = self.first < other.last and other.first < self.last
        return overlap or self[:2] == other[:2]


def differences(base: Words, other: Words, donor: int) -> Iterator[Edit]:
    """The edits that turn the words of `base` into those of `other`, each as wide as it can be."""
    for tag, first, last, start, end in _align(base.words, other.words):
        if tag != "equal":
            yield Edit(first, last, tuple(other.words[start:end]), donor, start)


def fine_differences(base: Words, other: Words, donor: int) -> Iterator[Edit]:
    """The same, word by word wherever it is clear which word stands for which."""
    for _, first, last, start, end in _align(base.stems, other.stems):
        old, new = base.words[first:last], other.words[start:end]
        if old == new:
            continue
        if len(old) == len(new) and list(map(kind, old)) == list(map(kind, new)):
            for place, word in enumerate(new):
                if word != old[place]:
                    yield Edit(first + place, first + place + 1, (word,), donor, start + place)
        else:
            yield Edit(first, last, tuple(new), donor, start)


def _align(base: list[str], other: list[str]) -> list[tuple[str, int, int, int, int]]:
    """difflib's opcodes, which the paper used, leaving out the empty words at the ends."""
    opcodes = SequenceMatcher(None, base[1:-1], other[1:-1], autojunk=False).get_opcodes()
    return [(tag, a + 1, b + 1, c + 1, d + 1) for tag, a, b, c, d in opcodes]
