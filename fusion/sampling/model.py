"""A translation model that is known to exist, and how to tell it the languages."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fusion.errors import FusionError
from fusion.models import Model, hub_errors
from fusion.recipe import Sampling
from fusion.sampling.languages import closest_code
from fusion.sampling.prompts import Prompt

# How NLLB and M2M-100 spell a language's token, and how MADLAD and multilingual Marian do.
_DECODER_TOKEN = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})|__([a-z]{2,3})__")
_PREFIX_TOKEN = re.compile(r"<2([a-z]{2,3}(?:_\w+)?)>|>>([a-z]{2,3}(?:_\w+)?)<<")
_UNSUPPORTED = ("mbart", "seamless_m4t", "seamless_m4t_v2")


@dataclass(frozen=True)
class Translator:
    model: Model
    prefix: str = ""
    """What an encoder-decoder reads before each source."""
    source_code: str | None = None
    target_token: str | None = None
    """For NLLB and M2M-100: the tokenizer's source language, and the decoder's first token."""
    prompt: Prompt | None = None
    """For an LLM."""

    @classmethod
    def find(
        cls,
        name: str,
        settings: Sampling,
        examples: Sequence[tuple[str, str]],
        revisions: Mapping[str, str],
    ) -> Translator:
        if settings.endpoint:
            return cls(Model(name, ""), prompt=Prompt.choose(settings, examples, name, True))
        model = Model.find(name, "config.json", revision=revisions.get(name))
        config = model.read_json("config.json")
        family = config.get("model_type")
        if family in _UNSUPPORTED:
            raise FusionError(
                f"Cannot sample from {name}, a {family} model. Sample elsewhere, and give the "
                "files to --candidates."
            )
        if not config.get("is_encoder_decoder"):
            can_chat = bool(cls(model).tokenizer().chat_template)
            return cls(model, prompt=Prompt.choose(settings, examples, model.label, can_chat))
        if settings.backend == "vllm":
            raise FusionError(f"vLLM cannot run {name}, an encoder-decoder. Leave backend unset.")
        if family in ("m2m_100", "nllb-moe"):
            if not settings.tags:
                raise FusionError(f"{name} must be told the languages. Set --lang.")
            tokens = cls(model)._language_tokens(_DECODER_TOKEN)
            source, target = (closest_code(tag, tokens, name) for tag in settings.tags)
            return cls(model, settings.prefix or "", source, tokens[target])
        if settings.prefix is not None:
            return cls(model, settings.prefix)
        return cls(model, cls(model)._own_prefix(config, settings))

    @property
    def location(self) -> tuple[str, str | None]:
        """Its name and revision, as transformers and vLLM take them."""
        model = self.model
        return (str(model.folder), None) if model.folder else (model.label, model.revision)

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        name, revision = self.location
        language = {"src_lang": self.source_code} if self.source_code else {}
        with hub_errors(name, "the tokenizer"):
            try:
                return AutoTokenizer.from_pretrained(name, revision=revision, **language)
            except (ValueError, TypeError) as error:
                cause = " ".join(str(error).split())
                raise FusionError(f"Cannot load the tokenizer of {name}: {cause}") from error

    def _language_tokens(self, pattern: re.Pattern[str]) -> dict[str, str]:
        tokenizer = self.tokenizer()
        # M2M-100's are not in its vocabulary.
        tokens = getattr(tokenizer, "lang_token_to_id", None) or tokenizer.get_vocab()
        matches = map(pattern.fullmatch, tokens)
        return {match[1] or match[2]: match[0] for match in matches if match}

    def _own_prefix(self, config: Mapping[str, Any], settings: Sampling) -> str:
        prompts: dict[Any, str] = {
            tuple(task.removeprefix("translation_").split("_to_")): options.get("prefix", "")
            for task, options in (config.get("task_specific_params") or {}).items()
            if task.startswith("translation_")
        }
        if settings.languages in prompts:
            return prompts[settings.languages]
        tokens = {} if prompts else self._language_tokens(_PREFIX_TOKEN)
        if tokens and settings.tags:
            return tokens[closest_code(settings.tags[1], tokens, self.model.label)] + " "
        if prompts or tokens or config.get("model_type") != "marian":
            pairs = ", ".join("-".join(pair) for pair in prompts)
            how = (
                f"Set --lang to one of {pairs}, or give"
                if pairs
                else "Set --lang, or give"
                if tokens
                else "Give"
            )
            raise FusionError(
                f"{self.model.label} must be told what to translate into. {how} the text that it "
                "expects before each source as --prefix."
            )
        return ""
