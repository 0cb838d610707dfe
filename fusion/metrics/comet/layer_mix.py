"""COMET's learned mix of an encoder's layers."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, repeat

import torch
from torch import Tensor

from fusion.errors import FusionError
from fusion.metrics.engine.packing import Packed
from fusion.metrics.engine.weights import Weights


@dataclass(frozen=True)
class LayerMix:
    shares: list[float]
    """The weight of the embeddings and of each layer, up to the last that has any."""
    normalise: bool = False

    @classmethod
    def single(cls, layer: int, layers: int, origin: str) -> "LayerMix":
        if layer not in range(layers + 1):
            raise FusionError(f"{origin} reads layer {layer} of an encoder with {layers}.")
        return cls([0.0] * layer + [1.0])

    @classmethod
    def learned(cls, weights: Weights, layers: int, sparse: bool, normalise: bool) -> "LayerMix":
        names = (f"layerwise_attention.scalar_parameters.{n}" for n in range(layers + 1))
        scalars = torch.cat([weights.take(name) for name in names]).float()
        shares = _sparsemax(scalars) if sparse else scalars.softmax(0)
        used = int(shares.nonzero().max()) + 1
        return cls((weights.take("layerwise_attention.gamma") * shares[:used]).tolist(), normalise)

    @property
    def depth(self) -> int:
        return len(self.shares) - 1

    def __call__(self, layers: Iterable[Tensor], batch: Packed) -> Tensor:
        """In fp32. Unless it normalises, `layers` may hold just some of the batch's tokens."""
        mixed = None
        for states, share in zip(layers, chain(self.shares, repeat(0.0)), strict=False):
            if mixed is None:
                mixed = torch.zeros_like(states, dtype=torch.float32)
            if share:
                mixed.add_(_normalised(states, batch) if self.normalise else states, alpha=share)
        assert mixed is not None
        return mixed


def _sparsemax(scalars: Tensor) -> Tensor:
    ranked = scalars.sort(descending=True).values
    sums = ranked.cumsum(0)
    support = int((1 + torch.arange(1, len(ranked) + 1) * ranked > sums).sum())
    return (scalars - (sums[support - 1] - 1) / support).clamp(min=0)


def _normalised(states: Tensor, batch: Packed) -> Tensor:
    """Standardised by one mean and variance over each whole sequence."""
    states = states.float()
    moments = torch.stack([states.mean(1), states.square().mean(1)], dim=1)
    mean, square = batch.spread(batch.mean(moments))[:, :, None].unbind(1)
    return (states - mean) * (square - mean * mean + 1e-12).rsqrt()
