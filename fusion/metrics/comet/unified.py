"""UnifiedMetric, the class of CometKiwi and UniTE, which reads all its texts as one sequence."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fusion.metrics.comet.model import CometMetric, Step, through
from fusion.metrics.engine.kernels import Linear
from fusion.metrics.engine.packing import Packed
from fusion.metrics.steps import Sentence, Steps, means, unprepared


class UnifiedMetric(CometMetric):
    defaults = {  # noqa: RUF012
        **CometMetric.defaults,
        "pretrained_model": "microsoft/infoxlm-large",
        "sent_layer": "mix",
        "layer_transformation": "sparsemax",
        "input_segments": ["mt", "src", "ref"],
    }

    def _build(self) -> int:
        self.reads_references = "ref" in self._settings["input_segments"]
        self.needs_references = "src" not in self._settings["input_segments"]
        self._mix = self._layer_mix(self._settings["sent_layer"])
        first, rest = self._head()
        self._estimator: list[Step] = [Linear(*first, self.placement.device, torch.float32), *rest]
        return self._mix.depth

    def forward(self, batch: Packed) -> Tensor:
        if self._mix.normalise:
            return through(
                self._estimator, batch.first(self._mix(self._encoder.states(batch), batch))
            )
        return through(
            self._estimator, self._mix(self._encoder.states(batch, first_only=True), batch)
        )

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        fresh = {sentence: self._context(sentence) for sentence in unprepared(sentences, self)}
        pending = self.tokenize([*translations, *(t for texts in fresh.values() for t in texts)])
        yield
        pieces = pending.result()
        contexts = iter(pieces[len(translations) :])
        for sentence, texts in fresh.items():
            sentence.prepared[self] = self._endings(list(islice(contexts, len(texts))))
        # The pass over translation and source is the same for every reference.
        distinct: dict[tuple[int, ...], int] = {}
        passes = []
        for sentence, text, own in zip(sentences, translations, pieces, strict=False):
            opening = [self.start_id, *self._fit(own), self.end_id]
            for ending, full_length in sentence.prepared[self]:
                sequence = tuple((opening + ending)[: self._max_tokens])
                passes.append(distinct.setdefault(sequence, len(distinct)))
                if (tokens := len(own) + 2 + full_length) > self._max_tokens:
                    sentence.note_overflow(text, tokens / self._max_tokens)
        outputs = self.batcher(list(distinct))[self.placement.upload(np.array(passes))]
        counts = [len(sentence.prepared[self]) for sentence in sentences]
        scores, counts = self._combine(outputs, counts, pieces)
        wait = self.placement.download(scores)
        yield
        return means(wait(), counts)

    def _combine(
        self, outputs: Tensor, counts: list[int], pieces: list[list[int]]
    ) -> tuple[Tensor, list[int]]:
        """From each pass's output to scores, and how many of those each translation has."""
        return outputs, counts

    def _context(self, sentence: Sentence) -> list[str]:
        return [sentence.source, *(sentence.references if self.reads_references else ())]

    def _endings(self, context: list[list[int]]) -> list[tuple[list[int], int]]:
        """What follows the translation in each forward pass, and its length before any cut."""
        source, *references = context
        if self.needs_references:
            passes = [[reference] for reference in references]
        elif references:
            passes = [p for ref in references for p in ([source], [ref], [source, ref])]
        else:
            passes = [[source]]
        return [
            (
                [id_ for part in parts for id_ in (self.end_id, *self._fit(part), self.end_id)],
                sum(len(part) + 2 for part in parts),
            )
            for parts in passes
        ]

    def _fit(self, pieces: list[int]) -> list[int]:
        pieces = pieces[: self._max_pieces]
        # unbabel-comet takes a literal "<pad>" in the text for padding, and drops it.
        return [id_ for id_ in pieces if id_ != self._pad_id] if self._pad_id in pieces else pieces
