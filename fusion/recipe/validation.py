"""From what a user gave to settings, or to one plain message."""

import difflib
from collections.abc import Mapping
from typing import Any

from pydantic import (
    ValidationError,
)

from fusion.errors import FusionError
from fusion.recipe.base import (
    Settings,
)
from fusion.recipe.commands import (
    Recipe,
)


def validate[S: Settings](kind: type[S], given: Mapping[str, Any]) -> S:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise FusionError(explain(error, kind)) from None


def explain(error: ValidationError, kind: type[Settings] = Recipe) -> str:
    """The first thing wrong with some settings, in one line."""
    problems = error.errors()
    # A misspelt key is also why a required one is missing.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = [part for part in problem["loc"] if isinstance(part, str) and part.islower()]
    key = ".".join(part for part in path if "[" not in part) or "".join(map(str, problem["loc"]))
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), kind.model_fields, n=1)
        return f"Unknown setting {key}." + (f" Did you mean {close[0]}?" if close else "")
    if problem["type"] == "missing":
        return f"The setting {key} is required."
    return f"Bad {key} {problem['input']!r}: {cause}." if key else f"Bad settings: {cause}."
