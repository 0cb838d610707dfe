"""A text as words, with every character between them kept."""

import re
from itertools import accumulate

_SPACED_WORD = re.compile(r"\s+\S+")


class Words:
    """A text split at white space.

    Each word owns the space before it, so a run of words can be cut out of one text and put into
    another. `body` is those spaced words joined; the first is lent a space, which `text` drops.
    """

    __slots__ = ("body", "lead", "offsets", "trail", "words")

    def __init__(self, text: str) -> None:
        core = text.strip()
        self.lead = text[: len(text) - len(text.lstrip())]
        self.trail = text[len(self.lead) + len(core) :]
        self.body = f" {core}" if core else ""
        self.words = core.split()
        self.offsets = [0, *accumulate(map(len, _SPACED_WORD.findall(self.body)))]

    def spaced(self, first: int, last: int) -> str:
        """Words `first` up to `last`, with the space before each."""
        return self.body[self.offsets[first] : self.offsets[last]]

    def space_before(self, word: int) -> str:
        return self.spaced(word, word + 1).removesuffix(self.words[word])

    def text(self, body: str) -> str:
        """The text that an edited copy of `body` stands for."""
        return self.lead + body.lstrip() + self.trail
