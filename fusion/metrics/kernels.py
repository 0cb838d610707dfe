"""The two operations that a packed encoder spends its time in, on each device's best kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement, is_ampere_or_newer
from fusion.metrics.packing import Packed


def _use_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.bfloat16:
        return torch.cpu._is_avx512_bf16_supported()
    return dtype == torch.float32 and torch.cpu._is_avx2_supported()


class Linear:
    """A linear layer, optionally followed by GELU.

    On x86 it calls oneDNN as torch.compile does. That lays the weights out once instead of at every
    call, fuses the GELU, and avoids MKL, whose fp32 products run at half speed on AMD processors.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        device: torch.device,
        dtype: torch.dtype,
        gelu: bool = False,
    ) -> None:
        self._weight, self._bias = weight.to(device, dtype), bias.to(device, dtype)
        self._gelu = gelu
        self._onednn = _use_onednn(device, dtype)
        if self._onednn:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 2048)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._bias.dtype)
        if self._onednn:
            activation, approximation = ("gelu", "none") if self._gelu else ("none", "")
            fused: Tensor = torch.ops.mkldnn._linear_pointwise(
                inputs, self._weight, self._bias, activation, [], approximation
            )
            return fused
        outputs = F.linear(inputs, self._weight, self._bias)
        return F.gelu(outputs) if self._gelu else outputs


class Attention:
    """Attention within each sequence of a packed batch. Tensors are (tokens, heads, head size)."""

    def __init__(self, placement: Placement) -> None:
        self.flash = placement.precision != "fp32" and is_ampere_or_newer(placement.device)

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, batch: Packed, first_only: bool
    ) -> Tensor:
        """With `first_only`, there is one query per sequence."""
        attend = _flash if self.flash else _by_length
        return attend(queries, keys, values, batch, first_only).flatten(1)


def _flash(
    queries: Tensor, keys: Tensor, values: Tensor, batch: Packed, first_only: bool
) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn  # slow to import, and of no use on a CPU

    longest = batch.runs[0][1]
    query_bounds, longest_query = batch.bounds, longest
    if first_only:
        query_bounds = torch.arange(len(batch.bounds), dtype=torch.int32, device=queries.device)
        longest_query = 1
    output = varlen_attn(queries, keys, values, query_bounds, batch.bounds, longest_query, longest)
    assert isinstance(output, Tensor)
    return output


def _by_length(
    queries: Tensor, keys: Tensor, values: Tensor, batch: Packed, first_only: bool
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
    for count, run in zip(counts, runs, strict=True):
        if queries.is_cpu:  # at these sizes its fp32 kernel is the faster one
            run = run[0].float(), run[1].float(), run[2].float()
        query, key, value = (part.unflatten(0, (count, -1)).transpose(1, 2) for part in run)
        output = F.scaled_dot_product_attention(query, key, value)
        outputs.append(output.transpose(1, 2).flatten(0, 1).to(queries.dtype))
    return torch.cat(outputs)
