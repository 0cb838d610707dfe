"""n-best lists, as Marian, Moses and CTranslate2 write them: `id ||| text ||| ...`."""

import re
from collections.abc import Iterator

from fusion.errors import FusionError
from fusion.formats.lines import LineFile

_ENTRY = re.compile(
    r"(\d{1,18}) \|\|\|(?: |$)(.*?)(?:(?: |(?<= ))\|\|\|(?: |$)|$)", re.DOTALL | re.ASCII
)


def is_n_best(file: LineFile) -> bool:
    return bool(_ENTRY.match(next(iter(file), "")))


def entries(file: LineFile, count: int, unit: str) -> Iterator[list[str]]:
    """The texts with each id from 0 up to `count`. `unit` says what is being counted."""
    due, texts = 0, list[str]()
    for number, line in enumerate(file, start=1):
        if not line.strip():
            continue
        if not (entry := _ENTRY.match(line)):
            raise FusionError(f"{file.name}, line {number}: expected `id ||| text`.")
        if (id_ := int(entry[1])) >= count:
            raise FusionError(
                f"{file.name}, line {number}: the id is {id_}, but ids count from 0 and there are "
                f"{count:,} {unit}."
            )
        if id_ < due:
            raise FusionError(
                f"{file.name}, line {number}: the id {id_} follows {due}. If these are several "
                "lists, give each as a file; if one, order it with `sort -s -n -k1,1`."
            )
        while due < id_:
            yield texts
            due, texts = due + 1, []
        # Moses puts a space after the last word as well as before the bars.
        texts.append(entry[2].strip(" "))
    for _ in range(due, count):
        yield texts
        texts = []
