"""What goes into a search and what comes out, a row at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fusion.text.drafts import Origin


class Pool(NamedTuple):
    id: int
    source: str
    candidates: Sequence[str]
    cut_off: Sequence[bool]


class Generation(NamedTuple):
    calls: int
    score: float


@dataclass(slots=True)
class Result:
    """One row of results/. The scores are None where nothing could be scored."""

    id: int
    source: str
    translation: str = ""
    score: float | None = None
    base: str = ""
    base_score: float | None = None
    origins: list[Origin] = field(default_factory=list)
    calls: int = 0
    flags: list[str] = field(default_factory=list)
    history: list[Generation] = field(default_factory=list)
