"""Minimum Bayes risk: a hypothesis's mean score with each member of its pool as the reference."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusion.metrics.steps import Sentence, Steps

Matrix = NDArray[np.float64]
Comparisons = Generator[None, None, list[Matrix]]
"""Steps that end with a matrix per contest: a row per hypothesis, a column per reference."""


class Contest(NamedTuple):
    """Some hypotheses for one sentence, and the distinct members of its pool."""

    sentence: Sentence
    hypotheses: list[str]
    members: list[str]
    shares: Matrix
    """How much of the pool each member is."""


@dataclass(frozen=True, eq=False)
class AgainstPool:
    """A candidate counts as its own reference, or any trivial edit of it would score higher.

    `exclude_self` leaves one copy of it out, which suits only a choice among the candidates.
    """

    compare: Callable[[Sequence[Contest], bool], Comparisons]
    exclude_self: bool = False
    aggregate: bool = False

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        asked: dict[Sentence, list[str]] = {}
        for sentence, text in zip(sentences, translations, strict=True):
            asked.setdefault(sentence, []).append(text)
        contests = [Contest(s, texts, *self._members(s)) for s, texts in asked.items()]
        matrices = yield from self.compare(contests, self.aggregate)
        scores = {
            contest.sentence: iter(self._mean(contest, matrix).tolist())
            for contest, matrix in zip(contests, matrices, strict=True)
        }
        return [next(scores[sentence]) for sentence in sentences]

    def _members(self, sentence: Sentence) -> tuple[list[str], Matrix]:
        if self not in sentence.prepared:
            counts = Counter(sentence.pool)
            sentence.prepared[self] = list(counts), np.array([*counts.values()]) / counts.total()
        members: tuple[list[str], Matrix] = sentence.prepared[self]
        return members

    def _mean(self, contest: Contest, matrix: Matrix) -> Matrix:
        if self.aggregate:
            return matrix[:, 0]
        # Unlike a matrix product, this gives equal rows equal sums, so ties stay ties.
        means: Matrix = (matrix * contest.shares).sum(1)
        if self.exclude_self and (size := len(contest.sentence.pool)) > 1:
            columns = {text: column for column, text in enumerate(contest.members)}
            own = matrix[range(len(matrix)), [columns[text] for text in contest.hypotheses]]
            return (size * means - own) / (size - 1)
        return means


def compare_pairs(
    steps: Callable[[Sequence[Sentence], Sequence[str]], Steps],
    batch_size: int,
    contests: Sequence[Contest],
    owner: object,
) -> Comparisons:
    """For a metric that must read each pair whole. The pairs are made a batch at a time."""
    key = owner, compare_pairs
    for sentence, _, members, _ in contests:
        if key not in sentence.prepared:
            sentence.prepared[key] = [
                Sentence(sentence.source, [text], too_long=sentence.too_long) for text in members
            ]
    pairs = (
        (member, text)
        for contest in contests
        for text in contest.hypotheses
        for member in contest.sentence.prepared[key]
    )
    batches = []
    for batch in batched(pairs, batch_size):
        batches.append((yield from steps(*zip(*batch, strict=True))))
    return as_matrices(np.fromiter(chain(*batches), float), contests)


def as_matrices(
    scores: Matrix, contests: Sequence[Contest], aggregate: bool = False
) -> list[Matrix]:
    """Cuts the scores of all pairs, in order, into a matrix per contest."""
    shapes = [(len(c.hypotheses), 1 if aggregate else len(c.members)) for c in contests]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    return list(map(np.reshape, np.split(scores, ends[:-1]), shapes))
