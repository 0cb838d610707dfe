"""One system's candidates, as a list for each source line, whatever form its file has."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, groupby, islice
from typing import NamedTuple

from fusion.formats import nbest
from fusion.formats.lines import LineFile, aligned
from fusion.text.words import sentences

log = logging.getLogger(__name__)


class System(NamedTuple):
    file: LineFile
    size: int
    """About how many candidates it has for a line."""
    rows: Callable[[], Iterable[Sequence[str]]]
    left_out: int = 0
    """How many of its translations of whole documents could not be split."""


def by_line(file: LineFile, source: LineFile, may_repeat: bool) -> System:
    """With `may_repeat`, a plain file may hold N consecutive lines per source line."""
    lines = source.count
    if nbest.is_n_best(file):
        return _n_best(file, lines, f"lines in {source.name}")
    # Stray blank lines at the end can make up a multiple by chance.
    repeats = may_repeat and 0 < lines < file.count - file.blank_at_end and file.count % lines == 0
    size = file.count // lines if repeats else 1
    aligned(file, lines * size, source.length_in_words())
    if repeats:
        log.info(f"Reading {file.name} as {size} consecutive candidates per source.")
    return System(file, size, lambda: batched(file, size, strict=True))


def by_document(file: LineFile, source: LineFile, documents: LineFile) -> System:
    """Splits translations of whole documents. A run of equal lines in `documents` is one."""
    count = sum(1 for _ in groupby(documents, str.strip))
    if nbest.is_n_best(file):
        whole = _n_best(file, count, f"documents in {documents.name}")
    else:
        aligned(file, count, f"{documents.name} has {count:,} documents")
        whole = System(file, 1, lambda: zip(file))

    def split() -> Iterator[tuple[list[str], list[list[str]], int]]:
        """Each document's lines, the translations that fit them, and how many do not."""
        lines = iter(source)
        for (_, run), texts in zip(groupby(documents, str.strip), whole.rows(), strict=True):
            own = list(islice(lines, sum(1 for _ in run)))
            wanted = sum(bool(line.strip()) for line in own)
            fitting = [found for found in map(sentences, texts) if len(found) == wanted]
            yield own, fitting, len(texts) - len(fitting)

    def rows() -> Iterator[list[str]]:
        for lines, fitting, _ in split():
            streams = list(map(iter, fitting))
            yield from (list(map(next, streams)) if line.strip() else [] for line in lines)

    if left_out := sum(count for _, _, count in split()):
        log.warning(
            f"Left out {left_out:,} of the {file.count:,} document translations in {file.name}, "
            "which do not have one sentence for each source line."
        )
    return System(file, whole.size, rows, left_out)


def _n_best(file: LineFile, count: int, unit: str) -> System:
    if missing := sum(not texts for texts in nbest.entries(file, count, unit)):
        log.warning(f"{file.name} has no entry for {missing:,} of the {count:,} {unit}.")
    return System(file, -(-file.count // count), lambda: nbest.entries(file, count, unit))
