"""Guards on candidates: which a search may borrow from, and which it may start from.

Each check is given the candidates that passed those before it, duplicates included, and returns
the ones that it objects to. The pool's majority, and the source, say what is normal.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import median_high, median_low
from typing import NamedTuple

from fusion.text.language import foreign
from fusion.text.literals import literals, without_literals
from fusion.text.paragraphs import paragraphs
from fusion.text.words import Words

_NOT_A_LETTER = re.compile(r"[\W_]+")
_REPEATED = re.compile(r"(.{1,100}?)\1{3,}", re.DOTALL)
_SENTENCE_END = re.compile(r"""[.!?…。！？؟।][\s"'“”„‘’«»)\]）」』]*$""")
_PREAMBLE = re.compile(r"[^:：]{1,100}(?::\s|：)")

# Differences of fewer characters are everyday variation, however short the sentence.
_SLACK = 20


class Screened(NamedTuple):
    usable: list[int]
    bases: list[int]
    """The usable candidates that keep the source's literals."""
    flags: list[str]
    set_aside: dict[int, str]
    """The flag that each unsound candidate earned."""


class _Row(NamedTuple):
    source: str
    texts: Sequence[str]
    words: Mapping[str, Words]
    language: str


def screen(
    source: str,
    candidates: Sequence[str],
    cut_off: Sequence[bool],
    words: Mapping[str, Words],
    language: str = "",
) -> Screened:
    """`words` has each candidate's words, and `language` is the target language if it is known."""
    usable = list(range(len(candidates)))
    set_aside: dict[int, str] = {}

    def reject(flag: str, positions: list[int]) -> None:
        for position in positions:
            set_aside.setdefault(position, flag)
        # If nothing is sound, those that got furthest are used.
        if len(positions) < len(usable):
            usable[:] = [position for position in usable if position not in positions]

    reject("empty_candidate", [i for i in usable if not candidates[i].strip()])
    reject("cut_off_candidate", [i for i in usable if cut_off[i]])
    row = _Row(source, [candidates[i] for i in usable], words, language)
    for flag, check in _CHECKS:
        if unsound := check(row):
            reject(flag, [i for i in usable if candidates[i] in unsound])
            row = row._replace(texts=[candidates[i] for i in usable])
    flags = list(dict.fromkeys(set_aside.values()))
    if len(set_aside) == len(candidates):
        flags.append("no_sound_candidate")
    missing = _missing_literals(source, row.texts)
    fewest = min(missing)
    if any(missing):
        flags.append("incomplete_candidate")
    bases = [i for i, count in zip(usable, missing, strict=True) if count == fewest]
    return Screened(usable, bases, flags, set_aside)


def _looping(row: _Row) -> Collection[str]:
    def longest_repetition(text: str) -> int:
        return max((len(match[0]) for match in _REPEATED.finditer(text)), default=0)

    def suspect(text: str) -> bool:
        words = row.words[text].words
        return 8 * len(set(pairwise(words))) < 7 * len(words) - 8 or max(map(len, words)) > 30

    repeats = {text: longest_repetition(text) for text in set(row.texts) if suspect(text)}
    if max(repeats.values(), default=0) < _SLACK:
        return ()
    allowed = _SLACK + 3 * longest_repetition(row.source)
    return [text for text, length in repeats.items() if length >= allowed]


def _copies(row: _Row) -> list[str]:
    source = _letters(row.source)
    return [t for t in row.texts if t == row.source or (source and _letters(t) == source)]


@lru_cache(maxsize=256)
def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text).casefold()


def _untranslated(row: _Row) -> Collection[str]:
    copies = _copies(row)
    return copies if copies and not _copying_is_normal(row, len(copies)) else ()


def _translated_name(row: _Row) -> Collection[str]:
    """What most candidates copy needs no translation, unless it reads like a sentence."""
    copies = _copies(row)
    if 2 * len(copies) <= len(row.texts) or _is_prose(row.source):
        return ()
    return [text for text in row.texts if text not in copies]


def _copying_is_normal(row: _Row, copies: int) -> bool:
    if 2 * copies > len(row.texts) or not any(map(str.isalpha, without_literals(row.source))):
        return True
    return 2 * copies == len(row.texts) > 2 and not _is_prose(row.source)


def _is_prose(text: str) -> bool:
    words = Words(without_literals(text)).words
    return sum(word[:1].isalpha() and word == word.lower() for word in words) >= 2


def _wrong_language(row: _Row) -> Collection[str]:
    return foreign([row.words[text] for text in row.texts], row.language)


def _overlong(row: _Row) -> Collection[str]:
    usual = median_low(map(len, row.texts))
    longest = max(1.7 * usual, len(row.source)) + _SLACK
    unsound = [text for text in row.texts if len(text) > longest]

    if any("\n" in text for text in row.texts):
        wanted = len(paragraphs(row.source))
        plain = [text for text in row.texts if len(paragraphs(text)) <= wanted]
        unsound += [text for text in row.texts if plain and len(text) > max(map(len, plain)) + 10]

    if not _PREAMBLE.match(row.source):
        for text in row.texts:
            if len(text) > usual + 10 and (preamble := _PREAMBLE.match(text)):
                others = [other for other in row.texts if not _PREAMBLE.match(other)]
                known = {word.lower() for other in others for word in row.words[other].words}
                said = Words(preamble[0].lower()).words[1:-2]
                nearer = abs(len(text) - preamble.end() - usual) < (len(text) - usual) / 2
                if (
                    others
                    and nearer
                    and len(said) > 1
                    and 2 * sum(word in known for word in said) < len(said)
                ):
                    unsound.append(text)
    return unsound


def _stopped_short(row: _Row) -> Collection[str]:
    usual = median_high(map(len, row.texts))

    def stops_mid_sentence(text: str) -> bool:
        ended = sum(bool(_SENTENCE_END.search(other)) for other in row.texts)
        normal = 2 * ended >= len(row.texts) and _SENTENCE_END.search(row.source)
        return bool(normal and not _SENTENCE_END.search(text))

    def shorter_than_source(text: str) -> bool:
        # Characters compare well between alphabets, and bytes do with Chinese.
        return len(text) < len(row.source) or len(text.encode()) < len(row.source.encode())

    return [
        text
        for text in row.texts
        if len(text) < 0.75 * usual
        and (stops_mid_sentence(text) or len(text) < min(usual / 2, usual - _SLACK))
        and shorter_than_source(text)
    ]


def _missing_literals(source: str, texts: Sequence[str]) -> list[int]:
    """For each text, how many of the source's literals it lacks though half the pool has them."""
    if not (wanted := Counter(literals(source))):
        return [0] * len(texts)
    found = [literals(text) for text in texts]
    missing = [0] * len(texts)
    for literal, count in wanted.items():
        counts = [own.count(literal) for own in found]
        usual = min(count, median_high(counts))
        missing = [total + max(0, usual - own) for total, own in zip(missing, counts, strict=True)]
    return missing


_CHECKS: list[tuple[str, Callable[[_Row], Collection[str]]]] = [
    ("looping_candidate", _looping),
    ("untranslated_candidate", _untranslated),
    ("translated_name_candidate", _translated_name),
    ("wrong_language_candidate", _wrong_language),
    ("overlong_candidate", _overlong),
    ("cut_off_candidate", _stopped_short),
]
