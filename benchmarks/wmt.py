"""Pools from a WMT folder: source.*, ref*, and a file per system in systems/."""

import random
from pathlib import Path

from fusion.formats.lines import LineFile
from fusion.search.rows import Pool


def read_pools(
    folder: Path, systems: int = 5, sentences: int | None = None, without: str = ""
) -> list[Pool]:
    """The first systems by name, on every sentence or on a seeded sample."""
    sources = LineFile(str(next(folder.glob("source.*"))))
    paths = [path for path in sorted(folder.glob("systems/*")) if path.stem != without]
    outputs = [LineFile(str(path)) for path in paths[:systems]]
    pools = [
        Pool(row, source, candidates, [False] * len(candidates))
        for row, (source, *candidates) in enumerate(zip(sources, *outputs, strict=True))
    ]
    return random.Random(0).sample(pools, sentences) if sentences else pools


def read_references(folder: Path) -> list[list[str]]:
    return [list(LineFile(str(path))) for path in sorted(folder.glob("ref*"))]


def distinct_pairs(pools: list[Pool]) -> tuple[list[str], list[str]]:
    """Sources and translations with no pair repeated, so that no scorer gains by a cache."""
    pairs = dict.fromkeys((pool.source, text) for pool in pools for text in pool.candidates)
    return [source for source, _ in pairs], [text for _, text in pairs]
