"""The settings of sampling."""

from typing import Annotated, Any, Literal, Self

from cyclopts import Parameter
from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from fusion.recipe.base import Files, Names, Seeded, as_list

PromptName = Literal[
    "few-shot", "chat", "plain", "alma", "tower", "tower-plus", "eurollm", "translategemma"
]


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
        list[Literal["greedy", "beam"]], BeforeValidator(as_list), Parameter(consume_multiple=True)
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
