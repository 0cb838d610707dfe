"""A text as words, found by ICU, with every character between them kept."""

from functools import cached_property, lru_cache
from itertools import accumulate, compress, pairwise

import regex
from icu4py.breakers import SentenceBreaker, WordBreaker

SPACED, UNSPACED = "spaced", "unspaced"

_UNSPACED_SCRIPT = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"
_UNSPACED_LETTER = regex.compile(f"[{_UNSPACED_SCRIPT}]")
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
_INNER_HYPHEN = regex.compile(r"-(?<=[\p{LC}\d]-)(?=[\p{LC}\d])")


class Words:
    """Words and punctuation marks, between two empty words that stand for the text's ends."""

    def __init__(self, text: str) -> None:
        # ICU joins at a narrow no-break space and splits at a hyphen. We want neither, so it reads
        # a copy of the same length.
        copy = text.replace("\u202f", "\u00a0")
        copy = _INNER_HYPHEN.sub("_", copy) if "-" in copy else copy
        pieces = list(WordBreaker(copy, ""))
        bounds = [0, *accumulate(map(len, pieces))]
        if copy != text:
            pieces = [text[start:end] for start, end in pairwise(bounds)]
        is_word = [not piece.isspace() for piece in pieces]
        self.text = text
        self.words = ["", *compress(pieces, is_word), ""]
        self.starts = [0, *compress(bounds, is_word), len(text)]
        self.ends = [0, *compress(bounds[1:], is_word), len(text)]

    @cached_property
    def stems(self) -> list[str]:
        return list(map(stem, self.words))

    def span(self, first: int, last: int) -> str:
        """Words `first` up to `last`, without the space around them."""
        return self.text[self.starts[first] : self.ends[last - 1]] if first < last else ""

    def gap(self, word: int) -> str:
        """The space before a word."""
        return self.text[self.ends[word - 1] : self.starts[word]]


class WordCache(dict[str, Words]):
    """Splits each text when it is first asked for."""

    def __missing__(self, text: str) -> Words:
        self[text] = words = Words(text)
        return words


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Enough of a word to know it in another inflection or case."""
    return word[:4].lower()


@lru_cache(maxsize=1 << 16)
def kind(word: str) -> str:
    """Words of one kind are spaced alike. Each punctuation mark is a kind of its own."""
    if _UNSPACED_LETTER.search(word):
        return UNSPACED
    return SPACED if _LETTER_OR_DIGIT.search(word) else word


def sentence_starts(text: str) -> list[int]:
    """Where each sentence but the first begins."""
    return list(accumulate(map(len, SentenceBreaker(text, ""))))[:-1]


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in SentenceBreaker(text, "") if sentence.strip()]
