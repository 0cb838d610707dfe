"""From a metric's name to the metric: first a cheap check, then the load."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fusion.errors import FusionError
from fusion.metrics import comet_checkpoint
from fusion.metrics.base import Metric
from fusion.models import Model, is_path

if TYPE_CHECKING:
    from fusion.recipe import Scoring

_LEXICAL = ("bleu", "chrf", "ter")
_SIMILARITY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SHORT_NAMES = {"cometkiwi": "Unbabel/wmt22-cometkiwi-da", "similarity": _SIMILARITY}


@dataclass(frozen=True)
class MetricSpec:
    """A metric that is known to exist. It is small enough to send to a worker."""

    name: str
    family: Literal["lexical", "similarity", "comet"]
    model: Model | None = None

    @classmethod
    def find(cls, name: str, revisions: Mapping[str, str] | None = None) -> "MetricSpec":
        """`revisions` pins Hub models by id; any other is taken at its newest."""
        if name.lower() in _LEXICAL:
            return cls(name.lower(), "lexical")
        location = _SHORT_NAMES.get(name.lower(), name)
        if "/" not in location and not is_path(location):
            raise FusionError(
                f"Unknown metric {name!r}. Use {', '.join([*_SHORT_NAMES, *_LEXICAL])}, "
                "or the Hugging Face id or folder of a COMET model."
            )
        revision = (revisions or {}).get(location)
        if location == _SIMILARITY:
            return cls(name, "similarity", Model.find(location, "config.json", revision))
        model = Model.find(location, comet_checkpoint.SETTINGS_FILE, revision)
        comet_checkpoint.read_hparams(model)
        return cls(name, "comet", model)

    @property
    def label(self) -> str:
        """The same however the user spelled the name."""
        return self.model.label if self.model else self.name

    def load(self, scoring: "Scoring") -> Metric:
        if not self.model:
            from fusion.metrics.lexical import Lexical

            return Lexical(self.name, scoring.target_language)

        from fusion.device import Placement

        placement = Placement.choose(scoring.device, scoring.precision)
        if self.family == "similarity":
            from fusion.metrics.similarity import Similarity

            return Similarity(self.model, placement, scoring.batch_tokens)
        return comet_checkpoint.load(self.model, placement, scoring.batch_tokens)
