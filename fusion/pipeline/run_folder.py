"""The run folder: what a job was asked to do, and the shards that it has finished."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from fusion.errors import FusionError
from fusion.formats import storage
from fusion.formats.lines import encode_lines
from fusion.pipeline import shards

FORMAT_VERSION = 1

Part = str
"""A folder of shards: sources, pools, results, or partial/N for the pools of the first N models."""
Record = dict[str, Any]

_SUMMARIES = {"translations.txt", "metrics.json"}
_OUR_ENTRIES = {"sources", "partial", "pools", "results", *_SUMMARIES}

_DECIDED_BY: dict[str, tuple[Part, ...]] = {
    "input": ("sources", "pools", "results"),
    "sample": ("partial/1", "pools", "results"),
    "refine": ("results",),
}
"""The shards whose content follows from each section of run.json."""


class RunFolder:
    def __init__(self, name: str) -> None:
        self.name = name
        # Workers have working directories of their own.
        self.url = storage.locate(name)[1] if storage.is_local(name) else name.rstrip("/")

    def has(self, entry: str) -> bool:
        return storage.exists(f"{self.url}/{entry}")

    def read_json(self, entry: str) -> Record:
        """The entry's content, or nothing if there is no such entry."""
        if not self.has(entry):
            return {}
        try:
            content: Record = json.loads(storage.read(f"{self.url}/{entry}"))
        except ValueError as error:
            raise FusionError(f"{self.name}/{entry} is not valid JSON: {error}.") from error
        return content

    def write_json(self, entry: str, content: Record) -> None:
        text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        storage.commit(f"{self.url}/{entry}", [text.encode()])

    def manifest(self) -> Record:
        manifest = self.read_json("run.json")
        if manifest and manifest.get("format") != FORMAT_VERSION:
            raise FusionError(
                f"{self.name}/run.json has format {manifest.get('format')}, and this version of "
                f"fusion reads format {FORMAT_VERSION}."
            )
        return manifest

    def revisions(self) -> dict[str, str]:
        """The revision of each model in use, which a resumed job keeps even if the Hub moves on."""
        manifest = self.manifest()
        pins = {
            term["metric"]: term["revision"]
            for term in manifest.get("refine", {}).get("objective", [])
        }
        if first := manifest.get("sample"):
            for sample in first, *(first.get("more_models") or {}).values():
                pins[sample["model"]] = sample["revision"]
        return pins

    def claim(self, records: Mapping[str, Record], lang: str | None) -> None:
        """Records the input and each stage's settings, refusing any that finished shards belie."""
        manifest = self.manifest()
        if not manifest and (taken := storage.names_in(self.url) & _OUR_ENTRIES):
            raise FusionError(
                f"{self.name} is not a run folder, but holds {min(taken)}. Choose another --out."
            )
        for section, record in records.items():
            changes = list(_differences(manifest.get(section, record), record))
            if changes and any(self.finished(part) for part in _DECIDED_BY[section]):
                subject = "input" if section == "input" else f"{section} settings"
                raise FusionError(
                    f"{self.name} was started with other {subject}: {'; '.join(changes)}. "
                    "Go back to those to resume it, or choose another --out."
                )
            if changes and section == "input":
                manifest = {}  # nothing was made from the old input, so none of its settings hold
        updated = {
            "format": FORMAT_VERSION,
            **manifest,
            "lang": lang or manifest.get("lang"),
            **records,
        }
        if updated != manifest:
            self.write_json("run.json", updated)

    def finished(self, part: Part) -> set[int]:
        names = storage.names_in(f"{self.url}/{part}")
        stems = (name.removesuffix(".parquet") for name in names if name.endswith(".parquet"))
        return {int(stem) for stem in stems if stem.isdecimal()}

    def unfinished(self, part: Part) -> list[int]:
        return sorted(set(range(self.manifest()["input"]["shards"])) - self.finished(part))

    def require(self, part: Part) -> None:
        if missing := self.unfinished(part):
            raise FusionError(
                f"{self.name} lacks {len(missing):,} shard(s) of its {part}. "
                f"Finish it first, with `fusion {'refine' if part == 'results' else 'sample'}` "
                "or the command that started it."
            )

    def has_shard(self, part: Part, shard: int) -> bool:
        return self.has(_shard_entry(part, shard))

    def read_shard(self, part: Part, shard: int, columns: Sequence[str] | None = None) -> pa.Table:
        entry = _shard_entry(part, shard)
        try:
            return shards.from_parquet(storage.read(f"{self.url}/{entry}"), columns)
        except (pa.ArrowException, OSError) as error:
            raise FusionError(
                f"{self.name}/{entry} is damaged. Delete it and rerun the command that made it."
            ) from error

    def read_all(self, part: Part, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        for shard in range(self.manifest()["input"]["shards"]):
            yield self.read_shard(part, shard, columns)

    def commit_shard(self, part: Part, shard: int, table: pa.Table) -> None:
        storage.commit(f"{self.url}/{_shard_entry(part, shard)}", [shards.to_parquet(table)])

    def translation_lines(self) -> Iterator[bytes]:
        for table in self.read_all("results", ["translation"]):
            yield encode_lines(table["translation"].to_pylist())

    def discard_summaries(self) -> None:
        """Removes what was derived from all the results, before some are made again."""
        for entry in storage.names_in(self.url) & _SUMMARIES:
            storage.remove(f"{self.url}/{entry}")

    def write_translations(self) -> None:
        if not self.has("translations.txt"):
            storage.commit(f"{self.url}/translations.txt", self.translation_lines())


def _shard_entry(part: Part, shard: int) -> str:
    return f"{part}/{shard:06d}.parquet"


def _differences(old: Record, new: Record) -> Iterator[str]:
    for key in dict.fromkeys([*old, *new]):
        before, now = old.get(key), new.get(key)
        if key in ("source", "candidates", "references", "documents"):
            yield from _file_differences(key, before or [], now or [])
        elif isinstance(before, dict) and isinstance(now, dict):
            yield from _differences(before, now)
        elif before != now and key != "shards":
            yield f"{key} was {_show(before)} and is now {_show(now)}"


def _file_differences(role: str, before: list[Record], now: list[Record]) -> Iterator[str]:
    """A file may be moved or renamed; only its text counts."""
    if len(before) != len(now):
        yield f"there were {len(before)} file(s) of {role} and now there are {len(now)}"
        return
    for old, new in zip(before, now, strict=True):
        if old["fingerprint"] != new["fingerprint"]:
            yield f"{new['name']} is not the text that {old['name']} had then"


def _show(value: object) -> str:
    if isinstance(value, list):
        return " + ".join(
            f"{term['metric']}{'@' + term['revision'][:8] if term['revision'] else ''}"
            f"={term['weight']:g}"
            for term in value
        )
    return json.dumps(value, ensure_ascii=False)
