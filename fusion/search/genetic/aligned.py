"""Operators that use what the candidates have in common, and so waste far fewer calls."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter
from random import Random

from fusion.search.genetic.genome import Chromosome, Genome
from fusion.search.genetic.settings import Evolution
from fusion.text.words import stem

_LONGEST_BRIDGE, _LONGEST_EXTENSION = 4, 3
_SIZES = 0, 0, 0, 1, 1, 1, 1, 2, 2, 3
"""How many words a mutation removes or moves is drawn from these."""
_ATTEMPTS = 6

Phrase = tuple[str, ...]
Proposal = tuple[int, Sequence[int]] | None
"""Where the replaced genes end, and those that replace them."""


class Aligned:
    def __init__(self, genome: Genome, settings: Evolution, rng: Random) -> None:
        self._genome, self._settings, self._random = genome, settings, rng.random
        self._rng, self._words = rng, genome.words
        self._bridges: dict[str, list[range]] = defaultdict(list)
        self._after: dict[str, list[range]] = defaultdict(list)
        self._before: dict[str, list[range]] = defaultdict(list)
        self._relatives: dict[str, list[int]] = defaultdict(list)
        self._index()
        kinds = [
            (self._bridge, 0.6),
            (self._extend, 0.25),
            (self._inflect, 0.1),
            (self._move, 0.05),
            (self._insert, settings.insertion_rate),
            (self._delete, settings.deletion_rate),
            (self._look_up, 0.2 * bool(genome.outside)),
        ]
        self._mutations, shares = zip(*kinds, strict=True)
        self._shares = [total / sum(shares) for total in accumulate(shares)]
        self._tried: set[tuple[Phrase, Phrase]] = set()
        self._on_trial: dict[Chromosome, tuple[Phrase, Phrase]] = {}

    def _index(self) -> None:
        words = tuple(self._words)
        ways = defaultdict(list)
        # Equal runs are one object, so that fewer seams have to be spaced.
        distinct: dict[Phrase, range] = {}
        for genes in self._genome.candidates.values():
            for first in genes[1:]:
                for last in range(first, min(first + _LONGEST_BRIDGE, genes[-1]) + 1):
                    run = distinct.setdefault(words[first - 1 : last + 1], range(first, last))
                    ways[words[first - 1], words[last]].append(run)
                    if 0 < last - first <= _LONGEST_EXTENSION:
                        self._after[words[first - 1]].append(run)
                        self._before[words[last]].append(run)
        for (left, _), runs in ways.items():
            # Where two ways start or end alike, a shorter pair makes the same change.
            if (
                len({words[run.start] for run in runs})
                > 1
                < len({words[run.stop - 1] for run in runs})
            ):
                self._bridges[left] += runs
        for gene in self._genome.vocabulary:
            self._relatives[stem(words[gene])].append(gene)

    def lay_out(self, genes: Chromosome) -> Chromosome:
        return genes

    def cross(self, mother: Chromosome, father: Chromosome) -> tuple[Chromosome, Chromosome]:
        """Swaps tails at a word that both have."""
        cut = 1 + int(self._random() * (len(mother) - 2))
        word, words = self._words[mother[cut]], self._words
        places = [place for place in range(1, len(father)) if words[father[place]] == word]
        if not places:
            return mother, father
        expected = cut * len(father) / len(mother)
        other = min(places, key=lambda place: abs(place - expected)) if places[1:] else places[0]
        return mother[:cut] + father[other:], father[:other] + mother[cut:]

    def mutate(self, genes: Chromosome) -> Chromosome:
        """Makes a change that has not yet failed between the same two words."""
        random, spell = self._random, self._words.__getitem__
        if random() >= self._settings.mutation_rate:
            return genes
        words = itemgetter(*genes)(self._words)
        for _ in range(_ATTEMPTS):
            first = 1 + int(random() * (len(genes) - 1))
            if not (
                proposal := self._mutations[bisect(self._shares, random())](genes, words, first)
            ):
                continue
            last, new = proposal
            change = words[first - 1 : last + 1], tuple(map(spell, new))
            if change not in self._tried and change[1] != words[first:last]:
                self._tried.add(change)
                self._on_trial[child := (*genes[:first], *new, *genes[last:])] = change
                return child
        return genes

    def learn(self, improved: Sequence[Chromosome]) -> None:
        """A change that helped may be made to other individuals too."""
        self._tried.difference_update(map(self._on_trial.get, improved))
        self._on_trial.clear()

    def _pick[T](self, options: Sequence[T]) -> T:
        return options[int(self._random() * len(options))]

    def _end(self, words: Phrase, first: int) -> int:
        return min(first + _SIZES[int(self._random() * len(_SIZES))], len(words) - 1)

    def _bridge(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        """What another candidate has between this word and a later one."""
        if runs := self._bridges.get(words[first - 1]):
            run, ahead = self._pick(runs), words[first : first + _LONGEST_BRIDGE + 1]
            if (right := self._words[run.stop]) in ahead:
                return first + ahead.index(right), run
        return None

    def _extend(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        """What another candidate has after the word on the left, or before that on the right."""
        last = self._end(words, first)
        left = self._random() < 0.5
        runs = self._after.get(words[first - 1]) if left else self._before.get(words[last])
        if not runs:
            return None
        run = self._pick(runs)
        # Otherwise it repeats a word, or is a smaller change in disguise.
        differs = self._words[run[0]] != words[first] and self._words[run[-1]] != words[last - 1]
        return (last, run) if differs else None

    def _inflect(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        relatives = self._relatives.get(stem(words[first]))
        return (first + 1, [self._pick(relatives)]) if relatives else None

    def _move(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        middle = self._end(words, first)
        last = self._end(words, self._end(words, middle))
        return last, genes[middle:last] + genes[first:middle]

    def _insert(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        return first, [self._pick(self._genome.vocabulary)]

    def _delete(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        return self._end(words, first), ()

    def _look_up(self, genes: Chromosome, words: Phrase, first: int) -> Proposal:
        return min(first + 1, self._end(words, first)), [self._genome.from_outside(self._rng)]
