"""GPU kernels for the two steps that torch's own do slowly on sentences."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# Flash attention's blocks of 128 tokens are mostly empty at these lengths.
_QUERIES, _KEYS = 64, 32
# Triton warns unless fusion is chosen.
_OPTIONS = {"num_warps": 4, "num_stages": 2, "enable_fp_fusion": True}


def add_and_normalise(
    update: Tensor, states: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    """The layer norm of `states + update`, in one pass over memory."""
    output = torch.empty_like(states)
    rows, width = states.shape
    block = triton.next_power_of_2(width)
    _add_and_normalise[(rows,)](update, states, weight, bias, output, eps, width, block, **_OPTIONS)
    return output


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    query_bounds: Tensor,
    bounds: Tensor,
    longest: int,
    biases: Tensor | None = None,
    positions: Tensor | None = None,
) -> Tensor:
    """`longest` is the most queries that a sequence has. Each token's heads must be contiguous.

    With `biases` and the tokens' `positions`, this is T5's attention.
    """
    output = torch.empty_like(queries)
    _, heads, size = queries.shape
    grid = len(bounds) - 1, heads, triton.cdiv(longest, _QUERIES)
    tensors = queries, keys, values, output, query_bounds, bounds, biases, positions
    scale, reach = (size**-0.5, 0) if biases is None else (1.0, biases.shape[1] // 2)
    shape = heads * size, keys.stride(0), size, max(16, triton.next_power_of_2(size))
    _attend[grid](*tensors, scale, reach, *shape, _QUERIES, _KEYS, **_OPTIONS)
    return output


@triton.jit
def _add_and_normalise(
    update: tl.tensor,
    states: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    eps: tl.float32,
    width: tl.constexpr,
    block: tl.constexpr,
) -> None:
    columns = tl.arange(0, block)
    inside = columns < width
    places = tl.program_id(0).to(tl.int64) * width + columns
    row = tl.load(update + places, inside, 0).to(tl.float32)
    row += tl.load(states + places, inside, 0).to(tl.float32)
    row = tl.where(inside, row - tl.sum(row) / width, 0)
    row *= tl.rsqrt(tl.sum(row * row) / width + eps)
    row = row * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(output + places, row, inside)


@triton.jit
def _attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    output: tl.tensor,
    query_bounds: tl.tensor,
    bounds: tl.tensor,
    biases: tl.tensor,
    positions: tl.tensor,
    scale: tl.float32,
    reach: tl.constexpr,
    query_stride: tl.constexpr,
    key_stride: tl.constexpr,
    size: tl.constexpr,
    block: tl.constexpr,
    query_block: tl.constexpr,
    key_block: tl.constexpr,
) -> None:
    """One block of one sequence's queries under one head, with a running softmax over its keys."""
    sequence = tl.program_id(0)
    first_query = tl.load(query_bounds + sequence) + tl.program_id(2) * query_block
    query_end = tl.load(query_bounds + sequence + 1)
    if first_query >= query_end:
        return
    columns = tl.program_id(1) * size + tl.arange(0, block)[None, :]
    in_head = tl.arange(0, block)[None, :] < size
    rows = first_query + tl.arange(0, query_block)[:, None]
    query_places = rows.to(tl.int64) * query_stride + columns
    query = tl.load(queries + query_places, in_head & (rows < query_end), 0)

    peak = tl.full([query_block], float("-inf"), tl.float32)
    total = tl.zeros([query_block], tl.float32)
    mixed = tl.zeros([query_block, block], tl.float32)
    end = tl.load(bounds + sequence + 1)
    for start in range(tl.load(bounds + sequence), end, key_block):
        tokens = start + tl.arange(0, key_block)
        places = tokens[:, None].to(tl.int64) * key_stride + columns
        inside = in_head & (tokens[:, None] < end)
        logits = tl.dot(query, tl.trans(tl.load(keys + places, inside, 0))) * scale
        if reach:
            distances = tl.load(positions + tokens[None, :], tokens[None, :] < end, 0)
            distances -= tl.load(positions + rows, rows < query_end, 0)
            logits += tl.load(biases + tl.program_id(1) * (2 * reach + 1) + reach + distances)
        logits = tl.where(tokens[None, :] < end, logits, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(logits, 1))
        shares, decay = tl.exp(logits - new_peak[:, None]), tl.exp(peak - new_peak)
        value = tl.load(values + places, inside, 0)
        mixed = mixed * decay[:, None] + tl.dot(shares.to(value.dtype), value)
        total, peak = total * decay + tl.sum(shares, 1), new_peak
    tl.store(output + query_places, mixed / total[:, None], in_head & (rows < query_end))
