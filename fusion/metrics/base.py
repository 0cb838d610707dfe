"""What every metric offers: a score per line, a score per corpus, and a signature."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fusion.errors import FusionError
from fusion.metrics.mbr import Comparisons, Contest, compare_pairs
from fusion.metrics.steps import Sentence, Steps, advance

References = Sequence[str] | Sequence[Sequence[str]]
"""For each row, its reference or a list of them."""

Progress = Callable[[int], object]


class Scored(NamedTuple):
    scores: list[float]
    too_long: int
    """How many rows were cut to fit the model."""


class Tally(NamedTuple):
    """Sums over rows. Those of several shards add up to those of the corpus."""

    sums: list[float]
    too_long: int


class Metric(ABC):
    name: str
    reads_references = False
    needs_references = False
    can_aggregate = False
    """Whether `compare` can stand one average reference in for a whole pool."""
    reads_any_length = False
    is_cheap = False
    scale = 0.0, 1.0
    """The scores that are 0 and 1 in an objective."""
    batch_size = 1024
    noise = 1e-12
    """How far rounding typically moves a score, on the objective's scale."""

    @abstractmethod
    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        """Scores one batch on the metric's own scale."""

    @property
    @abstractmethod
    def signature(self) -> str:
        """Names everything that could change a score."""

    @property
    def corpus_signature(self) -> str:
        return self.signature

    def utility(self, score: float) -> float:
        """A score on the objective's scale: about 0 to 1, and higher is better."""
        worst, best = self.scale
        return (score - worst) / (best - worst)

    def compare(self, contests: Sequence[Contest], aggregate: bool) -> Comparisons:
        """Scores hypotheses against each member of their pool, or against its aggregate."""
        return compare_pairs(self.steps, self.batch_size, contests, self)

    def score(
        self,
        sources: Sequence[str],
        translations: Sequence[str],
        references: References | None = None,
    ) -> list[float]:
        """One score per row. Text that is too long for a model is cut as its authors cut it."""
        sentences = self.sentences(sources, references)
        check_texts("translations", translations, len(sources))
        return self.score_rows(sentences, list(translations)).scores

    def score_rows(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Scored:
        scores = [0.0] * len(sentences)

        def score_batch(rows: slice) -> Iterator[None]:
            scores[rows] = yield from self.steps(sentences[rows], translations[rows])

        in_flight: list[Iterator[None]] = []
        for start in range(0, len(sentences), self.batch_size):
            in_flight = advance([score_batch(slice(start, start + self.batch_size)), *in_flight])
        while in_flight:
            in_flight = advance(in_flight)
        pairs = zip(sentences, translations, strict=True)
        return Scored(scores, sum(text in sentence.too_long for sentence, text in pairs))

    def tally(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Tally:
        scores, too_long = self.score_rows(sentences, translations)
        return Tally([sum(scores), len(scores)], too_long)

    def sentences(self, sources: Sequence[str], references: References | None) -> list[Sentence]:
        """A sentence per row. Rows with the same source and references share one."""
        check_texts("sources", sources)
        if references is None:
            if self.needs_references:
                raise FusionError(f"The metric {self.name} needs references.")
            references = [()] * len(sources)
        check_rows("references", references, len(sources))
        shared: dict[tuple[str, tuple[str, ...]], Sentence] = {}
        sentences = []
        for row, (source, given) in enumerate(zip(sources, references, strict=True)):
            texts = [given] if isinstance(given, str) else given
            check_texts(f"references[{row}]", texts)
            if self.needs_references and not len(texts):
                raise FusionError(f"The metric {self.name} needs references; row {row} has none.")
            key = source, tuple(texts)
            sentences.append(shared.setdefault(key, Sentence(*key)))
        return sentences


def check_rows(name: str, rows: Sequence[object], count: int | None = None) -> None:
    if isinstance(rows, str) or not hasattr(rows, "__len__"):
        raise FusionError(f"{name} must be a list, not {type(rows).__name__}.")
    if count is not None and len(rows) != count:
        raise FusionError(f"{name} has {len(rows):,} rows, but sources has {count:,}.")


def check_texts(name: str, texts: Sequence[object], count: int | None = None) -> None:
    check_rows(name, texts, count)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise FusionError(f"{name}[{index}] must be a string, not {type(text).__name__}.")
