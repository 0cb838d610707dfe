"""The operations that a packed encoder spends its time in, on each device's best kernel."""

import logging
from functools import cache
from types import ModuleType
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement, is_ampere_or_newer
from fusion.metrics.engine.packing import Packed

log = logging.getLogger(__name__)


def _has_tensor_core_attention(placement: Placement) -> bool:
    return placement.precision != "fp32" and is_ampere_or_newer(placement.device)


@cache
def _triton_kernels(placement: Placement) -> ModuleType | None:
    if not _has_tensor_core_attention(placement):
        return None
    try:
        from fusion.metrics.engine import triton_kernels

        token = torch.ones(1, 1, 64, dtype=placement.product_dtype, device=placement.device)
        bounds = torch.arange(2, dtype=torch.int32, device=placement.device)
        row = triton_kernels.attend(token, token, token, bounds, bounds, 1)[0]
        triton_kernels.add_and_normalise(row, row, row, row, 1.0)
    except Exception as error:  # Triton builds its launcher with a C compiler, if there is one
        log.warning("Scoring will be slower, because Triton does not work here: %s", error)
        return None
    return triton_kernels


def _use_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        return torch.cpu._is_avx512_bf16_supported()
    return dtype == torch.float32 and torch.cpu._is_avx512_supported()


class Linear:
    """A linear layer, optionally followed by GELU.

    With AVX-512 it calls oneDNN as torch.compile does. That lays the weights out once, fuses the
    GELU, and avoids MKL, whose fp32 products run at half speed on AMD's. With AVX2, MKL is faster.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        device: torch.device,
        dtype: torch.dtype,
        gelu: Literal["exact", "tanh"] | None = None,
    ) -> None:
        self._weight = weight.to(device, dtype)
        self._bias = (torch.zeros(len(weight)) if bias is None else bias).to(device, dtype)
        self._gelu = gelu and ("tanh" if gelu == "tanh" else "none")
        self._onednn = _use_onednn(device, dtype)
        if self._onednn:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 2048)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._bias.dtype)
        if self._onednn:
            activation, approximation = ("gelu", self._gelu) if self._gelu else ("none", "")
            fused: Tensor = torch.ops.mkldnn._linear_pointwise(
                inputs, self._weight, self._bias, activation, [], approximation
            )
            return fused
        if self._gelu and inputs.is_cuda and inputs.dtype != torch.float32:
            # cuBLAS fuses the tanh form of GELU, whose error is below half precision's.
            return torch._addmm_activation(self._bias, inputs, self._weight.T, use_gelu=True)
        outputs = F.linear(inputs, self._weight, self._bias)
        return F.gelu(outputs, approximate=self._gelu) if self._gelu else outputs


class Norm:
    def __init__(self, weight: Tensor, bias: Tensor, eps: float, placement: Placement) -> None:
        where = placement.device, placement.state_dtype
        self._parameters = weight.to(*where), bias.to(*where), eps
        self._triton = _triton_kernels(placement)

    def __call__(self, states: Tensor) -> Tensor:
        return F.layer_norm(states, states.shape[1:], *self._parameters)

    def of_sum(self, update: Tensor, states: Tensor) -> Tensor:
        """May overwrite `update`."""
        if self._triton:
            fused: Tensor = self._triton.add_and_normalise(update, states, *self._parameters)
            return fused
        return self(update.to(states.dtype).add_(states))


class Attention:
    """Attention within each sequence of a packed batch. Tensors are (tokens, heads, head size)."""

    def __init__(self, placement: Placement) -> None:
        self._triton = _triton_kernels(placement)
        self._flash = _has_tensor_core_attention(placement)

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, batch: Packed, first_only: bool
    ) -> Tensor:
        """With `first_only`, there is one query per sequence."""
        if not self._triton and not self._flash:
            return _by_length(queries, keys, values, batch, first_only).flatten(1)
        bounds, longest = batch.bounds, batch.runs[0][1]
        query_bounds, most_queries = bounds, longest
        if first_only:
            query_bounds = torch.arange(len(bounds), dtype=torch.int32, device=bounds.device)
            most_queries = 1
        if self._triton:
            output = self._triton.attend(queries, keys, values, query_bounds, bounds, most_queries)
        else:
            from torch.nn.attention.varlen import varlen_attn  # slow to import

            output = varlen_attn(queries, keys, values, query_bounds, bounds, most_queries, longest)
        return torch.flatten(output, 1)


class RelativeAttention:
    """T5's attention on one batch: unscaled, with a bias for each head and distance.

    `biases` is (heads, distances), and its middle column is for a distance of 0.
    """

    def __init__(self, placement: Placement, biases: Tensor, batch: Packed) -> None:
        self._triton = _triton_kernels(placement)
        self._biases, self._batch = biases, batch
        self._masks = []
        start = 0
        for count, length in [] if self._triton else batch.runs:
            positions = batch.positions[start : start + length]
            distances = positions - positions[:, None]
            self._masks.append(biases[None, :, distances + biases.shape[1] // 2])
            start += count * length

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        batch = self._batch
        if not self._triton:
            return _by_length(queries, keys, values, batch, False, self._masks).flatten(1)
        lengths = batch.bounds, batch.bounds, batch.runs[0][1]
        output = self._triton.attend(queries, keys, values, *lengths, self._biases, batch.positions)
        return torch.flatten(output, 1)


def _by_length(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    batch: Packed,
    first_only: bool,
    biases: list[Tensor] | None = None,
) -> Tensor:
    """A run of equally long sequences is a dense batch as it lies, with no mask and no copy."""
    counts = [count for count, _ in batch.runs]
    sizes = [count * length for count, length in batch.runs]
    runs = zip(
        queries.split(counts if first_only else sizes),
        keys.split(sizes),
        values.split(sizes),
        strict=True,
    )
    outputs = []
    for index, (count, run) in enumerate(zip(counts, runs, strict=True)):
        # At these sizes a CPU's fp32 kernel is the faster one.
        query, key, value = (part.float().unflatten(0, (count, -1)).transpose(1, 2) for part in run)
        bias, scale = (biases[index], 1.0) if biases else (None, None)
        output = F.scaled_dot_product_attention(query, key, value, bias, scale=scale)
        outputs.append(output.transpose(1, 2).flatten(0, 1).to(queries.dtype))
    return torch.cat(outputs)
