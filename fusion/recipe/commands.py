"""The settings of each command, and of a recipe."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from fusion.recipe.base import PRECISION_HELP, Files, Names, Precision, Scoring, Settings
from fusion.recipe.sampling import Sampling
from fusion.recipe.searching import Searching

DEFAULT_METRIC = "cometkiwi"
_CANDIDATES = "A file or n-best list per system, or one file with N lines per source line."


class Execution(Settings):
    ray: bool = Field(
        default=False, description="Run on Ray: the cluster that is up, or a local one."
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        description="How many Ray actors to run. By default, enough to keep the cluster busy.",
    )

    @model_validator(mode="after")
    def _check_workers(self) -> Self:
        if self.workers and not self.ray:
            raise ValueError("workers are Ray actors, so they need --ray")
        return self


class Referenced(Execution):
    references: Files = Field(default=[], description="Reference translations, a file per set.")


class Job(Referenced):
    out: str | None = Field(default=None, description="The run folder: a path or an s3:// prefix.")
    limit: int | None = Field(
        default=None,
        ge=1,
        description="Run a pilot on this many rows, and project the whole job's hours.",
    )
    candidates: Files = Field(default=[], description=_CANDIDATES)
    document_candidates: Files = Field(
        default=[], description="Files or n-best lists with a whole document on each line."
    )
    documents: str | None = Field(
        default=None, description="For those, a file that names each source line's document."
    )

    @model_validator(mode="after")
    def _check_documents(self) -> Self:
        if bool(self.documents) != bool(self.document_candidates):
            raise ValueError("documents and document_candidates go together")
        return self


class Sample(Job, Sampling):
    pass


class Refine(Job, Searching):
    metric: Names = Field(
        default=[DEFAULT_METRIC],
        min_length=1,
        description="METRIC or METRIC=WEIGHT. Repeat it to search under a weighted sum.",
    )


class Measuring(Scoring):
    precision: Annotated[Precision, Field(description=PRECISION_HELP)] = "fp32"
    metric: Names = Field(default=[], description="A metric to report. Repeat it for more.")


class Score(Referenced, Measuring):
    translations: str = Field(description="The file to score.")


class Evaluate(Referenced, Measuring):
    translations: Files = Field(default=[], description="The files to evaluate, one per system.")


class Doctor(Settings):
    metric: Names = Field(
        default=[],
        description="A metric to check. By default, five models with published scores, which "
        "downloads up to 25 GB.",
    )
    out: str = Field(default=".", description="A folder or s3:// prefix to try writing to.")


class Recipe(Refine, Sample):
    source: str
    ray: bool = True
    evaluate: Measuring | Literal[False] = Measuring.model_construct()

    @field_validator("evaluate", mode="before")
    @classmethod
    def _read_switch(cls, value: object) -> object:
        return {"true": {}, "false": False}.get(str(value).lower(), value)

    @property
    def evaluation(self) -> Evaluate | None:
        """The settings of the last stage, which runs where the others do."""
        if not self.evaluate:
            return None
        shared = self.model_dump(
            include={"lang", "device", "batch_tokens", "tokenize", "ray", "workers"}
        )
        return Evaluate(**{**shared, **self.evaluate.model_dump(exclude_unset=True)})
