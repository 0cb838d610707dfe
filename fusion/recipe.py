"""Every setting, defined once for the command line, recipes and Python."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from cyclopts import Parameter
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from fusion.errors import FusionError
from fusion.search.genetic.settings import Evolution

DEFAULT_METRIC = "cometkiwi"

_SUBTAG = r"[_-](?:[a-z]{4}|\d{3})|_[a-z]{2}"
# A region may follow a hyphen only where letter case tells it from a language, as in en-pt-BR.
_LANGUAGES = (
    rf"((?i:[a-z]{{2,3}}(?:{_SUBTAG})*))",
    rf"([a-z]{{2,3}}(?:(?i:{_SUBTAG})|-[A-Z]{{2}})*)",
)
_LANGUAGE_PAIR = re.compile("|".join(f"{tag}[-_]{tag}" for tag in _LANGUAGES))


def _as_list(value: object) -> object:
    """In a recipe, one value may stand for a list of it, and metrics may map to their weights."""
    if isinstance(value, Mapping):
        return [f"{name}={weight}" for name, weight in value.items()]
    return [value] if isinstance(value, str) else value


def _bare(tag: str) -> str:
    """A language's shortest code, which is the one that BLEU and the guards know."""
    code = re.split("[-_]", tag.lower())[0]
    if len(code) == 2:
        return code
    import langcodes

    return langcodes.standardize_tag(code, macro=True).partition("-")[0]


