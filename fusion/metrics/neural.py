"""What the metrics that run on the encoder share."""

import math
from abc import abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from functools import cached_property
from itertools import product

from tokenizers import Tokenizer
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.base import Metric
from fusion.metrics.packing import Batcher, Packed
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


class NeuralMetric(Metric):
    def __init__(
        self, model: Model, tokenizer: Tokenizer, placement: Placement, batch_tokens: int | None
    ) -> None:
        self.name = model.label
        self.model = model
        self.placement = placement
        self.batcher = Batcher(self.forward, placement, batch_tokens)
        # Small requests keep a CPU's progress smooth, and cost it nothing.
        self.batch_size = 1024 if placement.is_cuda else 256
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._tokenizer_thread = ThreadPoolExecutor(1, "tokenizer")
        self.start_id, self.end_id = tokenizer.encode("").ids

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

        def pieces() -> list[list[int]]:
            encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
            return [encoding.ids for encoding in encodings]

        return self._tokenizer_thread.submit(pieces)
