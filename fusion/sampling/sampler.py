"""From sources to pools of clean candidates, on any back end."""

import importlib.util
from collections.abc import Callable, Sequence
from itertools import chain, islice

from fusion.errors import FusionError
from fusion.recipe import Sampling
from fusion.sampling.cleaning import clean
from fusion.sampling.model import Translator
from fusion.sampling.strategy import Backend, Candidate, Request, Strategy
from fusion.text.paragraphs import breaks, paragraphs


class Sampler:
    def __init__(self, translator: Translator, settings: Sampling) -> None:
        self._prompt, self._seed = translator.prompt, settings.seed
        self.backend = _open_backend(translator, settings)

    def sample(
        self,
        ids: Sequence[int],
        sources: Sequence[str],
        strategy: Strategy,
        progress: Callable[[int], object] = lambda rows: None,
    ) -> list[list[Candidate]]:
        """Each paragraph is translated on its own, so none is lost. A blank source is free."""
        rows = [
            [Request(text, self._seed, id_, place) for place, text in enumerate(paragraphs(source))]
            for id_, source in zip(ids, sources, strict=True)
        ]
        progress(sum(not row for row in rows))
        requests = list(chain(*rows))
        replies = (
            self.backend.generate(
                requests, strategy, lambda request: progress(int(not request.paragraph))
            )
            if requests
            else []
        )
        cleaned = map(self._clean, requests, replies, strict=True)
        return [
            _join(list(islice(cleaned, len(row))), breaks(source))
            if row
            else [Candidate("", False)] * strategy.n
            for row, source in zip(rows, sources, strict=True)
        ]

    def _clean(self, request: Request, replies: list[Candidate]) -> list[Candidate]:
        if not (prompt := self._prompt):
            return [Candidate(text.strip(), cut_off) for text, cut_off in replies]
        if not prompt.is_chat:
            return [
                Candidate(text.partition("\n")[0].strip(), cut_off) for text, cut_off in replies
            ]
        return [
            Candidate(clean(text, request.text, prompt.target_language), cut)
            for text, cut in replies
        ]


def _join(parts: list[list[Candidate]], spaces: list[str]) -> list[Candidate]:
    """The k-th candidate has each paragraph's k-th, and the source's space between them."""
    between = ["", *spaces[1:-1]]
    return [
        Candidate(
            "".join(space + part.text for space, part in zip(between, own, strict=True)),
            any(part.cut_off for part in own),
        )
        for own in zip(*parts, strict=False)
    ]


def _open_backend(translator: Translator, settings: Sampling) -> Backend:
    if settings.endpoint:
        from fusion.sampling.endpoint import Endpoint

        return Endpoint(translator, settings)

    from fusion.device import find_device

    installed = importlib.util.find_spec("vllm")
    suits = translator.prompt and installed and find_device(settings.device).type == "cuda"
    if settings.backend == "vllm" or (suits and not settings.backend):
        if not installed:
            raise FusionError("vLLM is not installed. Install mt-fusion with its vllm extra.")
        from fusion.sampling.vllm_backend import Vllm

        return Vllm(translator, settings)
    if translator.prompt and (settings.tensor_parallel > 1 or settings.engine):
        raise FusionError(
            "tensor_parallel and engine are for vLLM, which needs its extra and a GPU."
        )

    from fusion.sampling.transformers_backend import Transformers

    return Transformers(translator, settings)
