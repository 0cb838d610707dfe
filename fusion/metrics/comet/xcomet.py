"""xCOMET: a unified metric whose score also counts the error spans that it tags."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.metrics.comet.layer_mix import LayerMix
from fusion.metrics.comet.model import through
from fusion.metrics.comet.unified import UnifiedMetric
from fusion.metrics.engine.kernels import Linear
from fusion.metrics.engine.packing import Packed

# The weights of the passes with the source, the reference and both. One pass alone has them all.
_SCORE_WEIGHTS = 0.12, 0.33, 0.33
_TAG_WEIGHTS = 0.1667, 0.3333, 0.5
_SPAN_WEIGHT = 0.22
_PENALTIES = 0, 1, 5, 10
"""For no error, and for a minor, a major and a critical one."""
_WORST_PENALTY = 25


class XComet(UnifiedMetric):
    defaults = {  # noqa: RUF012
        **UnifiedMetric.defaults,
        "encoder_model": "XLM-RoBERTa-XL",
        "pretrained_model": "facebook/xlm-roberta-xl",
        "layer_norm": False,
        "hidden_sizes": [2560, 1280],
        "word_layer": 36,
    }

    def _build(self) -> int:
        self._settings["input_segments"] = UnifiedMetric.defaults["input_segments"]
        tagged = LayerMix.single(self._settings["word_layer"], self._layers, self._weights.origin)
        self._word_layer = tagged.depth
        device = self.placement.device
        self._tagger = Linear(*self._weights.take_pair("hidden2tag"), device, torch.float32)
        return max(super()._build(), self._word_layer)

    def forward(self, batch: Packed) -> Tensor:
        """The head's score, then each position's probability of each tag."""
        tags = []

        def layers() -> Iterator[Tensor]:
            for layer, states in enumerate(self._encoder.states(batch)):
                if layer == self._word_layer:
                    tags.append(batch.padded(self._tagger(states).softmax(1), 0, self._max_tokens))
                yield states if self._mix.normalise else batch.first(states)

        mixed = self._mix(layers(), batch)
        scores = through(self._estimator, batch.first(mixed) if self._mix.normalise else mixed)
        return torch.cat([scores[:, None], tags[0].flatten(1)], 1)

    def _combine(
        self, outputs: Tensor, counts: list[int], pieces: list[list[int]]
    ) -> tuple[Tensor, list[int]]:
        passes, lengths, first = [], [], 0
        for count, own in zip(counts, pieces, strict=False):
            for start in range(first, first + count, 3):
                passes.append([start] * 3 if count == 1 else [start, start + 1, start + 2])
                lengths.append(min(len(own), self._max_pieces) + 2)
            first += count
        upload = self.placement.upload
        outputs = outputs[upload(np.array(passes))]
        scores = outputs[:, :, 0].clamp(max=1) @ upload(np.array(_SCORE_WEIGHTS, np.float32))
        chances = upload(np.array(_TAG_WEIGHTS, np.float32)) @ outputs[:, :, 1:]
        tags = chances.unflatten(1, (-1, len(_PENALTIES))).argmax(2)
        penalty = _penalty(upload(np.array(_PENALTIES))[tags], upload(np.array(lengths)))
        scores += _SPAN_WEIGHT * (1 - penalty.clamp(max=_WORST_PENALTY) / _WORST_PENALTY)
        return scores, [-(-count // 3) for count in counts]


def _penalty(penalties: Tensor, lengths: Tensor) -> Tensor:
    """A span costs what its first token does. One still open at the translation's end is free."""
    positions = torch.arange(penalties.shape[1], device=penalties.device)
    correct = penalties == 0
    last_correct = (positions * (correct & (positions < lengths[:, None]))).amax(1, keepdim=True)
    follows_correct = F.pad(correct[:, :-1], (1, 0), value=True)
    return (penalties * (follows_correct & (positions < last_correct))).sum(1)
