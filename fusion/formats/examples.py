"""Translation pairs for a few-shot prompt."""

from collections.abc import Iterable, Sequence
from itertools import islice

from fusion.errors import FusionError
from fusion.formats.lines import LineFile, aligned


def read_examples(names: Sequence[str], count: int) -> list[tuple[str, str]]:
    """The first pairs of two aligned files, or of one with a tab between source and target."""
    if not names:
        return []
    first = LineFile(names[0])
    rows: Iterable[Sequence[str]] = (line.split("\t") for line in first)
    if names[1:]:
        rows = zip(
            first, aligned(LineFile(names[1]), first.count, first.length_in_words()), strict=True
        )
    filled = ((number, row) for number, row in enumerate(rows, start=1) if "".join(row).strip())
    examples = []
    for number, row in islice(filled, count):
        if len(row) != 2 or not all(map(str.strip, row)):
            raise FusionError(
                f"{first.name}, line {number}: expected a source and its translation."
            )
        examples.append((row[0].strip(), row[1].strip()))
    if not examples:
        raise FusionError(f"{first.name} has no examples.")
    return examples
