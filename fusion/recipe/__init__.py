"""Every setting, defined once for the command line, recipes and Python."""

from fusion.recipe.base import Scoring
from fusion.recipe.commands import (
    DEFAULT_METRIC,
    Doctor,
    Evaluate,
    Execution,
    Job,
    Measuring,
    Recipe,
    Refine,
    Sample,
    Score,
)
from fusion.recipe.sampling import Sampling
from fusion.recipe.searching import Searching
from fusion.recipe.validation import explain, validate

__all__ = [
    "DEFAULT_METRIC",
    "Doctor",
    "Evaluate",
    "Execution",
    "Job",
    "Measuring",
    "Recipe",
    "Refine",
    "Sample",
    "Sampling",
    "Score",
    "Scoring",
    "Searching",
    "explain",
    "validate",
]
