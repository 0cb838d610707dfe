"""COMET's learned mix of an encoder's layers, read at each sequence's first token."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusion.metrics.encoder import Encoder
from fusion.metrics.packing import Packed
from fusion.metrics.weights import Weights


@dataclass(frozen=True)
class LayerMix:
    shares: list[float]
    """The weight of the embeddings and of each layer, up to the last that has any."""
    normalise: bool = False

    @classmethod
    def single(cls, layer: int) -> "LayerMix":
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

    def __call__(self, encoder: Encoder, batch: Packed) -> Tensor:
        if self.normalise:
            layers = (_normalised_first(states, batch) for states in encoder.states(batch))
        else:
            layers = (states.float() for states in encoder.first_states(batch))
        mixed = next(layers) * self.shares[0]
        for share, states in zip(self.shares[1:], layers, strict=True):
            mixed += share * states
        return mixed


def _sparsemax(scalars: Tensor) -> Tensor:
    ranked = scalars.sort(descending=True).values
    sums = ranked.cumsum(0)
    support = int((1 + torch.arange(1, len(ranked) + 1) * ranked > sums).sum())
    return (scalars - (sums[support - 1] - 1) / support).clamp(min=0)


def _normalised_first(states: Tensor, batch: Packed) -> Tensor:
    """The first token, standardised by one mean and variance over its whole sequence."""
    states = states.float()
    moments = torch.stack([states.mean(1), states.square().mean(1)], dim=1)
    mean, square = batch.mean(moments)[:, :, None].unbind(1)
    return (batch.first(states) - mean) * (square - mean * mean + 1e-12).rsqrt()
