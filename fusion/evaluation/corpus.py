"""Corpus scores, added up from shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fusion.metrics import lexical
from fusion.metrics.base import Metric, Tally
from fusion.metrics.registry import MetricSpec


@dataclass(frozen=True)
class Part:
    """One metric's tally of one system, over some of the rows."""

    tally: Tally
    signature: str

    @classmethod
    def measure(
        cls,
        metric: Metric,
        sources: Sequence[str],
        systems: Sequence[Sequence[str]],
        references: Sequence[Sequence[str]] | None,
    ) -> list[Part]:
        """A part per system. Sources and references are prepared once for them all."""
        sentences = metric.sentences(sources, references)
        return [cls(metric.tally(sentences, texts), metric.corpus_signature) for texts in systems]


def corpus_entry(
    spec: MetricSpec,
    parts: Sequence[Part],
    objective: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    """A metric's entry for a system whose search had the given objective."""
    sums = [sum(column) for column in zip(*(part.tally.sums for part in parts), strict=True)]
    if spec.family == "lexical":
        # The sums are counts, so no tokenizer is needed.
        score = lexical.load(spec.name.removeprefix("sp")).corpus_score(sums)
    else:
        score = sums[0] / sums[1]
    return {
        "score": score,
        "signature": " + ".join(sorted({part.signature for part in parts})),
        "role": role(spec, objective),
        "too_long": sum(part.tally.too_long for part in parts),
    }


def role(spec: MetricSpec, objective: Sequence[Mapping[str, Any]]) -> str:
    """A metric that the search optimised, or its relative, is no evidence of quality."""
    if any(term["metric"] == spec.label for term in objective):
        return "optimised"
    if spec.family != "function" and any(term["family"] == spec.family for term in objective):
        return "same family"
    return "held out"
