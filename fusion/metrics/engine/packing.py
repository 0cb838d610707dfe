"""Sequences laid end to end with no padding, in batches under a token budget."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fusion.device import Placement

# A CPU is fastest while a batch's states fit its cache; a GPU needs far more to stay busy.
_CPU_BATCH_TOKENS = 2048
_GPU_BATCH_TOKENS = 65536

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Packed:
    ids: Tensor
    positions: Tensor
    bounds: Tensor
    """Sequence i is tokens `bounds[i]` up to `bounds[i + 1]`."""
    runs: list[tuple[int, int]]
    """The count and length of each run of equally long sequences, longest first."""

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], placement: Placement) -> "Packed":
        """Packs sequences that are sorted longest first."""
        lengths = np.fromiter(map(len, sequences), np.int32, len(sequences))
        bounds = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        ids = np.fromiter(chain.from_iterable(sequences), np.int32, bounds[-1])
        positions = np.arange(len(ids), dtype=np.int32) - bounds[:-1].repeat(lengths)
        distinct, counts = np.unique(lengths, return_counts=True)
        runs = list(zip(counts.tolist(), distinct.tolist(), strict=True))[::-1]
        upload = placement.upload
        return cls(upload(ids), upload(positions), upload(bounds), runs)

    def reordered(self) -> "Packed":
        """Reverses all but each sequence's first token. Tokens keep their positions, so
        an encoder computes the same values, with its sums taken in another order."""
        places = torch.arange(len(self.ids), device=self.ids.device)
        order = places.where(self.positions == 0, self.spread(self.bounds[1:]) - self.positions)
        return replace(self, ids=self.ids[order], positions=self.positions[order])

    def first(self, states: Tensor) -> Tensor:
        """Each sequence's first token."""
        return states.index_select(0, self.bounds[:-1])

    def spread(self, rows: Tensor) -> Tensor:
        """Each sequence's row, once for each of its tokens."""
        return rows.repeat_interleave(self.bounds.diff(), 0, output_size=len(self.ids))

    def padded(self, states: Tensor, filler: float, length: int | None = None) -> Tensor:
        """(sequences, positions, width), by default as long as the longest sequence."""
        count = len(self.bounds) - 1
        output = states.new_full((count, length or self.runs[0][1], states.shape[1]), filler)
        output[self.spread(torch.arange(count, device=states.device)), self.positions] = states
        return output

    def mean(self, states: Tensor) -> Tensor:
        """Each sequence's mean over its tokens. Unlike index_add, this repeats exactly on a GPU."""
        tokens = torch.arange(len(states), dtype=torch.int32, device=states.device)
        return F.embedding_bag(tokens, states.float(), self.bounds[:-1], mode="mean")


class Batcher:
    """Runs a model over any number of sequences."""

    def __init__(
        self, forward: Callable[[Packed], Tensor], placement: Placement, budget: int | None
    ) -> None:
        self.forward = forward
        self.budget = budget or (_GPU_BATCH_TOKENS if placement.is_cuda else _CPU_BATCH_TOKENS)
        self._placement = placement

    @torch.inference_mode()
    def __call__(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """A row of output per sequence, in the order given. A GPU may still be working on it."""
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        order = np.argsort(-lengths, kind="stable")
        lengths = lengths[order]
        outputs = []
        start = 0
        while start < len(order):
            end = start + self._next_count(lengths[start:])
            batch = [sequences[index] for index in order[start:end].tolist()]
            try:
                outputs.append(self.forward(Packed.of(batch, self._placement)))
                start = end
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.budget = int(lengths[start:end].sum()) // 2
                log.warning("Out of memory; batches now hold %d tokens.", self.budget)
        return torch.cat(outputs)[self._placement.upload(np.argsort(order))]

    def _next_count(self, lengths: np.ndarray) -> int:
        """How many sequences to take so that the remaining batches come out about equal."""
        totals = lengths.cumsum()
        batches = -(-totals[-1] // self.budget)
        even = np.searchsorted(totals, totals[-1] / batches) + 1
        return max(1, int(min(even, np.searchsorted(totals, self.budget, side="right"))))
