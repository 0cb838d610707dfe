"""Reranking: the best candidate as it stands. Every other method starts from it."""

from collections.abc import Mapping
from typing import NamedTuple

from fusion.search.scheduler import Search
from fusion.text.edits import Origin


class Choice(NamedTuple):
    text: str
    score: float
    origins: list[Origin]


def rerank(pool: Mapping[int, str]) -> Search[tuple[int, Choice]]:
    """The position of the best candidate, and that candidate. The first wins a tie."""
    scores = dict(zip(pool, (yield list(pool.values())), strict=True))
    best = max(scores, key=scores.__getitem__)
    text = pool[best]
    return best, Choice(text, scores[best], [Origin(text, best)] if text else [])
