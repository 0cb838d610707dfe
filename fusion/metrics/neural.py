"""What the metrics that run on the encoder share."""

from abc import abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor

from tokenizers import Tokenizer
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.base import Metric
from fusion.metrics.packing import Batcher, Packed
from fusion.models import Model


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

    def tokenize(self, texts: list[str]) -> Future[list[list[int]]]:
        """Each text's pieces. The tokenizer frees the interpreter lock, so searches go on."""

        def pieces() -> list[list[int]]:
            encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
            return [encoding.ids for encoding in encodings]

        return self._tokenizer_thread.submit(pieces)
