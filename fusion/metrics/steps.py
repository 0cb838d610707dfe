"""How a batch gets scored: in steps, so that one thread keeps several batches moving.

A scorer's `steps` is a generator. It starts work that runs elsewhere, on the tokenizer's thread or
on the GPU, and yields instead of waiting. A thread per batch would not do: each of the hundreds of
kernel launches in a forward pass would wait for the searches to give up the interpreter lock.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

Steps = Generator[None, None, list[float]]


@dataclass(eq=False, slots=True)
class Sentence:
    """What translations are scored against, with what each metric has prepared for it."""

    source: str
    references: Sequence[str] = ()
    pool: Sequence[str] = ()
    prepared: dict[object, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    """The objective of each hypothesis that a search has had scored."""
    too_long: dict[str, float] = field(default_factory=dict)
    """The translations that a model read only in part, and how many times too long each was."""
    windowed: bool = False
    may_screen: bool = False
    """Whether the search can do without the exact score of a hopeless hypothesis."""

    def note_overflow(self, translation: str, factor: float) -> None:
        self.too_long[translation] = max(factor, self.too_long.get(translation, 0))


class Scorer(Protocol):
    batch_size: int
    """How many translations it likes to be given at once."""
    reads_pool: bool
    """Whether it keeps something for each member of an open sentence's pool."""

    @property
    def noise(self) -> float:
        """How far rounding typically moves a score."""

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps: ...


def unprepared(sentences: Sequence[Sentence], owner: object) -> list[Sentence]:
    """The distinct sentences that `owner` has prepared nothing for."""
    return [sentence for sentence in dict.fromkeys(sentences) if owner not in sentence.prepared]


def advance(jobs: Sequence[Iterator[None]]) -> list[Iterator[None]]:
    """Takes one step of each job, and returns those that have more."""
    return [job for job in jobs if next(job, True) is None]


def finish(steps: Steps) -> list[float]:
    """Runs all the steps of one batch."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        scores: list[float] = stop.value
        return scores


def means(scores: Iterable[float], counts: Iterable[int]) -> list[float]:
    """The mean of each run of scores, such as a translation's against each of its references."""
    scores = iter(scores)
    return [sum(islice(scores, count)) / count for count in counts]
