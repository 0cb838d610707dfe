"""mT5's encoder on packed batches, and the first step of its decoder."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement
from fusion.errors import FusionError
from fusion.metrics.engine.encoder import Config
from fusion.metrics.engine.kernels import Linear, RelativeAttention
from fusion.metrics.engine.packing import Packed
from fusion.metrics.engine.weights import Weights

Step = Callable[[Tensor], Tensor]


class _Modules:
    """Makes the modules of one sublayer from their weights."""

    def __init__(self, config: Config, weights: Weights, placement: Placement, prefix: str) -> None:
        self.heads: int = config["num_heads"]
        self._eps = config.get("layer_norm_epsilon", 1e-6)
        self._weights, self._prefix = weights, prefix
        self.where = placement.device, placement.product_dtype

    def take(self, name: str) -> Tensor:
        return self._weights.take(f"{self._prefix}.{name}.weight")

    def linear(self, name: str) -> Linear:
        return Linear(self.take(name), None, *self.where)

    def norm(self, name: str = "layer_norm") -> Step:
        (device, dtype), eps = self.where, self._eps
        weight = self.take(name).to(device, torch.float32)
        return lambda states: F.rms_norm(states, weight.shape, weight, eps).to(dtype)


def _feed_forward(modules: _Modules) -> Step:
    norm = modules.norm()
    gate = Linear(modules.take("DenseReluDense.wi_0"), None, *modules.where, gelu="tanh")
    widen, narrow = modules.linear("DenseReluDense.wi_1"), modules.linear("DenseReluDense.wo")

    def step(states: Tensor) -> Tensor:
        inputs = norm(states)
        return narrow(gate(inputs).mul_(widen(inputs)))

    return step


class _EncoderLayer:
    def __init__(self, attention: _Modules, feed_forward: _Modules) -> None:
        self._norm, self._heads = attention.norm(), attention.heads
        self._query, self._key, self._value, self._merge = (
            attention.linear(f"SelfAttention.{name}") for name in "qkvo"
        )
        self._feed_forward = _feed_forward(feed_forward)

    def __call__(self, states: Tensor, attend: RelativeAttention) -> None:
        inputs = self._norm(states)
        parts = self._query, self._key, self._value
        states += self._merge(attend(*(p(inputs).unflatten(1, (self._heads, -1)) for p in parts)))
        states += self._feed_forward(states)


class _DecoderLayer:
    def __init__(self, own: _Modules, cross: _Modules, feed_forward: _Modules) -> None:
        # A lone token attends to itself alone, so its query and key do not matter.
        self._own = own.norm(), own.linear("SelfAttention.v"), own.linear("SelfAttention.o")
        self._norm = cross.norm()
        self._query, self._merge = (cross.linear(f"EncDecAttention.{name}") for name in "qo")
        self._keys, self._values = (
            cross.take(f"EncDecAttention.{name}").to(*cross.where).unflatten(0, (cross.heads, -1))
            for name in "kv"
        )
        self._feed_forward = _feed_forward(feed_forward)

    def __call__(self, states: Tensor, memory: Tensor, mask: Tensor) -> None:
        """The key and value weights go on the one query, instead of on every token of memory."""
        norm, value, merge = self._own
        states += merge(value(norm(states)))
        queries = self._query(self._norm(states)).unflatten(1, (len(self._keys), -1))
        logits = torch.einsum("bhk,hkd->bhd", queries, self._keys) @ memory.mT
        mixed = (logits + mask).softmax(2).to(memory.dtype) @ memory
        states += self._merge(torch.einsum("bhd,hkd->bhk", mixed, self._values).flatten(1))
        states += self._feed_forward(states)


class T5:
    def __init__(
        self, config: Config, weights: Weights, placement: Placement, longest: int
    ) -> None:
        if config.get("feed_forward_proj", "gated-gelu") != "gated-gelu":
            raise FusionError(f"{weights.origin}: only mT5's gated GELU is supported.")

        def stack(name: str) -> _Modules:
            return _Modules(config, weights, placement, name)

        def block(name: str, number: int, sublayers: int) -> list[_Modules]:
            return [stack(f"{name}.block.{number}.layer.{n}") for n in range(sublayers)]

        self._placement = placement
        self.words = weights.take("shared.weight").to(placement.device)
        table = block("encoder", 0, 1)[0].take("SelfAttention.relative_attention_bias")
        buckets = _buckets(len(table), config.get("relative_attention_max_distance", 128), longest)
        self._biases = table[buckets].T.contiguous().to(placement.device, torch.float32)
        layers = config["num_layers"]
        self._encoder = [_EncoderLayer(*block("encoder", n, 2)) for n in range(layers)]
        layers = config.get("num_decoder_layers") or layers
        self._decoder = [_DecoderLayer(*block("decoder", n, 3)) for n in range(layers)]
        self._encoder_norm = stack("encoder").norm("final_layer_norm")
        self._decoder_norm = stack("decoder").norm("final_layer_norm")

    def first_step(self, batch: Packed) -> Tensor:
        """For each sequence, the decoder's output on token 0."""
        states = F.embedding(batch.ids, self.words).float()
        attend = RelativeAttention(self._placement, self._biases, batch)
        for layer in self._encoder:
            layer(states, attend)
        memory = batch.padded(self._encoder_norm(states), 0)
        mask = batch.padded(states.new_zeros(len(states), 1), -math.inf).mT
        states = self.words[0].float().repeat(len(memory), 1)
        for step in self._decoder:
            step(states, memory, mask)
        return self._decoder_norm(states)


def _buckets(count: int, far: int, longest: int) -> Tensor:
    """The bucket of each distance from -longest to longest. Near ones have one each."""
    distances = torch.arange(-longest, longest + 1)
    half, near, sizes = count // 2, count // 4, distances.abs()
    stretched = torch.log(sizes.clamp(min=1) / near) / math.log(far / near) * (half - near)
    buckets = sizes.where(sizes < near, (near + stretched.long()).clamp(max=half - 1))
    return buckets + half * (distances > 0)
