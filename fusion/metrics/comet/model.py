"""What COMET's classes share: an encoder, a mix of its layers, and a feed-forward head."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from fusion.device import Placement
from fusion.metrics.comet.layer_mix import LayerMix
from fusion.metrics.engine.encoder import Config, Encoder
from fusion.metrics.engine.kernels import Linear
from fusion.metrics.engine.weights import Weights
from fusion.metrics.neural import NeuralMetric, Vocabulary
from fusion.models import Model

Step = Callable[[Tensor], Tensor]


class Checkpoint(NamedTuple):
    model: Model
    settings: Mapping[str, Any]
    config: Config
    weights: Weights
    vocabulary: Vocabulary


class CometMetric(NeuralMetric):
    defaults: ClassVar[Mapping[str, Any]] = {
        "encoder_model": "XLM-RoBERTa",
        "pretrained_model": "xlm-roberta-large",
        "layer": "mix",
        "layer_transformation": "softmax",
        "layer_norm": True,
        "pool": "avg",
        "hidden_sizes": [3072, 1024],
        "activations": "Tanh",
        "final_activation": None,
    }
    """The class's settings where a checkpoint has none."""

    def __init__(
        self, checkpoint: Checkpoint, placement: Placement, batch_tokens: int | None = None
    ) -> None:
        model, settings, config, self._weights, vocabulary = checkpoint
        super().__init__(model, vocabulary, placement, batch_tokens)
        self._settings = {**self.defaults, **settings}
        self._layers: int = config["num_hidden_layers"]
        self._max_tokens: int = config["max_position_embeddings"] - 2
        self._max_pieces = self._max_tokens - 4
        self._pad_id = 1  # every encoder that we run has XLM-R's vocabulary
        depth = self._build()
        self._encoder = Encoder(config, self._weights, "encoder.model.", placement, depth)
        # Buffers for training, and modules that no score reads.
        buffers = "*.dropout_mask", "*.dropout_fill", "*.position_ids", "wordloss.weight"
        self._weights.check_all_used(*buffers, "hidden2tag.*", "encoder.model.pooler.*")
        del self._weights

    @abstractmethod
    def _build(self) -> int:
        """Takes the weights above the encoder, and returns how many of its layers they read."""

    def _layer_mix(self, layer: str | int) -> LayerMix:
        if isinstance(layer, int):
            return LayerMix.single(layer, self._layers, self._weights.origin)
        sparse = self._settings["layer_transformation"] == "sparsemax"
        return LayerMix.learned(self._weights, self._layers, sparse, self._settings["layer_norm"])

    def _head(self, dtype: torch.dtype = torch.float32) -> tuple[tuple[Tensor, Tensor], list[Step]]:
        """The first layer's weights, and what follows that layer.

        The last layer is always in fp32, since its rounding would land directly in the score.
        """
        count, device = len(self._settings["hidden_sizes"]), self.placement.device
        first, *others = (
            self._weights.take_pair(f"estimator.ff.{3 * n}") for n in range(count + 1)
        )
        steps: list[Step] = []
        for layer in others:
            steps.append(getattr(torch.nn, self._settings["activations"].title())())
            steps.append(Linear(*layer, device, torch.float32 if layer is others[-1] else dtype))
        if last := self._settings["final_activation"]:
            steps.append(getattr(torch.nn, last.title())())
        return first, steps


def through(steps: Sequence[Step], features: Tensor) -> Tensor:
    """A score for each row of features."""
    for step in steps:
        features = step(features)
    return features.squeeze(1)
