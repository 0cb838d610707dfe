"""Edits that the other candidates offer to a base, placed by position."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from fusion.text.words import Words


class Edit(NamedTuple):
    """Put `text`, from candidate `donor`, in place of `start:end` of the base's body."""

    start: int
    end: int
    text: str
    donor: int


class Origin(NamedTuple):
    """A span of a translation, and the position in the pool of the candidate that gave it."""

    text: str
    candidate: int


def differences(base: Words, other: Words, donor: int) -> Iterator[Edit]:
    """The edits that turn the words of `base` into those of `other`."""
    matcher = SequenceMatcher(None, base.words, other.words)
    for kind, first, last, other_first, other_last in matcher.get_opcodes():
        if kind == "equal":
            continue
        text = other.spaced(other_first, other_last)
        if kind == "replace":
            text = base.space_before(first) + text.lstrip()
        yield Edit(base.offsets[first], base.offsets[last], text, donor)


def span_groups(base: Words, donors: Mapping[int, str]) -> list[list[Edit]]:
    """The distinct alternatives to each span of the base, left to right."""
    groups: dict[tuple[int, int], dict[str, Edit]] = {}
    for donor, text in donors.items():
        for edit in differences(base, Words(text), donor):
            groups.setdefault((edit.start, edit.end), {}).setdefault(edit.text, edit)
    return [list(groups[span].values()) for span in sorted(groups)]


def origins(base: Words, candidate: int, edits: Sequence[Edit]) -> list[Origin]:
    """The base after `edits`, which are in order and disjoint, as spans that join to its text."""
    spans = []
    position = 0
    for edit in edits:
        spans += [
            Origin(base.body[position : edit.start], candidate),
            Origin(edit.text, edit.donor),
        ]
        position = edit.end
    spans = _merged([*spans, Origin(base.body[position:], candidate)])
    if spans:
        spans[0] = Origin(spans[0].text.lstrip(), spans[0].candidate)
    return _merged([Origin(base.lead, candidate), *spans, Origin(base.trail, candidate)])


def _merged(spans: Iterable[Origin]) -> list[Origin]:
    runs = groupby((span for span in spans if span.text), key=lambda span: span.candidate)
    return [Origin("".join(span.text for span in run), candidate) for candidate, run in runs]
