"""What a search is: a generator that asks for scores, and knows nothing of who gives them."""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

from fusion.metrics.steps import Sentence
from fusion.text.drafts import Origin
from fusion.text.edits import Edit

type Search[T] = Generator[list[str], list[float], T]
"""Yields hypotheses, is sent their scores, and returns its outcome."""

type Job[T] = Generator[tuple[Sentence, list[str]], list[float], T]
"""A row's work. It also says which sentence its hypotheses are for."""

UNSCORED = -math.inf
"""What a search is sent for a hypothesis that has no score to compare."""


class Choice(NamedTuple):
    text: str
    score: float
    origins: list[Origin]
    edits: Sequence[Edit] = ()
    """Those that the default fusion made to its base."""


def within_budget[T](search: Search[T], sentence: Sentence, budget: float) -> Job[T]:
    """Runs a search until the sentence has had `budget` calls, and tells it UNSCORED from then on.

    The search never learns its budget, so a larger one only ever adds calls at the end.
    """
    scores = sentence.scores
    try:
        asked = next(search)
        while True:
            unseen = [text for text in dict.fromkeys(asked) if text not in scores]
            if len(scores) + len(unseen) > budget:
                unseen = unseen[: max(0, int(budget) - len(scores))]
            if unseen:
                yield sentence, unseen
            asked = search.send(
                [UNSCORED if t in sentence.too_long else scores.get(t, UNSCORED) for t in asked]
            )
    except StopIteration as stop:
        outcome: T = stop.value
        return outcome
