"""The algorithm's settings and their defaults. `fusion.recipe.searching` describes each."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Evolution:
    operators: Literal["aligned", "published"] = "aligned"
    population: int = 64
    generations: int = 100
    tournament: int = 2
    elite: int = 8
    patience: int = 16
    crossover_rate: float = 0.7
    mutation_rate: float = 0.8
    insertion_rate: float = 0.03
    deletion_rate: float = 0.03
    screen: float = 0.03
    from_fusion: bool = True
