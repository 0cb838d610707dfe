"""What an LLM is told, around each source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fusion.errors import FusionError
from fusion.recipe import Sampling
from fusion.sampling.languages import english_name, standard_tag

_LABELLED = "\n{source_language}: {source}\n{target_language}:"
_SOURCE_TEXT = "Translate the following {source_language} source text to {target_language}:"
_TEMPLATES = {
    "chat": "Translate the following text from {source_language} into {target_language}. "
    "Reply with the translation alone.\n\n{source}",
    "alma": "Translate this from {source_language} to {target_language}:" + _LABELLED,
    "tower": "Translate the following text from {source_language} into {target_language}."
    + _LABELLED,
    "tower-plus": _SOURCE_TEXT + _LABELLED + " ",
    "eurollm": _SOURCE_TEXT + "\n{source_language}: {source} \n{target_language}: ",
}
_NAMED = {
    "alma": r"\balma\b",
    "tower": "towerinstruct",
    "tower-plus": "tower-plus",
    "eurollm": "eurollm.*instruct",
    "translategemma": "translategemma",
}
_FIELD = re.compile(r"\{(source|source_language|target_language)\}")


@dataclass(frozen=True)
class Prompt:
    before: str
    after: str
    is_chat: bool
    codes: tuple[str, str] | None = None
    """TranslateGemma takes the languages as fields of the message."""
    target_language: str = ""

    @classmethod
    def choose(
        cls, settings: Sampling, examples: Sequence[tuple[str, str]], model: str, can_chat: bool
    ) -> Prompt:
        named = (name for name, pattern in _NAMED.items() if re.search(pattern, model, re.I))
        kind: str | None = settings.prompt or ("few-shot" if examples else None)
        kind = kind or (None if settings.template else next(named, None))
        kind = kind or ("chat" if can_chat else "plain")
        if (kind == "few-shot") != bool(examples) or (kind == "plain" and not settings.template):
            raise FusionError(
                f"The {kind} prompt of {model} takes no --examples."
                if examples
                else f"{model} needs --examples to follow, or else a --template."
            )
        if kind in ("chat", "translategemma") and not can_chat:
            raise FusionError(f"{model} has no chat template. Give it --examples to follow.")
        if settings.template and kind not in ("chat", "plain"):
            raise FusionError(f"The {kind} prompt has its own wording, so it takes no --template.")
        if examples:
            return cls(
                "".join(f"{source} = {target}\n" for source, target in examples), " =", False
            )

        template = "{source}" if kind == "translategemma" else settings.template or _TEMPLATES[kind]
        if _FIELD.findall(template).count("source") != 1:
            raise FusionError("The template must have {source} in it once.")
        if not settings.tags and (kind == "translategemma" or "_language}" in template):
            raise FusionError(f"The prompt for {model} names the languages, so it needs --lang.")
        if settings.tags and kind == "translategemma":
            return cls(
                "", "", True, (standard_tag(settings.tags[0]), standard_tag(settings.tags[1]))
            )
        source, target = map(english_name, settings.tags) if settings.tags else ("", "")
        names = {"source_language": source, "target_language": target}
        before, after = (
            _FIELD.sub(lambda m: names[m[1]], part) for part in template.split("{source}")
        )
        # Only X-ALMA has a chat template, which a server cannot be asked about.
        is_plain = kind == "plain" or (kind == "alma" and "x-alma" not in model.lower())
        return cls(before, after, can_chat and not is_plain, None, target)

    def text(self, source: str) -> str:
        return self.before + source + self.after

    def messages(self, source: str) -> list[Any]:
        if not self.codes:
            return [{"role": "user", "content": self.text(source)}]
        languages = dict(zip(("source_lang_code", "target_lang_code"), self.codes, strict=True))
        return [{"role": "user", "content": [{"type": "text", **languages, "text": source}]}]

    def encode(self, tokenizer: Any, sources: Sequence[str]) -> list[list[int]]:
        """A chat template brings its own opening token, so the tokenizer must not add another."""
        before, after = self.before, self.after
        if self.is_chat:
            rendered = tokenizer.apply_chat_template(
                self.messages("\0"),
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
            before, after = rendered.split("\0")

        def ids(text: Any, first: bool = False, **options: bool) -> Any:
            add = first and not self.is_chat
            return tokenizer(text, add_special_tokens=add, verbose=False, **options).input_ids

        encoded: list[list[int]] = ids([before + source + after for source in sources], first=True)
        special = {n for n, token in tokenizer.added_tokens_decoder.items() if token.special}
        expected = sum(id_ in special for id_ in ids(before + "a" + after, first=True))
        for row, source in enumerate(sources):
            # A source that spells a special token stays text.
            if sum(map(special.__contains__, encoded[row])) > expected:
                own = ids(source, split_special_tokens=True)
                encoded[row] = ids(before, first=True) + own + ids(after)
        return encoded
