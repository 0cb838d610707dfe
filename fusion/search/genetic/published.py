"""The paper's operators: one cut for both parents, and uniformly random words."""

from collections.abc import Sequence
from random import Random

from fusion.search.genetic.genome import EMPTY, Chromosome, Genome
from fusion.search.genetic.settings import Evolution

_GENES_PER_WORD = 2.2


class Published:
    def __init__(self, genome: Genome, settings: Evolution, rng: Random) -> None:
        self._genome, self._settings, self._rng = genome, settings, rng
        longest = max(map(len, genome.candidates.values())) - 2
        self._length = max(1, int(_GENES_PER_WORD * longest))

    def lay_out(self, genes: Chromosome) -> Chromosome:
        """An empty gene after each word, and more up to the one length that all have."""
        start, *words, end = genes
        slots = [gene for word in words for gene in (word, EMPTY)]
        return (start, *slots, *[EMPTY] * (self._length - len(slots)), end)

    def cross(self, mother: Chromosome, father: Chromosome) -> tuple[Chromosome, Chromosome]:
        cut = 1 + self._rng.randint(1, max(1, self._length - 3))
        return mother[:cut] + father[cut:], father[:cut] + mother[cut:]

    def mutate(self, genes: Chromosome) -> Chromosome:
        """Each rate is a gene's chance, times the chromosome's length."""
        rng, settings, length = self._rng, self._settings, len(genes) - 2
        rates = settings.mutation_rate, settings.deletion_rate, settings.insertion_rate
        for kind, rate in enumerate(rates):
            for _ in range(rng.binomialvariate(length, rate / length)):
                place = rng.randint(1, length)
                if (genes[place] == EMPTY) == (kind == 2):
                    genes = (
                        *genes[:place],
                        EMPTY if kind == 1 else self._word(),
                        *genes[place + 1 :],
                    )
        return genes

    def learn(self, improved: Sequence[Chromosome]) -> None:
        pass

    def _word(self) -> int:
        genome = self._genome
        index = self._rng.randrange(len(genome.vocabulary) + genome.outside)
        return (
            genome.vocabulary[index]
            if index < len(genome.vocabulary)
            else genome.from_outside(self._rng)
        )
