"""Runs, through unbabel-comet, the COMET models that our engine does not."""

import functools
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import torch

from fusion.errors import FusionError
from fusion.metrics.base import Metric
from fusion.metrics.steps import Sentence, Steps, means
from fusion.models import Model

# unbabel-comet borrows this private cache key, which Python 3.14 replaced with a plain tuple.
vars(functools).setdefault("_HashedSeq", tuple)

from comet import load_from_checkpoint, models  # noqa: E402

__all__ = ["UnbabelMetric", "load_from_checkpoint", "models"]

_BATCH = 16


class UnbabelMetric(Metric):
    noise = 1e-6

    def __init__(self, model: Model, path: Path, saved: set[str], device: torch.device) -> None:
        """`saved` names the checkpoint's weights."""
        self.name, self._files, self._device = model.label, model, device
        try:
            self._model = load_from_checkpoint(str(path)).eval().to(device)
        except Exception as error:  # it raises nothing more specific
            raise FusionError(f"unbabel-comet cannot load {path}: {error!r}") from error
        # It would leave such a weight random.
        if missing := dict(self._model.named_parameters()).keys() - saved:
            raise FusionError(f"{path} lacks the weight {min(missing)}.")
        self.needs_references = self._model.requires_references()
        segments = self._model.hparams.get("input_segments", ())
        self.reads_references = self.needs_references or "ref" in segments

    @property
    def signature(self) -> str:
        return self._files.signature("fp32")

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        yield from ()
        with_references = self.reads_references and all(s.references for s in sentences)
        samples, counts = [], []
        for sentence, text in zip(sentences, translations, strict=True):
            pair = {"src": sentence.source, "mt": text}
            own = [{**pair, "ref": r} for r in sentence.references] if with_references else [pair]
            samples += own
            counts.append(len(own))
            if (overflow := max(map(self._overflow, own))) > 1:
                sentence.note_overflow(text, overflow)
        return means((s for batch in batched(samples, _BATCH) for s in self._score(batch)), counts)

    def _overflow(self, sample: dict[str, str]) -> float:
        encoder = self._model.encoder
        lengths = list(map(len, encoder.tokenizer(list(sample.values()), verbose=False).input_ids))
        if isinstance(self._model, models.UnifiedMetric):
            return float(sum(lengths) / encoder.max_positions)
        return float(max(lengths) / (encoder.max_positions - 2))

    @torch.inference_mode()
    def _score(self, samples: Sequence[dict[str, str]]) -> list[float]:
        """Its own `predict` starts a trainer and worker processes at every call."""
        inputs = self._model.prepare_for_inference(list(samples))
        inputs = self._model.transfer_batch_to_device(inputs, self._device, 0)
        return list(self._model.predict_step(inputs).scores.tolist())
