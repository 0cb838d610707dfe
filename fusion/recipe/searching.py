"""The settings of a search."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal, Self

from cyclopts import Parameter
from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from fusion.recipe.base import Scoring, Seeded
from fusion.search.genetic.settings import Evolution

_GENETIC = Parameter(group="Genetic algorithm")
Rate = Annotated[float, Field(ge=0, le=1), _GENETIC]
FilePath = Annotated[
    str | None, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
]


class Evolving(Seeded):
    operators: Annotated[Literal["aligned", "published"], _GENETIC] = Field(
        default=Evolution.operators,
        description="Cross and mutate where the candidates align, or at random as in the paper.",
    )
    population: Annotated[int, _GENETIC] = Field(
        default=Evolution.population, ge=1, description="Individuals in a generation."
    )
    generations: Annotated[int, _GENETIC] = Field(
        default=Evolution.generations, ge=1, description="The most generations."
    )
    tournament: Annotated[int, _GENETIC] = Field(
        default=Evolution.tournament, ge=1, description="A parent is the fittest of this many."
    )
    elite: Annotated[int, _GENETIC] = Field(
        default=Evolution.elite, ge=0, description="So many of the fittest pass on unchanged."
    )
    patience: Annotated[int, _GENETIC] = Field(
        default=Evolution.patience,
        ge=0,
        description="Stop after so many generations with no gain. 0 never stops early.",
    )
    crossover_rate: Rate = Field(
        default=Evolution.crossover_rate, description="The chance that two parents swap tails."
    )
    mutation_rate: Rate = Field(
        default=Evolution.mutation_rate, description="How often words are replaced."
    )
    insertion_rate: Rate = Field(
        default=Evolution.insertion_rate, description="How often a random word is inserted."
    )
    deletion_rate: Rate = Field(
        default=Evolution.deletion_rate, description="How often words are deleted."
    )
    screen: Rate = Field(
        default=Evolution.screen,
        description="Spare the other metrics a child that they would have to favour by this much "
        "to make up its loss on BLEU and chrF. 0 spares none.",
    )
    from_fusion: Annotated[bool, _GENETIC, Parameter(negative="--no-from-fusion")] = Field(
        default=Evolution.from_fusion, description="Add fusion's result to the first generation."
    )
    word_list: Annotated[FilePath, _GENETIC] = Field(
        default=None, description="A file with a word or phrase a line, for mutations."
    )
    dictionary: Annotated[FilePath, _GENETIC] = Field(
        default=None, description="A file with a source word and a translation a line, likewise."
    )
    history: Annotated[bool, _GENETIC] = Field(
        default=False, description="Keep each generation's calls and best score in the results."
    )

    @model_validator(mode="after")
    def _check_elite(self) -> Self:
        if self.elite >= self.population:
            raise ValueError(
                f"elite ({self.elite}) must be less than population, to leave room for children"
            )
        return self

    @property
    def evolution(self) -> Evolution:
        return Evolution(**{one.name: getattr(self, one.name) for one in fields(Evolution)})


class Searching(Evolving, Scoring):
    method: Literal["rerank", "mbr", "fusion", "genetic"] = Field(
        default="fusion",
        description="Pick the best candidate, pick it with the pool as references, recombine the "
        "candidates' spans, or evolve them.",
    )
    budget: int | None = Field(
        default=None,
        ge=1,
        description="The most calls to the metric that a sentence may use, its candidates' "
        "included. By default, fusion stops when another call is unlikely to gain much.",
    )
    beam: int | None = Field(
        default=None, ge=1, description="Fuse by the QE-fusion paper's beam search, which used 5."
    )
    guards: Annotated[bool, Parameter(negative="--no-guards")] = Field(
        default=True, description="Set aside unsound candidates, and veto harmful edits."
    )
    against_pool: bool = Field(
        default=False,
        description="Give the pool as references even to metrics that can do without, as mbr does.",
    )
    exclude_self: bool = Field(
        default=False, description="For mbr: leave a candidate out of its own references."
    )
    aggregate: bool = Field(
        default=False,
        description="Compare with the pool's average instead of each member: faster, and inexact.",
    )

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if self.exclude_self and self.method not in ("rerank", "mbr"):
            raise ValueError(
                "exclude_self needs method mbr, or any edit would beat the candidate it came from"
            )
        if self.exclude_self and self.aggregate:
            raise ValueError("give exclude_self or aggregate, not both")
        return self
