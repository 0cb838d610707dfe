"""The stage that adds one model's candidates to a shard."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from fusion.errors import FusionError
from fusion.formats.examples import read_examples
from fusion.metrics.base import Progress
from fusion.pipeline.run_folder import Record
from fusion.pipeline.shards import cost_of, make_table, with_cost
from fusion.pipeline.stages import Needs, Work
from fusion.recipe import Sample
from fusion.sampling.model import Translator
from fusion.sampling.sampler import Sampler
from fusion.sampling.strategy import BASELINES, Strategy

# The engine's options that change what it writes. Others may change freely, or be secret.
_RECORDED_OPTIONS = "dtype", "quantization", "kv_cache_dtype", "top_k", "min_p"


@dataclass
class SampleStage:
    settings: Sample
    translator: Translator
    strategy: Strategy
    baselines: list[str]

    @classmethod
    def find_all(cls, settings: Sample, revisions: dict[str, str]) -> list[SampleStage]:
        """A stage per model. The first also makes the baselines."""
        if not settings.model:
            raise FusionError("Sampling needs --model.")
        examples = read_examples(settings.examples, settings.shots)
        stages: list[SampleStage] = []
        for name in dict.fromkeys(settings.model):
            translator = Translator.find(name, settings, examples, revisions)
            strategy = Strategy.of(settings, is_llm=bool(translator.prompt))
            if settings.endpoint and {strategy.name, *settings.baselines} & {"beam", "epsilon"}:
                raise FusionError("An endpoint offers greedy and nucleus sampling, and no others.")
            stages.append(
                cls(settings, translator, strategy, [] if stages else [*settings.baselines])
            )
        return stages

    @property
    def needs(self) -> Needs:
        if self.settings.endpoint:
            return Needs(model=False, overlap=True, one_actor=True)
        if not self.translator.prompt or self.settings.backend == "transformers":
            return Needs()
        return Needs(whole_gpus=self.settings.tensor_parallel, overlap=True)

    def record(self) -> Record:
        translator, strategy, settings = self.translator, self.strategy, self.settings
        options = {k: v for k, v in settings.engine_options.items() if k in _RECORDED_OPTIONS}
        prompt = (
            translator.prompt and hashlib.sha256(repr(translator.prompt).encode()).hexdigest()[:16]
        )
        return {
            "model": translator.model.label,
            "revision": translator.model.revision,
            "prefix": translator.prefix,
            "n": strategy.n,
            "temperature": strategy.temperature,
            "epsilon": strategy.epsilon,
            "seed": settings.seed,
            # None is what a run that predates a setting has for it.
            "strategy": None if strategy.name == "epsilon" else strategy.name,
            "top_p": strategy.top_p if strategy.name == "nucleus" else None,
            "prompt": prompt,
            "languages": translator.source_code
            and f"{translator.source_code} {translator.target_token}",
            "extra_tokens": settings.extra_tokens or None,
            "baselines": " ".join(self.baselines) or None,
            "engine": options or None,
        }

    @contextmanager
    def load(self) -> Iterator[Work[pa.Table, pa.Table]]:
        sampler = Sampler(self.translator, self.settings)
        with closing(sampler.backend):
            yield partial(self._sample, sampler, _Clock())

    def _sample(
        self, sampler: Sampler, clock: _Clock, table: pa.Table, progress: Progress
    ) -> pa.Table:
        start = time.perf_counter()
        columns, label = table.to_pydict(), self.translator.model.label
        rows = columns["id"], columns["source"]
        pools = sampler.sample(*rows, self.strategy, progress)
        added: dict[str, list[Any]] = {
            "candidates": [[candidate.text for candidate in pool] for pool in pools],
            "systems": [[label] * len(pool) for pool in pools],
            "cut_off": [[candidate.cut_off for candidate in pool] for pool in pools],
        }
        for name, column in added.items():
            earlier = columns.get(name) or [[]] * len(column)
            columns[name] = [old + new for old, new in zip(earlier, column, strict=True)]
        for name in self.baselines:
            columns[name] = [pool[0].text for pool in sampler.sample(*rows, BASELINES[name])]
        before = cost_of(table)
        signature = " + ".join(filter(None, [before.get("signature"), sampler.backend.signature]))
        return with_cost(
            make_table(columns), before.get("seconds", 0) + clock.since(start), signature
        )


class _Clock:
    """Shards overlap, so each is charged only the time that no other has been."""

    _charged_until = 0.0

    def since(self, start: float) -> float:
        start, self._charged_until = max(start, self._charged_until), time.perf_counter()
        return self._charged_until - start
