"""The cosine of source and translation under a multilingual sentence encoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.engine.encoder import Encoder
from fusion.metrics.engine.packing import Packed
from fusion.metrics.engine.weights import Weights
from fusion.metrics.neural import NeuralMetric, Vocabulary
from fusion.metrics.steps import Sentence, Steps, unprepared
from fusion.models import Model


class Similarity(NeuralMetric):
    def __init__(self, model: Model, placement: Placement, batch_tokens: int | None) -> None:
        vocabulary = model.parse("tokenizer.json", Vocabulary.from_json)
        super().__init__(model, vocabulary, placement, batch_tokens)
        self._max_pieces = model.read_json("sentence_bert_config.json")["max_seq_length"] - 2
        weights = Weights.of(model)
        self._encoder = Encoder(model.read_json("config.json"), weights, "", placement)
        weights.check_all_used("pooler.*", "*.position_ids")

    def forward(self, batch: Packed) -> Tensor:
        return F.normalize(batch.mean(self._encoder.last_states(batch)))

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
