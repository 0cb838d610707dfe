"""A user's own function as a metric, given as itself or as `module:name`."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.metrics.steps import Sentence, Steps, means

ScoreFunction = Callable[..., Iterable[float]]
"""Takes sources, translations and, if it has such a parameter, `references`: one of each a row."""


class FunctionMetric(Metric):
    def __init__(self, function: ScoreFunction, name: str = "", revision: str = "") -> None:
        self._function, self.revision = function, revision
        self.name = name or getattr(function, "__name__", type(function).__name__)
        try:
            references = inspect.signature(function).parameters.get("references")
        except ValueError:  # some compiled functions have no signature
            references = None
        self.reads_references = references is not None
        self.needs_references = references is not None and references.default is references.empty
        self.reads_any_length = True

    @property
    def signature(self) -> str:
        return f"function:{self.name}" + (self.revision and f"|revision:{self.revision}")

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        yield from ()
        if not self.reads_references or not all(sentence.references for sentence in sentences):
            return self._call([sentence.source for sentence in sentences], list(translations))
        rows = [
            (sentence.source, text, reference)
            for sentence, text in zip(sentences, translations, strict=True)
            for reference in sentence.references
        ]
        sources, texts, references = map(list, zip(*rows, strict=True))
        return means(
            self._call(sources, texts, references=references),
            [len(s.references) for s in sentences],
        )

    def _call(self, sources: list[str], translations: list[str], **more: list[str]) -> list[float]:
        scores = list(map(float, self._function(sources, translations, **more)))
        if len(scores) != len(translations):
            raise FusionError(
                f"The metric {self.name} returned {len(scores):,} scores "
                f"for {len(translations):,} translations."
            )
        return scores


@dataclass(frozen=True)
class Import:
    """Where to find a function. A worker's own working directory may be another."""

    name: str
    folder: str

    def load(self) -> FunctionMetric:
        """The metric's revision is a fingerprint of its module's file."""
        module_name, _, attribute = self.name.partition(":")
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        try:
            module = importlib.import_module(module_name)
            function = getattr(module, attribute)
        except Exception as error:
            raise FusionError(
                f"Cannot import the metric {self.name}: {type(error).__name__}: {error}. Its "
                "module must be installed or in the working directory, on every node."
            ) from error
        if not callable(function):
            raise FusionError(f"The metric {self.name} is not a function.")
        file = getattr(module, "__file__", None)
        revision = hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16] if file else ""
        return FunctionMetric(function, self.name, revision)
