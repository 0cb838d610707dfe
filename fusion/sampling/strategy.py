"""What a back end is asked for, and what it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fusion.errors import FusionError
from fusion.recipe import Sampling


@dataclass(frozen=True)
class Strategy:
    name: Literal["greedy", "beam", "nucleus", "epsilon"]
    n: int
    """How many candidates, which is also the width of a beam."""
    temperature: float = 1.0
    top_p: float = 1.0
    epsilon: float = 0.0

    @classmethod
    def of(cls, settings: Sampling, is_llm: bool) -> Strategy:
        """The defaults are the QE-fusion paper's."""
        given = {"nucleus": settings.top_p, "epsilon": settings.epsilon}
        implied = [name for name, value in given.items() if value is not None]
        name = settings.strategy or (*implied, "nucleus" if is_llm else "epsilon")[0]
        if set(implied) - {name}:
            raise FusionError(
                "top_p is for nucleus sampling alone, and epsilon for epsilon sampling."
            )
        if name == "nucleus":
            return cls("nucleus", settings.n, settings.temperature or 0.6, settings.top_p or 0.9)
        if name == "epsilon":
            epsilon = 0.02 if settings.epsilon is None else settings.epsilon
            return cls("epsilon", settings.n, settings.temperature or 0.5, epsilon=epsilon)
        return GREEDY if name == "greedy" else cls("beam", settings.n)


GREEDY = Strategy("greedy", 1)
BASELINES = {"greedy": GREEDY, "beam": Strategy("beam", 5)}


class Request(NamedTuple):
    """One paragraph to translate."""

    text: str
    run_seed: int
    row: int
    paragraph: int

    def stream(self, sample: int) -> np.random.Generator:
        """Neither the batch nor the number of samples changes what a sample draws."""
        return np.random.default_rng([self.run_seed, self.row, sample, self.paragraph])

    def seed(self, sample: int = 0) -> int:
        """An engine adds 1 for each further sample, so neighbouring rows must be far apart."""
        return int(self.stream(sample).integers(2**62))


class Candidate(NamedTuple):
    text: str
    cut_off: bool
    """It reached the token limit, or the model was not shown all of the source."""


UNREAD = [Candidate("", True)]
"""What stands for the candidates of a prompt that the model cannot take."""


class Backend(Protocol):
    signature: str

    def generate(
        self, requests: Sequence[Request], strategy: Strategy, done: Callable[[Request], object]
    ) -> list[list[Candidate]]: ...

    def close(self) -> None:
        """Frees the model's memory."""
