"""BERT and XLM-RoBERTa, for inference on packed batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement
from fusion.errors import FusionError
from fusion.metrics.kernels import Attention, Linear, Norm
from fusion.metrics.packing import Packed
from fusion.metrics.weights import Weights

Config = Mapping[str, Any]
"""The encoder's config.json."""

_LAYER_MODULES = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)


class Layer:
    def __init__(
        self, modules: list[tuple[Tensor, Tensor]], config: Config, placement: Placement
    ) -> None:
        query, key, value, merge, attention_norm, widen, narrow, output_norm = modules
        where = placement.device, placement.product_dtype
        self._heads = config["num_attention_heads"]
        self._query = Linear(*query, *where)
        self._key_value = Linear(
            torch.cat([key[0], value[0]]), torch.cat([key[1], value[1]]), *where
        )
        self._attend = Attention(placement)
        self._merge = Linear(*merge, *where)
        self._attention_norm = Norm(*attention_norm, config["layer_norm_eps"], placement)
        self._widen = Linear(*widen, *where, gelu=True)
        self._narrow = Linear(*narrow, *where)
        self._output_norm = Norm(*output_norm, config["layer_norm_eps"], placement)
        self._dtype = placement.product_dtype

    def __call__(self, states: Tensor, batch: Packed, first_only: bool = False) -> Tensor:
        inputs = states.to(self._dtype)
        keys, values = self._key_value(inputs).unflatten(1, (2, self._heads, -1)).unbind(1)
        if first_only:
            states, inputs = batch.first(states), batch.first(inputs)
        queries = self._query(inputs).unflatten(1, (self._heads, -1))
        attended = self._attend(queries, keys, values, batch, first_only)
        states = self._attention_norm.of_sum(self._merge(attended), states)
        return self._output_norm.of_sum(self._narrow(self._widen(states)), states)


class Encoder:
    def __init__(
        self,
        config: Config,
        weights: Weights,
        prefix: str,
        placement: Placement,
        depth: int | None = None,
    ) -> None:
        """Only the first `depth` layers are prepared and run."""
        _check_supported(config, weights.origin)
        take = weights.take
        # On a CPU this stays a view of the file, so only the rows of words in use reach memory.
        self._words = take(f"{prefix}embeddings.word_embeddings.weight").to(placement.device)
        first_position = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
        positions = take(f"{prefix}embeddings.position_embeddings.weight")[first_position:]
        token_type = take(f"{prefix}embeddings.token_type_embeddings.weight")[0]
        self._positions = (positions.float() + token_type).to(placement.device)
        norm = weights.take_pair(f"{prefix}embeddings.LayerNorm")
        self._norm = Norm(*norm, config["layer_norm_eps"], placement)
        self._dtype = placement.state_dtype
        layers = [
            [weights.take_pair(f"{prefix}encoder.layer.{n}.{name}") for name in _LAYER_MODULES]
            for n in range(config["num_hidden_layers"])
        ]
        self._layers = [Layer(modules, config, placement) for modules in layers[:depth]]

    def states(self, batch: Packed) -> Iterator[Tensor]:
        """Every token's state after the embeddings and after each layer."""
        yield (states := self._embed(batch))
        for layer in self._layers:
            yield (states := layer(states, batch))

    def first_states(self, batch: Packed) -> Iterator[Tensor]:
        """The same for each sequence's first token, which is all that the last layer computes."""
        states = self._embed(batch)
        yield batch.first(states)
        for layer in self._layers[:-1]:
            states = layer(states, batch)
            yield batch.first(states)
        if self._layers:
            yield self._layers[-1](states, batch, first_only=True)

    def _embed(self, batch: Packed) -> Tensor:
        summed = F.embedding(batch.ids, self._words) + F.embedding(batch.positions, self._positions)
        return self._norm(summed.to(self._dtype))


def _check_supported(config: Config, origin: str) -> None:
    for key, supported in (
        ("model_type", ("bert", "xlm-roberta")),
        ("hidden_act", ("gelu",)),
        ("position_embedding_type", ("absolute", None)),
    ):
        if config.get(key) not in supported:
            raise FusionError(
                f"{origin}: an encoder with {key} {config.get(key)} is not supported."
            )
