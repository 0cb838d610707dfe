"""What the settings of every command build on."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from cyclopts import Parameter
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
)

_SUBTAG = r"[_-](?:[a-z]{4}|\d{3})|_[a-z]{2}"
# A region may follow a hyphen only where letter case tells it from a language, as in en-pt-BR.
_LANGUAGES = (
    rf"((?i:[a-z]{{2,3}}(?:{_SUBTAG})*))",
    rf"([a-z]{{2,3}}(?:(?i:{_SUBTAG})|-[A-Z]{{2}})*)",
)
_LANGUAGE_PAIR = re.compile("|".join(f"{tag}[-_]{tag}" for tag in _LANGUAGES))


def as_list(value: object) -> object:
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


Names = Annotated[list[str], BeforeValidator(as_list)]
Files = Annotated[Names, Parameter(consume_multiple=True)]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Tokenizer = Literal[
    "13a", "intl", "char", "none", "zh", "ja-mecab", "ko-mecab", "flores101", "flores200"
]

PRECISION_HELP = "Of a neural metric's matrix products; auto is the fastest that the device has."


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


class Scoring(Settings):
    precision: Annotated[Precision, Field(description=PRECISION_HELP)] = "auto"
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
