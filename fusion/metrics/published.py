"""Scores that the real models are known to give in fp32, from the tests of naist-nlp/mbrs."""

from fusion.metrics.base import Metric

_SOURCE, _REFERENCE = "これはテストです", "this is a test"
_TRANSLATIONS = "this is a test", "another test", "this is a fest"

SCORES: dict[str, dict[str | None, list[float]]] = {
    "Unbabel/wmt22-cometkiwi-da": {None: [0.86415, 0.83704, 0.65335]},
    "Unbabel/wmt22-comet-da": {_REFERENCE: [0.99257, 0.81587, 0.75507]},
    "Unbabel/XCOMET-XL": {_REFERENCE: [1.0, 0.9912, 0.7121], None: [0.9912, 0.9912]},
    "google/metricx-24-hybrid-large-v2p6": {
        _REFERENCE: [0.02979, 1.20656, 7.85715],
        None: [0.24616, 0.80446],
    },
    "lucadiliello/BLEURT-20-D12": {_REFERENCE: [0.97992, 0.59438, 0.43761]},
}
"""For each model and reference, the scores of the first translations."""

TOLERANCE = 1e-4
"""On the objective's scale."""


def beside_published(metric: Metric) -> list[tuple[float, float]]:
    """Our scores and the published ones, if any. A model's folder must keep the model's name."""
    names = {name.rpartition("/")[2]: scores for name, scores in SCORES.items()}
    pairs: list[tuple[float, float]] = []
    for reference, scores in names.get(metric.name.rpartition("/")[2], {}).items():
        count = len(scores)
        references = [reference] * count if reference else None
        ours = metric.score([_SOURCE] * count, _TRANSLATIONS[:count], references)
        pairs += zip(ours, scores, strict=True)
    return pairs
