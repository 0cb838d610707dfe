"""The Python interface: `fusion.load_metric` and `fusion.refine`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fusion.errors import FusionError
from fusion.formats.lexicon import read_lexicon
from fusion.metrics.base import Metric, Progress, check_rows, check_texts
from fusion.metrics.function import FunctionMetric, ScoreFunction
from fusion.metrics.objective import Objective, check_weight
from fusion.metrics.registry import MetricSpec
from fusion.recipe import DEFAULT_METRIC, Scoring, Searching, validate
from fusion.search.refiner import Refiner
from fusion.search.rows import Pool, Result

__all__ = ["Metric", "Result", "load_metric", "refine"]

MetricLike = str | os.PathLike[str] | Metric | ScoreFunction


def load_metric(
    name: str | os.PathLike[str],
    *,
    precision: str = "fp32",
    device: str = "auto",
    batch_tokens: int | None = None,
    lang: str | None = None,
    tokenize: str | None = None,
) -> Metric:
    """Loads a metric by its short name, Hugging Face id or folder.

    `precision="auto"` is the fastest that the device has, and what `refine` uses for a name.
    `lang`, such as "en-zh", chooses BLEU's tokenizer, unless `tokenize` names one.
    """
    given = {"precision": precision, "device": device, "batch_tokens": batch_tokens, "lang": lang}
    return _as_metric(name, validate(Scoring, {**given, "tokenize": tokenize}))


def refine(
    sources: Sequence[str],
    candidates: Sequence[Sequence[str]],
    *,
    metric: MetricLike | Mapping[Any, float] = DEFAULT_METRIC,
    progress: Progress | None = None,
    **settings: Any,
) -> list[Result]:
    """One result per source, made from that source's list of candidates.

    `metric` is a name, a loaded metric, a function `(sources, translations) -> scores` where higher
    is better, or a mapping of those to weights. `settings` are the `refine` command's options for
    the search and the metrics, such as `method`, `budget`, `guards`, `seed` and `lang`.
    `progress` is called with the number of rows that have just finished.
    """
    searching = validate(Searching, settings)
    check_texts("sources", sources)
    check_rows("candidates", candidates, len(sources))
    pools = []
    for row, (source, texts) in enumerate(zip(sources, candidates, strict=True)):
        check_texts(f"candidates[{row}]", texts)
        pools.append(Pool(row, source, list(texts), [False] * len(texts)))
    weights = list(metric.items()) if isinstance(metric, Mapping) else [(metric, 1.0)]
    for term, weight in weights:
        check_weight(str(getattr(term, "name", term)), weight)
    refiner = Refiner.of(searching, read_lexicon(searching.word_list, searching.dictionary))
    terms = [(_as_metric(term, searching), float(weight)) for term, weight in weights]
    return refiner.refine(pools, Objective.of(terms, searching), progress)


def _as_metric(metric: MetricLike, scoring: Scoring) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str | os.PathLike):
        return MetricSpec.find(os.fspath(metric)).load(scoring)
    if callable(metric):
        return FunctionMetric(metric)
    raise FusionError(f"A metric is a name, a loaded metric or a function, not {metric!r}.")
