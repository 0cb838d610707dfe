"""A sentence's genes, and the way from a chromosome back to a text."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from operator import itemgetter
from random import Random

from fusion.text.drafts import Draft, Editor, Origin, Run

Chromosome = tuple[int, ...]
"""Genes, of which the first and the last stand for the text's ends."""

EMPTY = 0


class Genome:
    """A gene is one word at one place in one candidate, so text keeps its spacing and its origin.

    Neighbours in a candidate have consecutive numbers.
    """

    def __init__(self, editor: Editor, translations: Sequence[str], words: Sequence[str]) -> None:
        """`translations` are a dictionary's for this source, and `words` suit any source."""
        self._editor = editor = editor.bolder()
        self._translations, self._word_list = translations, words
        self.outside = len(translations) + len(words)
        self.words = [""]
        self._runs: list[Run] = [(0, 0, 0, 0)]
        self.candidates: dict[int, Chromosome] = {}
        for position, own in editor.pool.items():
            first, size = len(self.words), len(own.words)
            self.candidates[position] = tuple(range(first, first + size))
            self.words += own.words
            # With a place of 0 and never None, each gap depends on its two neighbours alone.
            is_base = position == editor.position
            self._runs += [(position, n, n + 1, n * is_base) for n in range(size)]
        self.vocabulary = [*{word: gene for gene, word in enumerate(self.words) if word}.values()]
        """A gene for each distinct word of the pool."""
        self._admitted: dict[str, int] = {}
        self._texts: dict[int, str | None] = {}
        self._piece = cache(partial(_spaced_word, editor, self._runs, self.words))

    def from_outside(self, rng: Random) -> int:
        """The gene of a dictionary's entry, which may be several words."""
        index = rng.randrange(self.outside) - len(self._translations)
        text = self._translations[index] if index < 0 else self._word_list[index]
        if text not in self._admitted:
            position = self._editor.admit(text)
            # A number is skipped, so that two entries never pass for neighbours.
            self._admitted[text] = len(self.words) + 1
            self.words += "", text
            self._runs += [(position, 1, len(self._editor.pool[position].words) - 1, 0)] * 2
        return self._admitted[text]

    def of_runs(self, runs: Iterable[Run]) -> Chromosome:
        return tuple(gene for n, first, last, _ in runs for gene in self.candidates[n][first:last])

    def express(self, chromosome: Chromosome) -> str | None:
        """The text, unless it is vetoed, has no word, or has a seam that cannot be spaced."""
        genes = tuple(filter(None, chromosome))
        words = itemgetter(*genes)(self.words)
        if (key := hash(words)) not in self._texts:
            self._texts[key] = self._text(genes, list(words))
        return self._texts[key]

    def origins(self, chromosome: Chromosome) -> list[Origin]:
        draft = self._editor.join(self._runs[gene] for gene in chromosome if gene)
        assert draft
        return draft.origins

    def _text(self, genes: Chromosome, words: list[str]) -> str | None:
        pieces = list(map(self._piece, genes, genes[1:]))
        if len(genes) == 2 or None in pieces:
            return None
        seams = [place for place in range(1, len(genes)) if genes[place] - genes[place - 1] != 1]
        text = "".join(filter(None, pieces))
        return text if self._editor.allows(Draft(text, [], words, seams)) else None


def _spaced_word(
    editor: Editor, runs: list[Run], words: list[str], previous: int, gene: int
) -> str | None:
    (before, _, end, _), (after, start, _, place) = runs[previous], runs[gene]
    if gene == previous + 1:
        return editor.pool[after].gap(start) + words[gene]
    gap = editor.gap(before, end, after, start, place)
    return gap.text + words[gene] if gap else None
