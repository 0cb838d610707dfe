"""From a metric's name to the metric: first a cheap check, then the load."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.metrics.comet import checkpoint
from fusion.metrics.function import Import
from fusion.models import Model, is_path

if TYPE_CHECKING:
    from fusion.recipe import Scoring

_LEXICAL = ("bleu", "spbleu", "chrf", "chrf++", "ter")
SHORT_NAMES = {
    "cometkiwi": "Unbabel/wmt22-cometkiwi-da",
    "comet": "Unbabel/wmt22-comet-da",
    "xcomet": "Unbabel/XCOMET-XL",
    "metricx": "google/metricx-24-hybrid-large-v2p6",
    "bleurt": "lucadiliello/BLEURT-20",
    "similarity": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# These predict standardised human scores, where later models predict 0 to 1.
_STANDARDISED = ("wmt20-comet-da", "wmt21-comet-da", "wmt21-cometinho-da", "eamt22-cometinho-da")
_FUNCTION = re.compile(r"[\w.]+:\w+")

Family = Literal["lexical", "function", "similarity", "comet", "metricx", "bleurt"]


@dataclass(frozen=True)
class MetricSpec:
    """A metric that is known to exist. It is small enough to send to a worker."""

    name: str
    family: Family
    needs_references: bool = False
    model: Model | None = None
    function: Import | None = None
    revision: str | None = None

    @classmethod
    def find(cls, name: str, revisions: Mapping[str, str] | None = None) -> "MetricSpec":
        """`revisions` pins Hub models by id; any other is taken at its newest."""
        if name.lower() in _LEXICAL:
            return cls(name.lower(), "lexical", needs_references=True)
        location = SHORT_NAMES.get(name.lower(), name)
        if _FUNCTION.fullmatch(name) and not is_path(name):
            metric = (function := Import(name, os.getcwd())).load()
            return cls(name, "function", metric.needs_references, None, function, metric.revision)
        if "/" not in location and not is_path(location):
            raise FusionError(
                f"Unknown metric {name!r}. Use {', '.join([*SHORT_NAMES, *_LEXICAL])}, a model's "
                "Hugging Face id or folder, or a function as module:name."
            )
        files = [checkpoint.SETTINGS_FILE, "config.json"]
        files = files[1:] if location == SHORT_NAMES["similarity"] else files
        model = Model.find(location, *files, revision=(revisions or {}).get(location))
        return cls(name, *_recognise(model), model, revision=model.revision)

    @property
    def label(self) -> str:
        """The same however the user spelled the name."""
        return self.model.label if self.model else self.name

    def load(self, scoring: "Scoring") -> Metric:
        if self.function:
            return self.function.load()
        if not self.model:
            from fusion.metrics import lexical

            return lexical.load(self.name, scoring.target_language, scoring.tokenize)

        from fusion.device import Placement
        from fusion.metrics.bleurt import Bleurt
        from fusion.metrics.metricx import MetricX
        from fusion.metrics.similarity import Similarity

        overflows = self.family == "metricx"
        if overflows and scoring.precision == "fp16":
            raise FusionError(f"{self.name} overflows in fp16. Set the precision to auto or bf16.")
        placement = Placement.choose(scoring.device, scoring.precision, overflows)
        loaders = {"similarity": Similarity, "metricx": MetricX.load, "bleurt": Bleurt.load}
        metric: Metric = loaders.get(self.family, checkpoint.load)(
            self.model, placement, scoring.batch_tokens
        )
        if self.label.rpartition("/")[2] in _STANDARDISED:
            metric.scale = -1.5, 1.5
        return metric


def _recognise(model: Model) -> tuple[Family, bool]:
    """A model's family, and whether it needs references."""
    if model.label == SHORT_NAMES["similarity"]:
        return "similarity", False
    if model.first_of(checkpoint.SETTINGS_FILE, "config.json") == checkpoint.SETTINGS_FILE:
        return "comet", checkpoint.needs_references(checkpoint.read_hparams(model))
    config, label = model.read_json("config.json"), model.label.lower()
    kind = config.get("model_type")
    if kind == "bleurt":
        return "bleurt", True
    # Other years' models have the same shape, and read their texts in another order.
    is_metricx = "metricx" in label or "MT5ForRegression" in (config.get("architectures") or ())
    if kind == "mt5" and is_metricx and not re.search(r"metricx.?2[^4]", label):
        return "metricx", False
    raise FusionError(
        f"{model.label} is not a metric that can be run: it has no {checkpoint.SETTINGS_FILE}, as "
        "a COMET model has, and is neither MetricX-24 nor BLEURT-20."
    )
