"""Clipped n-gram matches between many texts at once, as a matrix product.

The k-th occurrence of an n-gram in a text gets a key of its own. Two texts then share as many keys
as they have clipped matches. A key is the order in its top 3 bits and a hash in the other 61.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Counts = NDArray[np.floating]

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ORDER_STARTS = np.arange(8, dtype=np.uint64) << np.uint64(61)
# So many texts' keys stay in the processor's cache.
_TEXTS_AT_ONCE = 48


class Grams(NamedTuple):
    keys: Keys
    """Sorted."""
    length: int


def extract(texts: Iterable[bytes], unit: type[np.unsignedinteger], orders: int) -> Iterator[Grams]:
    """The n-grams of orders 1 and up in each text, which is an array of characters or words."""
    size = unit().itemsize
    for batch in batched(texts, _TEXTS_AT_ONCE):
        lengths = np.array([len(text) // size for text in batch])
        units = np.frombuffer(b"".join([*batch, bytes(size * orders)]), unit).astype(np.uint64)
        ends = lengths.cumsum()
        keys = _hash(units, ends, orders).ravel()
        starts = [0, *(ends * orders).tolist()]
        for start, end in pairwise(starts):
            keys[start:end].sort()
        _number_repeats(keys)
        counts = totals(lengths, orders).sum(0).tolist()
        for start, count, length in zip(starts, counts, lengths.tolist(), strict=False):
            yield Grams(keys[start : start + count], length)


def totals(lengths: NDArray[np.integer], orders: int) -> NDArray[np.integer]:
    """(orders, texts): how many n-grams texts of these lengths have."""
    counts: NDArray[np.integer] = np.maximum(lengths - np.arange(orders)[:, None], 0)
    return counts


def _hash(units: Keys, ends: NDArray[np.integer], orders: int) -> Keys:
    """(positions, orders). An n-gram that runs past its text's end gets a key that sorts last."""
    count = int(ends[-1])
    keys = np.empty((count, orders), np.uint64)
    rolling = np.zeros(count, np.uint64)
    for order in range(orders if count else 0):
        rolling += units[order : order + count]
        rolling *= _MULTIPLIER
        np.bitwise_or(rolling >> np.uint64(3), _ORDER_STARTS[order], out=keys[:, order])
        too_late = ends[:, None] - np.arange(1, order + 1)
        keys[too_late[too_late >= 0], order] = _ORDER_STARTS[-1]
    return keys


def _number_repeats(keys: Keys) -> None:
    """Adds k to the k-th repeat of a key."""
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    is_first = np.diff(repeats, prepend=-1) > 1
    originals = np.maximum.accumulate(np.where(is_first, repeats - 1, 0))
    keys[repeats] += (repeats - originals).astype(np.uint64)


class Pool:
    """Which members of a pool have each key. With `shares`, their average is the only member."""

    def __init__(self, members: Sequence[Grams], orders: int, shares: Counts | None) -> None:
        keys, owners = _flatten(members)
        ordered = np.sort(keys)
        # The last key is one that no text has, so that every search ends on a key.
        ordered = np.concatenate([ordered, _ORDER_STARTS[-1:]])
        self._keys = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
        self._orders, self._size = orders, len(members)
        self._bounds = self._keys.searchsorted(_ORDER_STARTS[: orders + 1])
        self.totals: Counts = totals(np.array([m.length for m in members]), orders).astype(float)
        rows = self._keys.searchsorted(keys)
        self._average = None
        if shares is None:
            has = np.zeros((len(self._keys), len(members)), bool)
            has[rows, owners] = True
            self._bits = np.packbits(has, axis=1)
        else:
            self._average = _average(self._keys, rows, shares[owners])
            self.totals = self.totals @ shares[:, None]

    def matches(self, hypotheses: Sequence[Grams]) -> Counts:
        """(orders, hypotheses, members)"""
        keys, owners = _flatten(hypotheses)
        rows = self._keys.searchsorted(keys)
        rows[self._keys[rows] != keys] = -1
        has = np.zeros((len(self._keys), len(hypotheses)), bool)
        has[rows, owners] = True
        used = np.flatnonzero(has[:-1].any(1))
        members = self._members(used) if self._average is None else self._average[used, None]
        return self._products(has[used].astype(members.dtype), members, used)

    def matches_within(self) -> Counts:
        """(orders, members, members)"""
        shared = np.flatnonzero(np.bitwise_count(self._bits).sum(1) > 1)
        members = self._members(shared)
        matches = self._products(members, members, shared)
        matches.reshape(self._orders, -1)[:, :: self._size + 1] = self.totals
        return matches

    def _members(self, rows: NDArray[np.integer]) -> Counts:
        # Counts are exact in 32 bits up to 16 million.
        return np.unpackbits(self._bits[rows], axis=1, count=self._size).astype(np.float32)

    def _products(self, left: Counts, right: Counts, rows: NDArray[np.integer]) -> Counts:
        matches = np.empty((self._orders, left.shape[1], right.shape[1]), right.dtype)
        for order, (start, end) in enumerate(pairwise(rows.searchsorted(self._bounds).tolist())):
            np.dot(left[start:end].T, right[start:end], matches[order])
        return matches


def _flatten(texts: Sequence[Grams]) -> tuple[Keys, NDArray[np.integer]]:
    """All the texts' keys, and which text each is from."""
    keys = [text.keys for text in texts]
    return np.concatenate(keys), np.arange(len(keys)).repeat(list(map(len, keys)))


def _average(keys: Keys, rows: NDArray[np.integer], shares: Counts) -> Counts:
    """What each occurrence matches in a reference that has the pool's mean count of each n-gram."""
    is_first = np.concatenate([[True], np.diff(keys) > 1])
    gram = is_first.cumsum() - 1
    counts = np.bincount(gram[rows], shares, len(keys))
    earlier = np.arange(len(keys)) - np.flatnonzero(is_first)[gram]
    average: Counts = np.clip(counts[gram] - earlier, 0, 1)
    return average
