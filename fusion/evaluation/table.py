"""An evaluation as text for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from tabulate import tabulate


def render(evaluation: Mapping[str, Any]) -> str:
    systems = evaluation["systems"]
    metrics = list(next(iter(systems.values())))
    rows = [[name, *map(_cell, scores.values())] for name, scores in systems.items()]
    table = tabulate(rows, ["system", *metrics], disable_numparse=True)
    return "\n".join([table, "", *dict.fromkeys(_notes(systems))])


def _cell(entry: Mapping[str, Any]) -> str:
    score = entry["score"]
    if score is None:
        return "-"
    return f"{score:.{2 if abs(score) >= 10 else 4}f} ({entry['role']})"


def _notes(systems: Mapping[str, Any]) -> Iterator[str]:
    entries = [(name, key, scores[key]) for name, scores in systems.items() for key in scores]
    for _, metric, entry in entries:
        yield f"{metric}: {entry['signature']}"
    for name, metric, entry in entries:
        if entry.get("too_long"):
            yield f"{metric} cut {entry['too_long']:,} row(s) of {name} to fit its model."
    if any(entry["role"] != "held out" for _, _, entry in entries):
        yield "Only a held-out metric is evidence of quality: the search aimed at the others."
