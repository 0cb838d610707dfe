"""MetricX-24: an mT5 that gives an error score from 0 to 25, with or without a reference."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.engine.encoder import Config
from fusion.metrics.engine.packing import Packed
from fusion.metrics.engine.t5 import T5
from fusion.metrics.engine.weights import Weights
from fusion.metrics.neural import NeuralMetric, Vocabulary
from fusion.metrics.steps import Sentence, Steps, means
from fusion.models import Model

SCORE_TOKEN = 250_089
# Its authors cut at 1,536 tokens, counting an end marker that they then remove.
MAX_TOKENS = 1535
_WORST = 25.0
# Copies of the shared embeddings, and what cannot change the decoder's first step.
_UNREAD = (
    "*.embed_tokens.weight",
    "lm_head.weight",
    "decoder.*.SelfAttention.[qk].weight",
    "decoder.*.relative_attention_bias.weight",
)


class MetricX(NeuralMetric):
    reads_references = True
    scale = _WORST, 0.0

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
        self._t5 = T5(config, weights, placement, MAX_TOKENS)
        if config.get("tie_word_embeddings"):
            readout = self._t5.words[SCORE_TOKEN].float() * config["d_model"] ** -0.5
        else:
            readout = weights.take("lm_head.weight")[SCORE_TOKEN]
        self._readout = readout.to(placement.device, torch.float32, copy=True)
        weights.check_all_used(*_UNREAD)

    @classmethod
    def load(cls, model: Model, placement: Placement, batch_tokens: int | None) -> "MetricX":
        words = model if model.holds("spiece.model") else Model.find("google/mt5-xl", "config.json")
        vocabulary = words.parse("spiece.model", Vocabulary.from_sentencepiece)
        config = model.read_json("config.json")
        return cls(model, config, Weights.of(model), vocabulary, placement, batch_tokens)

    def forward(self, batch: Packed) -> Tensor:
        return self._t5.first_step(batch).float().mv(self._readout).clamp(0, _WORST)

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        prompts = [
            (sentence, text, f"source: {sentence.source} candidate: {text}{ending}")
            for sentence, text in zip(sentences, translations, strict=True)
            for ending in [f" reference: {r}" for r in sentence.references] or [""]
        ]
        pending = self.tokenize([prompt for _, _, prompt in prompts])
        yield
        pieces = pending.result()
        for (sentence, text, _), own in zip(prompts, pieces, strict=True):
            if len(own) > MAX_TOKENS:
                sentence.note_overflow(text, len(own) / MAX_TOKENS)
        wait = self.placement.download(self.batcher([own[:MAX_TOKENS] for own in pieces]))
        yield
        return means(wait(), (len(sentence.references) or 1 for sentence in sentences))
