"""An LLM that is already being served, behind an OpenAI-compatible endpoint."""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import openai

from fusion.errors import FusionError
from fusion.recipe import Sampling
from fusion.sampling.model import Translator
from fusion.sampling.strategy import UNREAD, Candidate, Request, Strategy

_RETRIES = 8
# The statuses by which a server turns down one prompt, as when it is too long.
_BAD_PROMPT = 400, 413, 422

log = logging.getLogger(__name__)


class Endpoint:
    def __init__(self, translator: Translator, settings: Sampling) -> None:
        assert translator.prompt
        self._prompt, self._settings, self._model = (
            translator.prompt,
            settings,
            translator.model.label,
        )
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        self._client = openai.OpenAI(
            base_url=settings.endpoint, api_key=self._key or "none", max_retries=_RETRIES
        )
        self._threads = ThreadPoolExecutor(settings.concurrency, "endpoint")
        self._extra_body = settings.engine_options
        self._has_answered = False
        self._refusal = ""
        self.signature = f"model:{self._model}|engine:endpoint"

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._client.close()

    def generate(
        self, requests: Sequence[Request], strategy: Strategy, done: Callable[[Request], object]
    ) -> list[list[Candidate]]:
        pools = []
        replies = self._threads.map(lambda request: self._pool(request, strategy), requests)
        for request, pool in zip(requests, replies, strict=True):
            pools.append(pool or UNREAD)
            done(request)
        if not self._has_answered:
            raise FusionError(f"The endpoint translated nothing: {self._refusal or 'no choices'}")
        return pools

    def _pool(self, request: Request, strategy: Strategy) -> list[Candidate]:
        """Some servers give fewer samples than they are asked for, so the rest are asked again."""
        pool: list[Candidate] = []
        while len(pool) < strategy.n and (more := self._ask(request, strategy, len(pool))):
            pool += more
            self._has_answered = True
        return pool[: strategy.n]

    def _ask(self, request: Request, strategy: Strategy, have: int) -> list[Candidate]:
        options: dict[str, Any] = {
            "model": self._model,
            "n": strategy.n - have,
            "temperature": 0 if strategy.name == "greedy" else strategy.temperature,
            "top_p": strategy.top_p,
            "seed": request.seed(have) % 2**31,
            "max_tokens": self._settings.token_limit(request.text),
            "extra_body": self._extra_body,
        }
        prompt, client = self._prompt, self._client
        reply: Any
        try:
            if prompt.is_chat:
                reply = client.chat.completions.create(
                    messages=prompt.messages(request.text), **options
                )
            else:
                reply = client.completions.create(
                    prompt=prompt.text(request.text), stop="\n", **options
                )
            return [
                Candidate(
                    (one.message.content if prompt.is_chat else one.text) or "",
                    one.finish_reason in ("length", "content_filter"),
                )
                for one in reply.choices or ()
            ]
        except (openai.OpenAIError, AttributeError, ValueError) as error:
            # A server may quote the key back.
            cause = " ".join(str(error).split())
            cause = (cause.replace(self._key, "[key]") if self._key else cause)[:300]
            if getattr(error, "status_code", None) not in _BAD_PROMPT:
                host = urlsplit(self._settings.endpoint).hostname
                raise FusionError(f"The endpoint at {host!s} failed: {cause}") from None
            if not self._refusal:
                log.warning(
                    "The endpoint turned down row %d, which will be flagged: %s", request.row, cause
                )
            self._refusal = cause
            return []
