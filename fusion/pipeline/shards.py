"""The shard: a run of consecutive rows, and the unit of work and of commit."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_TEXTS = pa.list_(pa.string())
_ORIGINS = pa.list_(pa.struct([("text", pa.string()), ("candidate", pa.int32())]))

COLUMN_TYPES = {
    "id": pa.int64(),
    "source": pa.string(),
    "candidates": _TEXTS,
    "systems": _TEXTS,
    "cut_off": pa.list_(pa.bool_()),
    "references": _TEXTS,
    "greedy": pa.string(),
    "beam": pa.string(),
    "translation": pa.string(),
    "score": pa.float64(),
    "base": pa.string(),
    "base_score": pa.float64(),
    "origins": _ORIGINS,
    "calls": pa.int32(),
    "flags": _TEXTS,
    "history": pa.list_(pa.struct([("calls", pa.int32()), ("score", pa.float64())])),
}

_SMALLEST = 32
_MOST_CANDIDATES = 400_000
_COST_KEY = b"fusion.cost"


def shard_count(rows: int, pool_size: int) -> int:
    """2,000 rows make 8 shards, and 100 million make shards of 60,000.

    The count never depends on the workers, so neither do the batches or the results.
    """
    wanted = max(
        8 * math.ceil(math.sqrt(rows) / 48), math.ceil(rows * pool_size / _MOST_CANDIDATES)
    )
    return max(1, min(wanted, rows // _SMALLEST))


def make_table(columns: Mapping[str, Sequence[Any]]) -> pa.Table:
    return pa.table(
        {name: pa.array(column, COLUMN_TYPES[name]) for name, column in columns.items()}
    )


def cut_into_shards(
    columns: Mapping[str, Iterable[Any]], rows: int, shards: int
) -> Iterator[pa.Table]:
    """Equal tables from the first `rows` of aligned columns, each row numbered."""
    streams = {name: iter(column) for name, column in columns.items()}
    for shard in range(shards):
        ids = range(rows * shard // shards, rows * (shard + 1) // shards)
        taken = {name: list(islice(stream, len(ids))) for name, stream in streams.items()}
        yield make_table({"id": ids, **taken})


def with_cost(table: pa.Table, seconds: float, signature: str) -> pa.Table:
    """A shard carries what it cost, so the total stays right however often a job is resumed."""
    cost = json.dumps({"seconds": seconds, "signature": signature})
    return table.replace_schema_metadata({_COST_KEY: cost})


def cost_of(table: pa.Table) -> dict[str, Any]:
    cost: dict[str, Any] = json.loads((table.schema.metadata or {}).get(_COST_KEY, "{}"))
    return cost


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())


def from_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(columns)
