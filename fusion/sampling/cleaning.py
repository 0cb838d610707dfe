"""Takes from an LLM's reply the translation of one paragraph, and nothing else."""

import re

from fusion.text.paragraphs import paragraphs

# A template may open the block itself, and the token limit may come before it closes.
_REASONING = re.compile(
    r"\A.*</(?:think|thinking|reasoning)>|\A\s*<(?:think|thinking|reasoning)>.*", re.S
)
_RULE = re.compile(r"```\w*|[-*_]{3,}")
_ANNOUNCEMENT = re.compile(
    r"\**(?:(?:Sure|Certainly|Of course|Okay)\W+)?(?:(?:Here|This is|Below is|The)\b[^:]{0,60})?"
    r"\b[Tt]ranslat(?:ion|ed)\b[^:]{0,40}:\**\s+"
)
_NOTE = re.compile(
    r"\W*(?:Notes?|Explanation|Alternatively|Please note|Let me know|I hope|Hope this|Hinweis)\b"
    r"|\(.*\)$|.*\b[Tt]ranslat(?:ion|ed|es)\b"
)
_QUOTED = re.compile(r'["“„«]([^"“”„«»]*)["”“»]')


def clean(reply: str, source: str, language: str) -> str:
    """`language` is the target's English name. What the source has too is never removed."""
    if "</think" not in source and "<think" not in source:
        reply = _REASONING.sub("", reply)
    lines = [line for line in paragraphs(reply) if line == source or not _RULE.fullmatch(line)]
    if not lines:
        return ""
    if (lines[1:] and lines[0].rstrip("*").endswith((":", "：")) and ":" not in source) or (
        lines[1:] and _ANNOUNCEMENT.fullmatch(lines[0] + " ")
    ):
        del lines[0]
    # A model may break a long paragraph, so later lines stay until one reads like a note.
    end = next((n for n, line in enumerate(lines) if n and _NOTE.match(line)), len(lines))
    text = " ".join(lines[:end])
    if not re.search("[:：]", source):
        if announcement := _ANNOUNCEMENT.match(text):
            text = text[announcement.end() :]
        text = text.removeprefix(f"{language}: ") if language else text
    if (quoted := _QUOTED.fullmatch(text)) and not re.match(r"\W", source):
        return quoted[1].strip()
    return text
