"""A job's input, checked and cut into shards: aligned line files, or another run's pools."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, repeat
from typing import Any, Protocol

import pyarrow as pa

from fusion.errors import FusionError
from fusion.formats.lines import LineFile
from fusion.pipeline.run_folder import Part, Record, RunFolder
from fusion.pipeline.shards import cut_into_shards, shard_count

_N_BEST_ENTRY = re.compile(r"0 \|\|\|")

log = logging.getLogger(__name__)


class Input(Protocol):
    rows: int
    total_rows: int
    """More than `rows` in a pilot."""
    lang: str | None
    """The language pair, if the input says."""

    def records(self) -> dict[str, Record]:
        """Its sections of run.json."""

    def tables(self) -> Iterator[pa.Table]: ...


def is_run(name: str) -> bool:
    return name != "-" and RunFolder(name).has("run.json")


def ingest(given: Input, run: RunFolder, part: Part) -> None:
    """Writes the shards that the run does not have yet."""
    if unfinished := set(run.unfinished(part)):
        for shard, table in enumerate(given.tables()):
            if shard in unfinished:
                run.commit_shard(part, shard, table)


def aligned(file: LineFile, lines: int, expectation: str) -> LineFile:
    if file.count != lines:
        raise FusionError(f"{file.length_in_words()}, but {expectation}.")
    return file


def _plain_lines(name: str) -> LineFile:
    file = LineFile(name)
    if _N_BEST_ENTRY.match(next(iter(file), "")):
        raise FusionError(
            f"{name}, line 1: this is an n-best list (`id ||| text`), and only plain lines can "
            "be read. Give a file with the same number of candidates for each source line."
        )
    return file


def _lines_per_source(file: LineFile, sources: int) -> int:
    # Stray blank lines at the end can make up a multiple by chance.
    several = 0 < sources < file.count - file.blank_at_end and file.count % sources == 0
    return file.count // sources if several else 1


class LineInput:
    lang: str | None = None

    def __init__(
        self,
        source: str,
        candidates: Sequence[str],
        references: Sequence[str],
        limit: int | None = None,
        several_per_line: bool = False,
    ) -> None:
        """With `several_per_line`, a lone candidates file may hold N lines per source line."""
        self._source = LineFile(source)
        self.total_rows = lines = self._source.count
        self.rows = min(lines, limit or lines)
        self._repeats = 1
        files = list(map(_plain_lines, candidates))
        if several_per_line and len(files) == 1:
            self._repeats = _lines_per_source(files[0], lines)
        length = self._source.length_in_words()
        self._candidates = [aligned(file, lines * self._repeats, length) for file in files]
        self._references = [aligned(LineFile(name), lines, length) for name in references]
        if self._repeats > 1:
            log.info(
                f"Reading {candidates[0]} as {self._repeats} consecutive candidates per source."
            )
        self._shards = shard_count(self.rows, len(self._candidates) * self._repeats)

    @property
    def systems(self) -> list[str]:
        """The files' stems, or their whole names where stems would not tell them apart."""
        stems = [file.stem for file in self._candidates]
        return [f.stem if stems.count(f.stem) == 1 else f.name for f in self._candidates]

    def records(self) -> dict[str, Record]:
        def describe(files: Iterable[LineFile]) -> list[Record]:
            return [{"name": file.name, "fingerprint": file.fingerprint} for file in files]

        record = {
            "rows": self.rows,
            "shards": self._shards,
            "source": describe([self._source]),
            "candidates": describe(self._candidates),
            "references": describe(self._references),
        }
        return {"input": record}

    def tables(self) -> Iterator[pa.Table]:
        columns: dict[str, Iterable[Any]] = {"source": self._source}
        if self._candidates:
            # Zipping one iterator with itself takes consecutive lines.
            streams = [iter(file) for file in self._candidates] * self._repeats
            columns["candidates"] = zip(*streams, strict=True)
            columns["systems"] = repeat(self.systems * self._repeats)
            columns["cut_off"] = repeat([False] * len(streams))
        if self._references:
            columns["references"] = zip(*self._references, strict=True)
        return cut_into_shards(columns, self.rows, self._shards)


class RunInput:
    def __init__(self, run: RunFolder, limit: int | None) -> None:
        run.require("pools")
        self._run = run
        self._manifest = run.manifest()
        self.lang: str | None = self._manifest["lang"]
        self.total_rows: int = self._manifest["input"]["rows"]
        self.rows = min(self.total_rows, limit or self.total_rows)
        self._shards: int = self._manifest["input"]["shards"]
        if self.rows < self.total_rows:
            # A pilot keeps the run's shards, so that it is the start of the whole job.
            ends = accumulate(table.num_rows for table in run.read_all("pools", ["id"]))
            self._shards = next(n for n, end in enumerate(ends, start=1) if end >= self.rows)

    def records(self) -> dict[str, Record]:
        records = {"input": {**self._manifest["input"], "rows": self.rows, "shards": self._shards}}
        if "sample" in self._manifest:
            records["sample"] = self._manifest["sample"]
        return records

    def tables(self) -> Iterator[pa.Table]:
        left = self.rows
        for table in islice(self._run.read_all("pools"), self._shards):
            yield table.slice(0, left)
            left -= table.num_rows
