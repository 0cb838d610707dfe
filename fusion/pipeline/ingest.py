"""A job's input, checked and cut into shards: aligned line files, or another run's pools."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, tee
from typing import Any, Protocol

import pyarrow as pa

from fusion.errors import FusionError
from fusion.formats.lines import LineFile, aligned
from fusion.formats.nbest import is_n_best
from fusion.pipeline.candidates import System, by_document, by_line
from fusion.pipeline.run_folder import Part, Record, RunFolder
from fusion.pipeline.shards import cut_into_shards, shard_count
from fusion.recipe import Job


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


class LineInput:
    lang: str | None = None

    def __init__(
        self,
        source: LineFile,
        systems: Sequence[System],
        references: Sequence[str],
        limit: int | None = None,
        documents: LineFile | None = None,
    ) -> None:
        self._source, self._systems, self._documents = source, systems, documents
        self.total_rows = lines = source.count
        self.rows = min(lines, limit or lines)
        length = source.length_in_words()
        self._references = [aligned(LineFile(name), lines, length) for name in references]
        self._shards = shard_count(self.rows, sum(system.size for system in systems))

    @classmethod
    def of_translations(
        cls, source: str, translations: Sequence[str], references: Sequence[str]
    ) -> LineInput:
        """Files with exactly one translation of each line."""
        lines = LineFile(source)
        files = list(map(LineFile, translations))
        for file in filter(is_n_best, files):
            raise FusionError(
                f"{file.name}, line 1: this is an n-best list (`id ||| text`). Give a file with "
                "one translation of each line."
            )
        return cls(lines, [by_line(file, lines, may_repeat=False) for file in files], references)

    @classmethod
    def of_candidates(cls, source: str, settings: Job) -> LineInput:
        lines, documents = LineFile(source), None
        systems = [
            by_line(LineFile(name), lines, len(settings.candidates) == 1)
            for name in settings.candidates
        ]
        if settings.documents:
            documents = aligned(LineFile(settings.documents), lines.count, lines.length_in_words())
            systems += (
                by_document(LineFile(name), lines, documents)
                for name in settings.document_candidates
            )
        return cls(lines, systems, settings.references, settings.limit, documents)

    @property
    def systems(self) -> list[str]:
        """The files' stems, or their whole names where stems would not tell them apart."""
        files = [system.file for system in self._systems]
        stems = [file.stem for file in files]
        return [file.stem if stems.count(file.stem) == 1 else file.name for file in files]

    def records(self) -> dict[str, Record]:
        def describe(files: Iterable[LineFile]) -> list[Record]:
            return [{"name": file.name, "fingerprint": file.fingerprint} for file in files]

        record = {
            "rows": self.rows,
            "shards": self._shards,
            "source": describe([self._source]),
            "candidates": describe(system.file for system in self._systems),
            "references": describe(self._references),
        }
        if self._documents:
            record["documents"] = describe([self._documents])
            record["documents_left_out"] = sum(system.left_out for system in self._systems)
        return {"input": record}

    def tables(self) -> Iterator[pa.Table]:
        columns: dict[str, Iterable[Any]] = {"source": self._source}
        if self._systems:
            names = self.systems
            rows = tee(zip(*(system.rows() for system in self._systems), strict=True), 3)
            columns["candidates"] = (list(chain(*row)) for row in rows[0])
            columns["systems"] = (
                [name for name, own in zip(names, row, strict=True) for _ in own] for row in rows[1]
            )
            columns["cut_off"] = ([False] * sum(map(len, row)) for row in rows[2])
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
