"""Clipped n-gram matches between many texts at once, as a matrix product.

The k-th occurrence of an n-gram is a feature of its own. Two texts then share as many features as
they have clipped matches. An n-gram's key has its order in the top 3 bits, and a hash in the rest.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Counts = NDArray[np.floating]
Integers = NDArray[np.integer]

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ORDERS = np.arange(8, dtype=np.uint64)[:, None] << np.uint64(61)
# Small groups are hashed together, up to about what stays in the processor's cache.
_BYTES_AT_ONCE = 32_768


class Grams(NamedTuple):
    """The n-grams of a group of texts, lowest order first."""

    keys: pa.Array
    owners: Integers
    """The text that each is in."""
    totals: Counts
    """(orders, texts)"""

    def tabulate(self, rows: Integers, size: int) -> Integers:
        """(size, texts): how often each text has each row's n-gram."""
        texts, dtype = self.totals.shape[1], np.min_scalar_type(int(self.totals[0].max()))
        counts = np.zeros(size * texts, dtype)
        np.add.at(counts, rows.astype(np.intp) * texts + self.owners, dtype.type(1))
        return counts.reshape(size, texts)


def extract(
    groups: Iterable[list[bytes]], unit: type[np.unsignedinteger], orders: int
) -> Iterator[Grams]:
    """Each group's n-grams. A text is an array of characters or words."""
    batch, size = [], 0
    for group in groups:
        batch.append(group)
        if (size := size + sum(map(len, group))) >= _BYTES_AT_ONCE:
            yield from _extract(batch, unit, orders)
            batch, size = [], 0
    if batch:
        yield from _extract(batch, unit, orders)


def _extract(
    groups: Sequence[list[bytes]], unit: type[np.unsignedinteger], orders: int
) -> Iterator[Grams]:
    texts, width = [text for group in groups for text in group], unit().itemsize
    lengths = np.array(list(map(len, texts))) // width
    units = np.frombuffer(b"".join([*texts, bytes(width * orders)]), unit).astype(np.uint64)
    ends = lengths.cumsum()
    keys = np.empty((orders, ends[-1]), np.uint64)
    for order in range(orders):
        np.add(units[order : order + ends[-1]], keys[order - 1] if order else 0, keys[order])
        keys[order] *= _MULTIPLIER
    keys >>= np.uint64(3)
    keys |= _ORDERS[:orders]

    below = np.arange(orders)[:, None]
    fits = ends.repeat(lengths) - np.arange(ends[-1]) > below
    totals = np.maximum(lengths - below, 0)
    owners = np.tile([place for group in groups for place in range(len(group))], (orders, 1))
    first = start = 0
    for group in groups:
        own = slice(first, first := first + len(group))
        span = slice(start, start := int(ends[first - 1]))
        yield Grams(
            pa.array(keys[:, span][fits[:, span]]),
            owners[:, own].repeat(totals[:, own].ravel()),
            totals[:, own].astype(float),
        )


class Pool:
    """Which members of a pool have each feature. With `shares`, the one member is their mean."""

    def __init__(self, members: Grams, shares: Counts | None) -> None:
        # This lists the keys as they first appear, so still by order.
        encoded = members.keys.dictionary_encode()
        self._keys, rows = encoded.dictionary, encoded.indices.to_numpy()
        self.totals = members.totals
        if shares is None:
            counts = members.tabulate(rows, len(self._keys))
            most = _largest(counts)
        else:
            average = np.bincount(rows, shares[members.owners], len(self._keys))
            most = np.ceil(average).astype(np.intp)
        self._grams = np.arange(len(most)).repeat(most)
        earlier = np.arange(len(self._grams)) - (most.cumsum(dtype=np.intp) - most).take(
            self._grams
        )
        self._earlier = earlier.astype(most.dtype)[:, None]
        """For each feature, how many occurrences of its n-gram come before it."""
        starts = self._keys.to_numpy().searchsorted(_ORDERS[: len(self.totals) + 1, 0])
        self._bounds = self._grams.searchsorted(starts)
        self._average: Counts | None = None
        if shares is None:
            self._bits = np.packbits(counts.take(self._grams, 0) > self._earlier, axis=1)
        else:
            self._average = np.minimum(average[self._grams, None] - self._earlier, 1)
            self.totals = self.totals @ shares[:, None]

    def matches(self, hypotheses: Grams) -> Counts:
        """(orders, hypotheses, members)"""
        unknown = len(self._keys)
        rows = pc.index_in(hypotheses.keys, self._keys).fill_null(unknown).to_numpy()
        has = hypotheses.tabulate(rows, unknown + 1).take(self._grams, 0) > self._earlier
        used = np.flatnonzero(_largest(has))
        members = self._members(used)
        return self._products(has.take(used, 0).astype(members.dtype), members, used)

    def matches_within(self) -> Counts:
        """(orders, members, members)"""
        holders = np.einsum("fb->f", np.bitwise_count(self._bits), dtype=np.uint32)
        (shared,) = (holders > 1).nonzero()
        members = self._members(shared)
        matches = self._products(members, members, shared)
        matches.reshape(len(matches), -1)[:, :: members.shape[1] + 1] = self.totals
        return matches

    def _products(self, left: Counts, right: Counts, features: Integers) -> Counts:
        matches = np.empty((len(self.totals), left.shape[1], right.shape[1]), right.dtype)
        bounds = features.searchsorted(self._bounds).tolist()
        for order, (start, end) in enumerate(pairwise(bounds)):
            left[start:end].T.dot(right[start:end], matches[order])
        return matches

    def _members(self, features: Integers) -> Counts:
        if self._average is not None:
            return self._average.take(features, 0)
        # Counts are exact in 32 bits up to 16 million.
        bits = np.unpackbits(self._bits.take(features, 0), axis=1, count=self.totals.shape[1])
        return bits.astype(np.float32)


def _largest(rows: Integers) -> Integers:
    """Each row's largest. numpy is slow along short rows, so those are turned on their side."""
    largest: Integers = rows.T.copy().max(0) if rows.shape[1] < 32 else rows.max(1)
    return largest
