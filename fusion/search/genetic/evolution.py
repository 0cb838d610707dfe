"""The algorithm itself: select, cross, mutate and score, a generation at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, cycle, islice
from operator import attrgetter
from random import Random
from typing import NamedTuple

from fusion.search.genetic.aligned import Aligned
from fusion.search.genetic.genome import Chromosome, Genome
from fusion.search.genetic.published import Published
from fusion.search.genetic.settings import Evolution
from fusion.search.protocol import UNSCORED, Choice, Search

Operators = Aligned | Published


class Individual(NamedTuple):
    score: float
    text: str
    genes: Chromosome


_fitness = attrgetter("score")


def evolve(
    genome: Genome,
    founders: Sequence[Individual],
    best: Choice,
    settings: Evolution,
    rng: Random,
    noise: float,
    goes_on: Callable[[float], bool],
) -> Search[Choice]:
    """The best individual ever seen. `goes_on` is told its score at each generation."""
    if not genome.vocabulary:
        goes_on(best.score)
        return best
    operators = (Aligned if settings.operators == "aligned" else Published)(genome, settings, rng)
    ranked = sorted(founders, key=_fitness, reverse=True)
    ranked = [founder._replace(genes=operators.lay_out(founder.genes)) for founder in ranked]
    population = sorted(islice(cycle(ranked), settings.population), key=_fitness, reverse=True)
    stale = 0
    for generation in count():
        if (
            not goes_on(best.score)
            or generation == settings.generations
            or stale == settings.patience > 0
        ):
            break
        kept = list({one.text: one for one in population}.values())[: settings.elite]
        born = []
        for parent, genes in _breed(population, operators, settings, rng):
            if genes != parent.genes and (text := genome.express(genes)):
                born.append((parent, genes, text))
            else:
                kept.append(parent)
        scores = yield [text for _, _, text in born]
        before, improved = best.score, []
        for (parent, genes, text), score in zip(born, scores, strict=True):
            if score > parent.score + noise:
                improved.append(genes)
            kept.append(Individual(score, text, genes) if score > UNSCORED else parent)
            if score > best.score:
                best = Choice(text, score, genome.origins(genes))
        operators.learn(improved)
        population = sorted(kept, key=_fitness, reverse=True)
        stale = 0 if best.score > before + noise else stale + 1
    return best


def _breed(
    ranked: list[Individual], operators: Operators, settings: Evolution, rng: Random
) -> Iterator[tuple[Individual, Chromosome]]:
    """Each child's genes, and the parent that takes its place if it is not viable."""
    random, size = rng.random, settings.population - settings.elite
    # The rank of the fittest of k drawn with replacement is the least of k uniform numbers.
    power = 1 / settings.tournament
    parents = [ranked[int(len(ranked) * (1 - (1 - random()) ** power))] for _ in range(size)]
    children = [parent.genes for parent in parents]
    for place in range(0, size - 1, 2):
        if random() < settings.crossover_rate:
            children[place : place + 2] = operators.cross(*children[place : place + 2])
    return zip(parents, map(operators.mutate, children), strict=True)
