"""The cosine of source and translation under a multilingual sentence encoder."""

from collections import deque
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.encoder import Encoder
from fusion.metrics.neural import NeuralMetric
from fusion.metrics.packing import Packed
from fusion.metrics.steps import Sentence, Steps, unprepared
from fusion.metrics.weights import Weights
from fusion.models import Model


class Similarity(NeuralMetric):
    def __init__(self, model: Model, placement: Placement, batch_tokens: int | None) -> None:
        tokenizer = model.parse("tokenizer.json", Tokenizer.from_file)
        super().__init__(model, tokenizer, placement, batch_tokens)
        self._max_pieces = model.read_json("sentence_bert_config.json")["max_seq_length"] - 2
        weights = Weights(model.parse("model.safetensors", load_file), model.label)
        self._encoder = Encoder(model.read_json("config.json"), weights, "", placement)
        weights.check_all_used("pooler.*", "*.position_ids")

    def forward(self, batch: Packed) -> Tensor:
        (last,) = deque(self._encoder.states(batch), maxlen=1)
        return F.normalize(batch.mean(last))

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        fresh = unprepared(sentences, self)
        pending = self.tokenize([*translations, *(sentence.source for sentence in fresh)])
        yield
        pieces = pending.result()
        limit, count = self._max_pieces, len(translations)
        vectors = self.batcher([[self.start_id, *own[:limit], self.end_id] for own in pieces])
        # The copy lets the translations' vectors go while the sources' are still in use.
        for sentence, vector, own in zip(
            fresh, vectors[count:].clone(), pieces[count:], strict=True
        ):
            sentence.prepared[self] = vector, len(own)
        sources, lengths = zip(*(sentence.prepared[self] for sentence in sentences), strict=True)
        for sentence, text, own, length in zip(
            sentences, translations, pieces, lengths, strict=False
        ):
            if max(len(own), length) > limit:
                sentence.note_overflow(text, max(len(own), length) / limit)
        wait = self.placement.download((vectors[:count] * torch.stack(sources)).sum(1))
        yield
        return wait()
