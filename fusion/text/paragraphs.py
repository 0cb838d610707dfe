"""Paragraphs: the lines of a segment that are not blank."""

import re

_PARAGRAPH = re.compile(r"\S(?:[^\n]*\S)?")


def paragraphs(text: str) -> list[str]:
    return _PARAGRAPH.findall(text)


def breaks(text: str) -> list[str]:
    """The space before, between and after the paragraphs."""
    return _PARAGRAPH.split(text)
