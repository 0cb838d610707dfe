"""A recipe file and its KEY=VALUE overrides, as plain settings."""

import posixpath
from collections.abc import Sequence
from typing import Any

import yaml

from fusion.errors import FusionError
from fusion.formats import storage

_UNSET = ("", "null", "~")


def read_recipe(name: str, overrides: Sequence[str]) -> dict[str, Any]:
    recipe = _tidy(_parse(storage.read(name), name) or {}, posixpath.dirname(name) or ".")
    if not isinstance(recipe, dict):
        raise FusionError(f"{name} must hold settings, as lines of `key: value`.")
    for override in overrides:
        path, equals, written = override.partition("=")
        if not equals:
            raise FusionError(f"Expected KEY=VALUE after the recipe, not {override!r}.")
        *parents, key = path.replace("-", "_").split(".")
        section = recipe
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        if written in _UNSET:
            section.pop(key, None)
        else:
            section[key] = _parse(written, override) if written[0] in "[{" else written
    return recipe


class _Loader(yaml.BaseLoader):
    """Leaves every value a string for its setting to read, so that `out: 007` is not 7."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FusionError(f"{origin}, line {line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise FusionError(f"{origin} is not UTF-8 text.") from error


def _tidy(value: Any, here: str, parent: str = "") -> Any:
    """Drops unset keys, accepts keys spelled as options, and expands $HERE."""
    if isinstance(value, dict):
        # Under `metric` the keys are names of models, in which a hyphen is a hyphen.
        return {
            key if parent == "metric" else key.replace("-", "_"): _tidy(item, here, key)
            for key, item in value.items()
            if parent == "metric" or item not in _UNSET
        }
    if isinstance(value, list):
        return [_tidy(item, here) for item in value]
    return here + value.removeprefix("$HERE") if value.startswith("$HERE/") else value
