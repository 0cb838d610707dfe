"""From a language tag to its English name, or to a model's own code for it."""

from collections.abc import Iterable

import langcodes

from fusion.errors import FusionError

# Another region is near enough. Another script, or a related language, is not.
_NEAR = 9


def _parse(tag: str) -> langcodes.Language:
    if not langcodes.tag_is_valid(tag):
        raise FusionError(f"{tag} is not a known language code.")
    return langcodes.get(langcodes.standardize_tag(tag, macro=True))


def standard_tag(tag: str) -> str:
    return str(_parse(tag))


def english_name(tag: str) -> str:
    """A script is named only where it is not the one that the language always has."""
    return _parse(tag).display_name()


def closest_code(tag: str, codes: Iterable[str], model: str) -> str:
    by_tag = {standard_tag(code): code for code in sorted(codes) if langcodes.tag_is_valid(code)}
    if (match := langcodes.closest_supported_match(_parse(tag), list(by_tag), _NEAR)) is None:
        raise FusionError(f"{model} has no code for {english_name(tag)} ({tag}).")
    return by_tag[match]
