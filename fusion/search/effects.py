"""What the scores so far say about each edit: Bayesian regression on effects that add up."""

import math

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

# The share of an edit's variance that depends on the edits around it.
_CONTEXT = 0.03
# A scale learned from few scores may be far too small, as when a gain and a loss cancel.
_DOUBT = 3


class Effects:
    """A normal belief about every edit's effect on the score.

    Priors are in units of the metric's scale, which is learned too. So the advice is the same for
    any multiple of a metric.
    """

    def __init__(self, means: Vector, variances: Vector, most_observations: int) -> None:
        self._variances = variances
        self._count = 0
        self._surprise = 0.0
        # Row 0 is the mean that is due to the scores, and row 1 what is left of the prior's. Each
        # later row is what one observation took from the covariance, as a factor.
        self._table = np.zeros((2 + most_observations, len(means)))
        self._table[1] = means

    def observe(self, change: Vector, gain: float) -> None:
        """`change` is 1 for each edit that was made, and -1 for each that was undone."""
        table = self._table[: 2 + self._count]
        seen = table @ change
        prior = self._variances * change
        covariance = prior - seen[2:] @ table[2:]
        deviation = math.sqrt((covariance + _CONTEXT * prior) @ change)
        factor = self._table[2 + self._count] = covariance / deviation
        surprise = (gain - seen[0]) / deviation
        table[0] += surprise * factor
        table[1] -= seen[1] / deviation * factor
        self._surprise += surprise * surprise
        self._count += 1

    def expected_improvements(self, made: list[int], undoes: Vector) -> Vector:
        """For each edit, what trying it is worth, in units of the scale.

        Trying an edit that is in `made` undoes it. `undoes[i, j]` is 1 if edit j undoes `made[i]`.
        """
        table, prior = self._table[: 2 + self._count], self._variances
        if made:
            adds = np.ones(len(prior))
            adds[made] = 0
            table = table * adds - table[:, made] @ undoes
            prior = prior * adds + prior[made] @ undoes
        scale = math.sqrt(self._surprise / self._count) if self._surprise else 1.0
        mean = table[0] / scale + table[1]
        doubt = math.sqrt(1 + _DOUBT / max(1, self._count))
        # Softplus is within a few percent of the normal's own formula, which numpy lacks.
        spread = np.sqrt((1 + _CONTEXT) * prior - np.square(table[2:]).sum(0)) * (doubt / 1.74)
        improvements: Vector = spread * np.logaddexp(0, mean / spread)
        return improvements
