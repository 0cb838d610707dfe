"""Checks a translation model and finds its prompt, without loading it."""

from collections.abc import Mapping
from dataclasses import dataclass

from fusion.errors import FusionError
from fusion.models import Model

# These choose their target language by a token, and without it would write in any language.
_NEED_LANGUAGE_TOKENS = ("m2m_100", "mbart", "nllb-moe", "seamless_m4t", "seamless_m4t_v2")


@dataclass(frozen=True)
class Translator:
    model: Model
    prefix: str

    @classmethod
    def find(
        cls,
        name: str,
        languages: tuple[str, str] | None,
        prefix: str | None,
        revisions: Mapping[str, str],
    ) -> Translator:
        model = Model.find(name, "config.json", revision=revisions.get(name))
        config = model.read_json("config.json")
        family = config.get("model_type")
        if not config.get("is_encoder_decoder") or family in _NEED_LANGUAGE_TOKENS:
            raise FusionError(
                f"Cannot sample from {name}, a {family} model. Sampling supports encoder-decoders "
                "that need no language tokens, such as T5 and Marian. Sample elsewhere, and give "
                "the files to `fusion refine --candidates`."
            )
        if prefix is not None:
            return cls(model, prefix)
        prompts = {
            tuple(task.removeprefix("translation_").split("_to_")): settings.get("prefix", "")
            for task, settings in (config.get("task_specific_params") or {}).items()
            if task.startswith("translation_")
        }
        if languages in prompts:
            return cls(model, prompts[languages])
        if prompts or family != "marian":
            pairs = ", ".join("-".join(pair) for pair in prompts)
            raise FusionError(
                f"{name} must be told what to translate into. "
                + (f"Set --lang to one of {pairs}, or give" if pairs else "Give")
                + " the text that it expects before each source as --prefix."
            )
        return cls(model, "")
