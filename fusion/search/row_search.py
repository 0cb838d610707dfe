"""One row's work: what every method does before and after its own search."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from fusion.metrics.steps import Sentence
from fusion.search.beam import beam_search
from fusion.search.climb import climb
from fusion.search.genetic.evolution import Individual, evolve
from fusion.search.genetic.genome import Genome
from fusion.search.protocol import UNSCORED, Choice, Job, Search, within_budget
from fusion.search.rows import Generation, Pool, Result
from fusion.text.drafts import Draft, Editor, Origin
from fusion.text.paragraphs import breaks, paragraphs
from fusion.text.screening import screen
from fusion.text.vetoes import Vetoes
from fusion.text.words import WordCache

if TYPE_CHECKING:
    from fusion.search.refiner import Refiner


class _Part(NamedTuple):
    """A row, or one paragraph of it, with its share of the row's score."""

    sentence: Sentence
    texts: dict[int, str]
    share: float


class RowSearch:
    def __init__(self, settings: "Refiner", pool: Pool, noise: float) -> None:
        self._settings, self._pool, self._noise = settings, pool, noise
        self._words = WordCache()
        self._flags: list[str] = []
        self._history: list[Generation] = []
        self._usable = self._bases = list(range(len(pool.candidates)))

    def refine(self) -> Job[Result]:
        pool = self._pool
        if not pool.source.strip():
            return Result(pool.id, pool.source, flags=["blank_source"])
        if not pool.candidates:
            return Result(pool.id, pool.source, flags=["no_candidates"])
        if self._settings.guards:
            self._usable, self._bases, self._flags, _ = screen(
                pool.source,
                pool.candidates,
                pool.cut_off,
                self._words,
                self._settings.target_language,
            )
        parts = self._parts()
        position, base = yield from self._rerank(parts)
        best = base
        if any(part.sentence.too_long for part in parts):
            # The metric did not read all of the text, so it cannot judge an edit.
            self._flags.append("too_long")
        elif self._settings.edits and base.score > UNSCORED:
            best = yield from self._fuse(parts, position, base)

        for part in parts:
            if part.sentence.windowed:
                self._flags.append("windowed")
            if UNSCORED in part.sentence.scores.values():
                self._flags.append("failed")
        scored = base.score > UNSCORED
        return Result(
            pool.id,
            pool.source,
            translation=best.text,
            score=best.score if scored else None,
            base=base.text,
            base_score=base.score if scored else None,
            origins=best.origins,
            calls=sum(len(part.sentence.scores) for part in parts),
            flags=list(dict.fromkeys(self._flags)),
            history=self._history,
        )

    def _parts(self) -> list[_Part]:
        """The row's paragraphs if the source and every usable candidate have as many."""
        source = self._pool.source
        texts = {position: self._pool.candidates[position] for position in self._usable}
        if "\n" in source and len(sources := paragraphs(source)) > 1:
            split = list(map(paragraphs, texts.values()))
            if all(len(own) == len(sources) for own in split):
                return [
                    _Part(
                        Sentence(paragraph, pool=own),
                        dict(zip(texts, own, strict=True)),
                        len(paragraph) / sum(map(len, sources)),
                    )
                    for paragraph, *own in zip(sources, *split, strict=True)
                ]
        return [_Part(Sentence(source, pool=list(texts.values())), texts, 1.0)]

    def _rerank(self, parts: list[_Part]) -> Job[tuple[int, Choice]]:
        """The position of the best candidate, and that candidate. The first wins a tie."""
        totals = dict.fromkeys(self._bases, 0.0)
        for sentence, texts, share in parts:
            scores = yield sentence, [texts[position] for position in totals]
            for position, score in zip(totals, scores, strict=True):
                totals[position] += share * score
        best = max(totals, key=totals.__getitem__)
        return best, _whole(self._pool.candidates[best], totals[best], best)

    def _fuse(self, parts: list[_Part], position: int, base: Choice) -> Job[Choice]:
        budget = self._settings.budget
        spare = max(0, (budget or 0) - sum(len(part.sentence.scores) for part in parts))
        choices = []
        scores = [part.sentence.scores[part.texts[position]] for part in parts]

        def note(index: int, score: float) -> None:
            scores[index] = score
            if self._settings.history:
                calls = sum(len(part.sentence.scores) for part in parts)
                total = sum(part.share * own for part, own in zip(parts, scores, strict=True))
                self._history.append(Generation(calls, total))

        for index, part in enumerate(parts):
            # Dealt out like cards, so that no paragraph gets less from a larger budget.
            extra = len(range(index, spare, len(parts))) if budget else None
            choices.append(
                (yield from self._fuse_part(part, position, extra, partial(note, index)))
            )
        if len(parts) == 1:
            return choices[0]
        spaces = breaks(base.text)
        origins = [Origin(spaces[0], position)]
        score = 0.0
        for part, choice, space in zip(parts, choices, spaces[1:], strict=True):
            origins += *choice.origins, Origin(space, position)
            score += part.share * choice.score
        origins = [origin for origin in origins if origin.text]
        return Choice("".join(origin.text for origin in origins), score, origins)

    def _fuse_part(
        self, part: _Part, base: int, extra_calls: int | None, note: Callable[[float], None]
    ) -> Job[Choice]:
        sentence, texts, _ = part
        scores = sentence.scores
        allows = self._vetoes(part, base).allows if self._settings.guards else None
        # Another candidate may have a better version of this paragraph than the row's base has.
        start = base
        for position in self._bases:
            text = texts[position]
            better = scores[text] > scores[texts[start]] + self._noise
            if better and (not allows or allows(Draft(text, [], [], []))):
                start = position

        distinct = {texts[start]: start}
        for position, text in texts.items():
            distinct.setdefault(text, position)
        editor = Editor({n: self._words[t] for t, n in distinct.items()}, start, allows)
        choice = _whole(texts[start], scores[texts[start]], start)
        budget = math.inf if extra_calls is None else len(scores) + extra_calls
        if self._settings.method == "genetic":
            search = self._evolve(editor, choice, sentence, budget, note)
        elif self._settings.beam:
            search = beam_search(editor, choice, self._settings.beam)
        else:
            search = climb(editor, choice, scores, self._noise, extra_calls)
        return (yield from within_budget(search, sentence, budget))

    def _evolve(
        self,
        editor: Editor,
        best: Choice,
        sentence: Sentence,
        budget: float,
        note: Callable[[float], None],
    ) -> Search[Choice]:
        settings, scores = self._settings, sentence.scores
        lexicon, evolution = settings.lexicon, settings.evolution
        genome = Genome(editor, lexicon.translations_for(sentence.source), lexicon.words)
        founders = [
            Individual(scores[own.text], own.text, genome.candidates[position])
            for position, own in editor.pool.items()
            if scores.get(own.text, UNSCORED) > UNSCORED
        ]
        if evolution.from_fusion:
            best = yield from climb(editor, best, scores, self._noise, None)
            if best.edits:
                genes = genome.of_runs(editor.runs(best.edits))
                founders.append(Individual(best.score, best.text, genes))

        def goes_on(score: float) -> bool:
            note(score)
            return len(scores) < budget

        sentence.may_screen = True
        rng = Random(f"{settings.seed} {self._pool.id}")
        return (yield from evolve(genome, founders, best, evolution, rng, self._noise, goes_on))

    def _vetoes(self, part: _Part, base: int) -> Vetoes:
        source = part.sentence.source
        unsound = {source, *self._pool.candidates} - {part.texts[n] for n in self._bases}
        return Vetoes(source, part.texts[base], unsound, self._flags)


def _whole(text: str, score: float, position: int) -> Choice:
    return Choice(text, score, [Origin(text, position)] if text else [])
