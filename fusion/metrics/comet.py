"""COMET's UnifiedMetric, the class of CometKiwi, scored as unbabel-comet 2.2.7 scores it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from fusion.device import Placement
from fusion.errors import FusionError
from fusion.metrics.encoder import Config, Encoder
from fusion.metrics.kernels import Linear
from fusion.metrics.layer_mix import LayerMix
from fusion.metrics.neural import NeuralMetric
from fusion.metrics.packing import Packed
from fusion.metrics.steps import Sentence, Steps, unprepared
from fusion.metrics.weights import Weights
from fusion.models import Model

DEFAULTS = {
    "encoder_model": "XLM-RoBERTa",
    "pretrained_model": "microsoft/infoxlm-large",
    "sent_layer": "mix",
    "layer_transformation": "sparsemax",
    "layer_norm": True,
    "hidden_sizes": [3072, 1024],
    "activations": "Tanh",
    "final_activation": None,
    "input_segments": ["mt", "src", "ref"],
}

# Buffers for training, and the word-level tagger, which this class's sentence score never reads.
_IGNORED = ("*.dropout_mask", "*.dropout_fill", "*.position_ids", "wordloss.weight", "hidden2tag.*")


class UnifiedMetric(NeuralMetric):
    def __init__(
        self,
        model: Model,
        settings: Mapping[str, Any],
        config: Config,
        weights: Weights,
        tokenizer: Tokenizer,
        placement: Placement,
        batch_tokens: int | None = None,
    ) -> None:
        super().__init__(model, tokenizer, placement, batch_tokens)
        settings = {**DEFAULTS, **settings}
        self._reads_source = "src" in settings["input_segments"]
        self._reads_references = "ref" in settings["input_segments"]
        self.needs_references = not self._reads_source
        self._max_tokens = config["max_position_embeddings"] - 2
        self._max_pieces = self._max_tokens - 4
        self._pad_id = config["pad_token_id"]
        self._mix = _layer_mix(settings, config["num_hidden_layers"], weights)
        self._encoder = Encoder(config, weights, "encoder.model.", placement, self._mix.depth)
        self._head = _head(settings, weights, placement.device)
        weights.check_all_used(*_IGNORED)

    def forward(self, batch: Packed) -> Tensor:
        features = self._mix(self._encoder, batch)
        for step in self._head:
            features = step(features)
        return features.squeeze(1)

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        fresh = {sentence: self._context(sentence) for sentence in unprepared(sentences, self)}
        pending = self.tokenize([*translations, *(t for texts in fresh.values() for t in texts)])
        yield
        pieces = pending.result()
        contexts = iter(pieces[len(translations) :])
        for sentence, texts in fresh.items():
            sentence.prepared[self] = self._endings(list(islice(contexts, len(texts))))
        sequences = []
        for sentence, text, own in zip(sentences, translations, pieces, strict=False):
            opening = [self.start_id, *self._fit(own), self.end_id]
            for ending, full_length in sentence.prepared[self]:
                sequences.append((opening + ending)[: self._max_tokens])
                if (tokens := len(own) + 2 + full_length) > self._max_tokens:
                    sentence.note_overflow(text, tokens / self._max_tokens)
        wait = self.placement.download(self.batcher(sequences))
        yield
        scores = iter(wait())
        passes = (len(sentence.prepared[self]) for sentence in sentences)
        return [sum(islice(scores, count)) / count for count in passes]

    def _context(self, sentence: Sentence) -> list[str]:
        return [sentence.source, *(sentence.references if self._reads_references else ())]

    def _endings(self, context: list[list[int]]) -> list[tuple[list[int], int]]:
        """What follows the translation in each forward pass, and its length before any cut."""
        source, *references = context
        if not self._reads_source:
            passes = [[reference] for reference in references]
        elif references:
            passes = [p for ref in references for p in ([source], [ref], [source, ref])]
        else:
            passes = [[source]]
        return [
            (
                [id_ for part in parts for id_ in (self.end_id, *self._fit(part), self.end_id)],
                sum(len(part) + 2 for part in parts),
            )
            for parts in passes
        ]

    def _fit(self, pieces: list[int]) -> list[int]:
        pieces = pieces[: self._max_pieces]
        # unbabel-comet takes a literal "<pad>" in the text for padding, and drops it.
        return [id_ for id_ in pieces if id_ != self._pad_id] if self._pad_id in pieces else pieces


def _layer_mix(settings: Mapping[str, Any], layers: int, weights: Weights) -> LayerMix:
    layer = settings["sent_layer"]
    if layer == "mix":
        sparse = settings["layer_transformation"] == "sparsemax"
        return LayerMix.learned(weights, layers, sparse, settings["layer_norm"])
    if layer not in range(layers + 1):
        raise FusionError(f"{weights.origin} reads layer {layer} of an encoder with {layers}.")
    return LayerMix.single(layer)


def _head(
    settings: Mapping[str, Any], weights: Weights, device: torch.device
) -> list[Callable[[Tensor], Tensor]]:
    """Always in fp32: it runs once per pair, and its rounding would land directly in the score."""
    activations = [settings["activations"]] * len(settings["hidden_sizes"])
    head: list[Callable[[Tensor], Tensor]] = []
    for index, activation in enumerate([*activations, settings["final_activation"]]):
        head.append(Linear(*weights.take_pair(f"estimator.ff.{3 * index}"), device, torch.float32))
        if activation:
            head.append(getattr(torch.nn, activation.title())())
    return head
