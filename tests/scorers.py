"""Scoring functions of a few lines, and a way to refine one row under them."""

import zlib
from difflib import SequenceMatcher

import fusion


def refine_one(candidates, metric, source="source", **settings):
    return fusion.refine([source], [candidates], metric=metric, **settings)[0]


def each(score):
    return lambda sources, texts: [score(text) for text in texts]


def arbitrary(sources, texts):
    """Unrelated scores for related texts, so that no edit can be judged apart from the others."""
    return [zlib.crc32(f"{s}|{t}".encode()) / 2**32 for s, t in zip(sources, texts, strict=True)]


def closeness_to(target):
    return each(lambda text: SequenceMatcher(None, target, text, autojunk=False).ratio())


def wanting(target, candidates):
    """Makes the first candidate the base, and then leads to the target."""

    def score(text):
        closeness = SequenceMatcher(None, target, text, autojunk=False).ratio()
        return closeness - (text in candidates[1:])

    return each(score)
