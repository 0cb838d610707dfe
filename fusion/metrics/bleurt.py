"""BLEURT-20 and its distilled versions, which read a reference and no source."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.engine.encoder import Config, Encoder
from fusion.metrics.engine.kernels import Linear
from fusion.metrics.engine.packing import Packed
from fusion.metrics.engine.weights import Weights
from fusion.metrics.neural import NeuralMetric, Vocabulary
from fusion.metrics.steps import Sentence, Steps, means
from fusion.models import Model


class Bleurt(NeuralMetric):
    reads_references = needs_references = True

    def __init__(
        self,
        model: Model,
        config: Config,
        weights: Weights,
        vocabulary: Vocabulary,
        placement: Placement,
        batch_tokens: int | None = None,
    ) -> None:
        super().__init__(model, vocabulary, placement, batch_tokens)
        self._max_pieces: int = config["max_position_embeddings"] - 3
        self._encoder = Encoder(config, weights, "bleurt.", placement)
        self._pooler, self._classifier = (
            Linear(*weights.take_pair(name), placement.device, torch.float32)
            for name in ("bleurt.pooler.dense", "classifier")
        )
        weights.check_all_used("*.position_ids", "*.token_type_ids")

    @classmethod
    def load(cls, model: Model, placement: Placement, batch_tokens: int | None) -> "Bleurt":
        vocabulary = model.parse("spm.model", Vocabulary.from_sentencepiece)
        config = model.read_json("config.json")
        return cls(model, config, Weights.of(model), vocabulary, placement, batch_tokens)

    def forward(self, batch: Packed) -> Tensor:
        first = self._encoder.last_states(batch, first_only=True)
        return self._classifier(self._pooler(first).tanh()).squeeze(1)

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        references = (text for sentence in sentences for text in sentence.references)
        texts = list(dict.fromkeys([*translations, *references]))
        pending = self.tokenize(texts)
        yield
        pieces = dict(zip(texts, pending.result(), strict=True))
        sequences = []
        for sentence, text in zip(sentences, translations, strict=True):
            for reference in sentence.references:
                sequences.append(self._join(pieces[reference], pieces[text]))
                if (length := len(pieces[reference]) + len(pieces[text])) > self._max_pieces:
                    sentence.note_overflow(text, length / self._max_pieces)
        wait = self.placement.download(self.batcher(sequences))
        yield
        return means(wait(), (len(sentence.references) for sentence in sentences))

    def _join(self, reference: list[int], translation: list[int]) -> list[int]:
        """The longer text is trimmed first, and the translation where they are as long."""
        room = self._max_pieces
        translation = translation[: max(room // 2, room - len(reference))]
        reference = reference[: room - len(translation)]
        second = (id_ + self._encoder.second_segment for id_ in (*translation, self.end_id))
        return [self.start_id, *reference, self.end_id, *second]
