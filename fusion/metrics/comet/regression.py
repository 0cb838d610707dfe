"""COMET's regression classes, which embed each text on its own and compare the embeddings."""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fusion.errors import FusionError
from fusion.metrics.comet.model import CometMetric, through
from fusion.metrics.engine.kernels import Linear
from fusion.metrics.engine.packing import Packed
from fusion.metrics.mbr import Comparisons, Contest, Matrix, as_matrices
from fusion.metrics.steps import Sentence, Steps, unprepared

Rows = NDArray[np.intp]

_CPU_PAIRS, _GPU_PAIRS = 1024, 8192


class _Context(NamedTuple):
    """What is kept for a sentence: its source's embedding, then its references'."""

    vectors: Tensor
    terms: Tensor
    """What each, as a reference, adds to the head's first layer."""
    rows: dict[str, int]
    most_pieces: int


class _Table(NamedTuple):
    """The embeddings of one request: each contest's context, then the other hypotheses."""

    vectors: Tensor
    terms: Tensor
    hypotheses: Rows
    sources: Rows
    """For each hypothesis, its source's row. Its references follow that."""


class ReferencelessRegression(CometMetric):
    defaults = {**CometMetric.defaults, "hidden_sizes": [2048, 1024]}  # noqa: RUF012

    def _build(self) -> int:
        self._pool = self._settings["pool"]
        if self._pool not in ("avg", "max", "cls", "default"):
            raise FusionError(f"{self._weights.origin} has an unknown pool, {self._pool}.")
        self._mix = self._layer_mix(self._settings["layer"])
        if self._pool == "default":
            self._mix = self._layer_mix(self._layers)
        (weight, bias), self._estimator = self._head(self.placement.product_dtype)
        self._split_first_layer(weight, bias)
        return self._mix.depth

    def _split_first_layer(self, weight: Tensor, bias: Tensor) -> None:
        """Its input is [h, s, h * s, |h - s|]."""
        own, source, both = weight.split([n * weight.shape[1] // 4 for n in (1, 1, 2)], 1)
        self._with_source = self._linear(torch.cat([own, both], 1), bias)
        self._alone = self._linear(source)

    def _linear(self, weight: Tensor, bias: Tensor | None = None) -> Linear:
        return Linear(weight.contiguous(), bias, self.placement.device, torch.float32)

    def forward(self, batch: Packed) -> Tensor:
        # unbabel-comet takes a literal "<pad>" for padding: it has no position and is not pooled.
        is_pad = batch.ids == self._pad_id
        shifted = batch
        if self._encoder.first_position:
            pads = is_pad.cumsum(0)
            positions = batch.positions - (pads - batch.spread(batch.first(pads)))
            shifted = replace(batch, positions=positions.masked_fill(is_pad, -1))
        states = self._mix(self._encoder.states(shifted), batch)
        if self._pool == "avg":
            return batch.mean(states.masked_fill_(is_pad[:, None], 0))
        if self._pool == "max":
            return batch.padded(states.masked_fill_(is_pad[:, None], -math.inf), -math.inf).amax(1)
        return batch.first(states)

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        contests = [
            Contest(s, [t], [], np.empty(0)) for s, t in zip(sentences, translations, strict=True)
        ]
        table = yield from self._embed(contests, self, False)
        features = self._source_terms(table) + table.terms[self.placement.upload(table.sources)]
        wait = self.placement.download(through(self._estimator, features))
        yield
        return wait()

    def _source_terms(self, table: _Table) -> Tensor:
        """For each hypothesis, the part of the head's first layer that no reference changes."""
        own, source = (
            table.vectors[self.placement.upload(r)] for r in (table.hypotheses, table.sources)
        )
        return self._with_source(torch.cat([own, own * source, (own - source).abs()], 1))

    def _embed(
        self, contests: Sequence[Contest], key: object, aggregate: bool
    ) -> Generator[None, None, _Table]:
        """Embeds each string once, and keeps a sentence's source and references under `key`."""
        by_sentence = {contest.sentence: contest for contest in contests}
        fresh = [by_sentence[s] for s in unprepared(list(by_sentence), key)]
        texts = dict.fromkeys(t for c in fresh for t in (c.sentence.source, *c.members))
        for sentence, hypotheses, _, _ in contests:
            known = sentence.prepared[key].rows if key in sentence.prepared else ()
            texts.update((text, None) for text in hypotheses if text not in known)
        pending = self.tokenize(list(texts))
        yield
        pieces = pending.result()
        places = {text: place for place, text in enumerate(texts)}
        limit, vectors = self._max_pieces, []
        if pieces:
            vectors.append(self.batcher([[self.start_id, *p[:limit], self.end_id] for p in pieces]))
        if fresh:
            self._keep_contexts(fresh, key, aggregate, vectors[0], places, pieces)

        contexts = [sentence.prepared[key] for sentence in by_sentence]
        *starts, end = np.cumsum([0, *(len(context.vectors) for context in contexts)]).tolist()
        start_of = dict(zip(by_sentence, starts, strict=True))
        rows, sources = [], []
        for sentence, hypotheses, _, _ in contests:
            context, start = sentence.prepared[key], start_of[sentence]
            for text in hypotheses:
                kept = text in context.rows
                rows.append(start + context.rows[text] if kept else end + places[text])
                sources.append(start)
                longest = max(context.most_pieces, 0 if kept else len(pieces[places[text]]))
                if longest > limit:
                    sentence.note_overflow(text, longest / limit)
        return _Table(
            torch.cat([*(context.vectors for context in contexts), *vectors]),
            torch.cat([context.terms for context in contexts]),
            np.array(rows),
            np.array(sources),
        )

    def _keep_contexts(
        self,
        contests: Sequence[Contest],
        key: object,
        aggregate: bool,
        embedded: Tensor,
        places: dict[str, int],
        pieces: list[list[int]],
    ) -> None:
        upload = self.placement.upload
        texts = [[contest.sentence.source, *contest.members] for contest in contests]
        wanted = [[places[text] for text in own] for own in texts]
        groups = embedded[upload(np.concatenate(wanted))].split(list(map(len, wanted)))
        if aggregate:
            # The average goes first among the references, and is the only one compared with.
            groups = [
                torch.cat([own[:1], upload(c.shares[None].astype(np.float32)) @ own[1:], own[1:]])
                for own, c in zip(groups, contests, strict=True)
            ]
        terms = self._alone(torch.cat(groups)).split(list(map(len, groups)))
        for contest, own, vectors, term in zip(contests, wanted, groups, terms, strict=True):
            rows = {text: row for row, text in enumerate(contest.members, start=1 + aggregate)}
            longest = max(len(pieces[place]) for place in own)
            # Copies, so that one slow sentence does not keep its whole batch in memory.
            contest.sentence.prepared[key] = _Context(vectors.clone(), term.clone(), rows, longest)


class RegressionMetric(ReferencelessRegression):
    defaults = dict(CometMetric.defaults)  # noqa: RUF012
    reads_references = needs_references = can_aggregate = True

    def _split_first_layer(self, weight: Tensor, bias: Tensor) -> None:
        """Its input is [h, r, h * r, |h - r|, h * s, |h - s|]."""
        own, reference, pair, source = weight.split(
            [n * weight.shape[1] // 6 for n in (1, 1, 2, 2)], 1
        )
        self._with_source = self._linear(torch.cat([own, source], 1), bias)
        self._alone = self._linear(reference)
        where = self.placement.device, self.placement.product_dtype
        self._with_reference = Linear(pair.contiguous(), None, *where)

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        contests = [
            Contest(sentence, [text], list(sentence.references), np.empty(0))
            for sentence, text in zip(sentences, translations, strict=True)
        ]
        matrices = yield from self._compare(contests, self, False)
        return [float(matrix.mean()) for matrix in matrices]

    def compare(self, contests: Sequence[Contest], aggregate: bool) -> Comparisons:
        return self._compare(contests, (self, aggregate), aggregate)

    def _compare(self, contests: Sequence[Contest], key: object, aggregate: bool) -> Comparisons:
        table = yield from self._embed(contests, key, aggregate)
        counts = np.array(
            [1 if aggregate else len(c.members) for c in contests for _ in c.hypotheses]
        )
        askers = np.arange(len(counts)).repeat(counts)
        references = np.arange(len(askers)) + (table.sources + 1 - counts.cumsum() + counts)[askers]
        wait = self.placement.download(self._score_pairs(table, askers, references))
        yield
        scores: Matrix = np.array(wait())
        return as_matrices(scores, contests, aggregate)

    def _score_pairs(self, table: _Table, askers: Rows, references: Rows) -> Tensor:
        """h * r and |h - r| stay the same when two members swap roles, so they are done once."""
        upload, size = self.placement.upload, len(table.vectors)
        own = table.hypotheses[askers]
        pairs = np.minimum(own, references) * size + np.maximum(own, references)
        order = pairs.argsort(kind="stable")
        source_terms = self._source_terms(table)
        step = _GPU_PAIRS if self.placement.is_cuda else _CPU_PAIRS
        scores = []
        for start in range(0, len(order), step):
            some = order[start : start + step]
            distinct, inverse = np.unique(pairs[some], return_inverse=True)
            left, right = (table.vectors[upload(rows)] for rows in np.divmod(distinct, size))
            shared = self._with_reference(torch.cat([left * right, (left - right).abs()], 1))
            features = source_terms[upload(askers[some])]
            features += table.terms[upload(references[some])]
            features += shared[upload(inverse)]
            scores.append(through(self._estimator, features))
        return torch.cat(scores)[upload(order.argsort())]