Names = Annotated[list[str], BeforeValidator(_as_list)]
Files = Annotated[Names, Parameter(consume_multiple=True)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Tokenizer = Literal[
    "13a", "intl", "char", "none", "zh", "ja-mecab", "ko-mecab", "flores101", "flores200"
]

PromptName = Literal[
    "few-shot", "chat", "plain", "alma", "tower", "tower-plus", "eurollm", "translategemma"
]

_GENETIC = Parameter(group="Genetic algorithm")
Rate = Annotated[float, Field(ge=0, le=1), _GENETIC]
FilePath = Annotated[
    str | None, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
]

_PRECISION = "Of a neural metric's matrix products; auto is the fastest that the device has."
_CANDIDATES = "A file or n-best list per system, or one file with N lines per source line."


class Settings(BaseModel):
    # Deferred, so that a command builds the validator of its own settings only.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    lang: str | None = Field(default=None, description="The language pair, such as en-de.")
    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", description="Where models run.")

    @field_validator("lang")
    @classmethod
    def _check_pair(cls, lang: str | None) -> str | None:
        if lang is not None and not _LANGUAGE_PAIR.fullmatch(lang):
            raise ValueError("expected a source and a target language, such as en-de or en-pt_BR")
        return lang

    def defaulting_to(self, lang: str | None) -> Self:
        return self.model_copy(update={"lang": self.lang or lang})

    @property
    def tags(self) -> tuple[str, ...]:
        """The source and target languages as they were given, or nothing."""
        pair = _LANGUAGE_PAIR.fullmatch(self.lang or "")
        return tuple(filter(None, pair.groups())) if pair else ()

    @property
    def languages(self) -> tuple[str, str] | None:
        """The source and target languages, without script or region."""
        return (_bare(self.tags[0]), _bare(self.tags[1])) if self.tags else None

    @property
    def target_language(self) -> str:
        return self.languages[1] if self.languages else ""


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


class Scoring(Settings):
    precision: Annotated[Precision, Field(description=_PRECISION)] = "auto"
    batch_tokens: int | None = Field(
        default=None,
        ge=1,
        description="The most tokens in a batch. By default, chosen for the device.",
    )
    tokenize: Tokenizer | None = Field(
        default=None, description="BLEU's tokenizer. By default, sacrebleu's for --lang."
    )


class Seeded(Settings):
    seed: int = Field(
        default=0, ge=0, description="With a row's id, decides that row's random choices."
    )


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


class Sampling(Seeded):
    model: Names = Field(
        default=[], description="A model's Hugging Face id or folder. Repeat it to pool several."
    )
    n: Annotated[int, Parameter(name=["--n", "-n"])] = Field(
        default=5, ge=1, description="How many candidates each model gives for a line."
    )
    strategy: Literal["greedy", "beam", "nucleus", "epsilon"] | None = Field(
        default=None, description="By default, nucleus for an LLM and epsilon for other models."
    )
    temperature: float | None = Field(
        default=None,
        gt=0,
        description="Higher gives more variety. By default, 0.6 for nucleus and 0.5 for epsilon.",
    )
    top_p: float | None = Field(
        default=None, gt=0, le=1, description="The nucleus's share of probability: 0.9 by default."
    )
    epsilon: float | None = Field(
        default=None, ge=0, lt=1, description="Never pick a less probable token: 0.02 by default."
    )
    baselines: Annotated[
        list[Literal["greedy", "beam"]], BeforeValidator(_as_list), Parameter(consume_multiple=True)
    ] = Field(default=[], description="Also keep these outputs of the first model, for evaluation.")
    extra_tokens: int = Field(
        default=0, ge=0, description="Raises each sample's token limit, as for a reasoning model."
    )
    prefix: str | None = Field(
        default=None,
        description="Text to put before an encoder-decoder's source. By default, its own.",
    )
    prompt: PromptName | None = Field(
        default=None, description="An LLM's prompt. By default, what suits the model."
    )
    template: str | None = Field(
        default=None,
        description="Your own wording, with {source}, {source_language} and {target_language}.",
    )
    examples: Files = Field(
        default=[],
        max_length=2,
        description="Pairs for a few-shot prompt: two aligned files, or one with tabs.",
    )
    shots: int = Field(default=8, ge=1, description="How many of the examples to use.")
    backend: Literal["vllm", "transformers"] | None = Field(
        default=None, description="By default, vLLM for an LLM on a GPU, if it is installed."
    )
    tensor_parallel: int = Field(default=1, ge=1, description="How many GPUs each vLLM engine has.")
    engine: Names = Field(
        default=[], description="KEY=VALUE for vLLM's engine, or for each request to an endpoint."
    )
    endpoint: str | None = Field(
        default=None,
        description="An OpenAI-compatible server's base URL. Its key is read from OPENAI_API_KEY.",
    )
    concurrency: int = Field(default=32, ge=1, description="The most requests open at an endpoint.")

    @model_validator(mode="after")
    def _check_engine(self) -> Self:
        if self.endpoint and (
            self.backend or not self.endpoint.startswith(("http://", "https://"))
        ):
            raise ValueError("endpoint takes a URL like http://localhost:8000/v1, and no backend")
        self.engine_options  # noqa: B018
        return self

    @property
    def engine_options(self) -> dict[str, Any]:
        import yaml

        try:
            return {
                key.replace("-", "_"): yaml.safe_load(value)
                for key, value in (option.split("=", 1) for option in self.engine)
            }
        except yaml.YAMLError, ValueError:
            raise ValueError("engine takes KEY=VALUE, such as max_model_len=4096") from None

    def token_limit(self, source: str) -> int:
        """For an LLM. Bytes count, since a translation may take several tokens a character."""
        return 2 * len(source.encode()) + 32 + self.extra_tokens


class Sample(Job, Sampling):
    pass


class Refine(Job, Searching):
    metric: Names = Field(
        default=[DEFAULT_METRIC],
        min_length=1,
        description="METRIC or METRIC=WEIGHT. Repeat it to search under a weighted sum.",
    )


class Measuring(Scoring):
    precision: Annotated[Precision, Field(description=_PRECISION)] = "fp32"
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


def validate[S: Settings](kind: type[S], given: Mapping[str, Any]) -> S:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise FusionError(explain(error, kind)) from None


def explain(error: ValidationError, kind: type[Settings] = Recipe) -> str:
    """The first thing wrong with some settings, in one line."""
    problems = error.errors()
    # A misspelt key is also why a required one is missing.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = [part for part in problem["loc"] if isinstance(part, str) and part.islower()]
    key = ".".join(part for part in path if "[" not in part) or "".join(map(str, problem["loc"]))
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), kind.model_fields, n=1)
        return f"Unknown setting {key}." + (f" Did you mean {close[0]}?" if close else "")
    if problem["type"] == "missing":
        return f"The setting {key} is required."
    return f"Bad {key} {problem['input']!r}: {cause}." if key else f"Bad settings: {cause}."
