"""BERT, RemBERT, and XLM-RoBERTa of every size, for inference on packed batches."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement
from fusion.errors import FusionError
from fusion.metrics.engine.kernels import Attention, Linear, Norm
from fusion.metrics.engine.packing import Packed
from fusion.metrics.engine.weights import Weights

Config = Mapping[str, Any]
"""The encoder's config.json."""

_LAYER_MODULES = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "intermediate.dense",
    "output.dense",
)
_NORMS_AFTER = "attention.output.LayerNorm", "output.LayerNorm"
_NORMS_BEFORE = "attention.self_attn_layer_norm", "LayerNorm"


def _normalises_first(config: Config) -> bool:
    return bool(config["model_type"] == "xlm-roberta-xl")


class Layer:
    def __init__(
        self, modules: list[tuple[Tensor, Tensor]], config: Config, placement: Placement
    ) -> None:
        query, key, value, merge, widen, narrow, attention_norm, output_norm = modules
        where = placement.device, placement.product_dtype
        self._heads = config["num_attention_heads"]
        self._query = Linear(*query, *where)
        self._key_value = Linear(
            torch.cat([key[0], value[0]]), torch.cat([key[1], value[1]]), *where
        )
        self._attend = Attention(placement)
        self._merge = Linear(*merge, *where)
        self._attention_norm = Norm(*attention_norm, config["layer_norm_eps"], placement)
        self._widen = Linear(*widen, *where, gelu="exact")
        self._narrow = Linear(*narrow, *where)
        self._output_norm = Norm(*output_norm, config["layer_norm_eps"], placement)
        self._dtype = placement.product_dtype
        self._normalises_first = _normalises_first(config)

    def __call__(self, states: Tensor, batch: Packed, first_only: bool = False) -> Tensor:
        inputs = (self._attention_norm(states) if self._normalises_first else states).to(
            self._dtype
        )
        keys, values = self._key_value(inputs).unflatten(1, (2, self._heads, -1)).unbind(1)
        if first_only:
            states, inputs = batch.first(states), batch.first(inputs)
        queries = self._query(inputs).unflatten(1, (self._heads, -1))
        attended = self._attend(queries, keys, values, batch, first_only)
        if self._normalises_first:
            states = states + self._merge(attended)
            return states + self._narrow(self._widen(self._output_norm(states)))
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

        def table(name: str) -> Tensor:
            # On a CPU this stays a view of the file, so only the rows in use reach memory.
            return weights.take(f"{prefix}embeddings.{name}_embeddings.weight").to(placement.device)

        def norm(name: str) -> Norm:
            return Norm(*weights.take_pair(prefix + name), config["layer_norm_eps"], placement)

        self._words, types = table("word"), table("token_type").float()
        self._positions = table("position").float() + types[0]
        self._second_type = types[1] - types[0] if config["model_type"] == "bleurt" else None
        self.second_segment = len(self._words)
        """What to add to the ids of BLEURT's second text, to give them its token type."""
        roberta = config["model_type"].startswith("xlm-roberta")
        self.first_position = config["pad_token_id"] + 1 if roberta else 0
        self._dtype = placement.state_dtype

        count = config["num_hidden_layers"]
        self._entry: list[Callable[[Tensor], Tensor]] = []
        self._exit: Callable[[Tensor], Tensor] = lambda states: states
        if _normalises_first(config):
            last_norm = norm("encoder.LayerNorm")
            self._exit = last_norm if depth in (None, count) else self._exit
        else:
            self._entry.append(norm("embeddings.LayerNorm"))
        if f"{prefix}encoder.embedding_projection.weight" in weights:
            projection = weights.take_pair(f"{prefix}encoder.embedding_projection")
            self._entry.append(Linear(*projection, placement.device, self._dtype))
        names = *_LAYER_MODULES, *(_NORMS_BEFORE if _normalises_first(config) else _NORMS_AFTER)
        layers = [
            [weights.take_pair(f"{prefix}encoder.layer.{n}.{name}") for name in names]
            for n in range(count)
        ]
        self._layers = [Layer(modules, config, placement) for modules in layers[:depth]]

    def states(self, batch: Packed, first_only: bool = False) -> Iterator[Tensor]:
        """Every token's state after the embeddings and after each layer.

        With `first_only`, each sequence's first token's, which is all that the last layer computes.
        """
        states = self._embed(batch)
        yield batch.first(states) if first_only else states
        for layer in self._layers[:-1]:
            states = layer(states, batch)
            yield batch.first(states) if first_only else states
        if self._layers:
            yield self._exit(self._layers[-1](states, batch, first_only))

    def last_states(self, batch: Packed, first_only: bool = False) -> Tensor:
        return deque(self.states(batch, first_only), maxlen=1)[0]

    def _embed(self, batch: Packed) -> Tensor:
        states = F.embedding(batch.positions + self.first_position, self._positions)
        states += F.embedding(batch.ids % self.second_segment, self._words)
        if self._second_type is not None:
            states += (batch.ids >= self.second_segment)[:, None] * self._second_type
        states = states.to(self._dtype)
        for step in self._entry:
            states = step(states)
        return states


def _check_supported(config: Config, origin: str) -> None:
    for key, supported in (
        ("model_type", ("bert", "bleurt", "xlm-roberta", "xlm-roberta-xl")),
        ("hidden_act", ("gelu",)),
        ("position_embedding_type", ("absolute", None)),
    ):
        if config.get(key) not in supported:
            raise FusionError(
                f"{origin}: an encoder with {key} {config.get(key)} is not supported."
            )
