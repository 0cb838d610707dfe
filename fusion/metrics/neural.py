"""What the metrics that run on our engine share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from functools import cached_property
from itertools import product
from typing import NamedTuple

from tokenizers import Tokenizer
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.base import Metric
from fusion.metrics.engine.packing import Batcher, Packed
from fusion.models import Model

_PROBES = product(
    ["The train leaves at noon today.", "She has not read my letter yet."],
    [
        "Der Zug fährt heute Mittag ab.",
        "Sie hat meinen Brief noch nicht gelesen.",
        "Le train part à midi.",
        "Todavía no ha leído mi carta.",
    ],
)
_PROBE_SOURCES, _PROBE_TEXTS = zip(*_PROBES, strict=True)


class Vocabulary(NamedTuple):
    encode: Callable[[list[str]], list[list[int]]]
    """Each text's pieces, with no special token."""
    start_id: int
    end_id: int

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "Vocabulary":
        def encode(texts: list[str]) -> list[list[int]]:
            return [row.ids for row in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

        tokenizer.no_padding()
        tokenizer.no_truncation()
        return cls(encode, *tokenizer.encode("").ids)

    @classmethod
    def from_json(cls, path: str) -> "Vocabulary":
        return cls.of(Tokenizer.from_file(path))

    @classmethod
    def from_sentencepiece(cls, path: str) -> "Vocabulary":
        from sentencepiece import SentencePieceProcessor

        pieces = SentencePieceProcessor(path)
        return cls(pieces.encode, pieces.piece_to_id("[CLS]"), pieces.piece_to_id("[SEP]"))


class NeuralMetric(Metric):
    def __init__(
        self, model: Model, vocabulary: Vocabulary, placement: Placement, batch_tokens: int | None
    ) -> None:
        self.name = model.label
        self.model = model
        self.placement = placement
        self.batcher = Batcher(self.forward, placement, batch_tokens)
        # Small requests keep a CPU's progress smooth, and cost it nothing.
        self.batch_size = 1024 if placement.is_cuda else 256
        self._tokenizer_thread = ThreadPoolExecutor(1, "tokenizer")
        self._encode, self.start_id, self.end_id = vocabulary

    @abstractmethod
    def forward(self, batch: Packed) -> Tensor:
        """One row per sequence."""

    @property
    def signature(self) -> str:
        return self.model.signature(self.placement.precision)

    @cached_property
    def noise(self) -> float:  # type: ignore[override]
        """Twice what reordering the sums typically does. It varies a hundredfold between models."""
        probes = _PROBE_SOURCES, _PROBE_TEXTS, _PROBE_SOURCES if self.needs_references else None
        twin = copy(self)
        twin.batcher = Batcher(lambda batch: self.forward(batch.reordered()), self.placement, None)
        scores = (list(map(self.utility, metric.score(*probes))) for metric in (self, twin))
        return max(Metric.noise, 2 * math.dist(*scores) / math.sqrt(len(_PROBE_TEXTS)))

    def tokenize(self, texts: list[str]) -> Future[list[list[int]]]:
        """Each text's pieces. The tokenizer frees the interpreter lock, so searches go on."""
        return self._tokenizer_thread.submit(self._encode, texts)
