"""QE-fusion (Vernikos and Popescu-Belis, 2024): beam search over the candidates' differences."""

from collections.abc import Mapping
from typing import NamedTuple

from fusion.search.rerank import Choice
from fusion.search.scheduler import Search
from fusion.text.edits import Edit, origins, span_groups
from fusion.text.words import Words


class _Draft(NamedTuple):
    """The base with `edits` made. `head` is what they made of its body up to `end`."""

    head: str
    end: int
    edits: tuple[Edit, ...]


def fuse(pool: Mapping[int, str], base: int, base_score: float, width: int) -> Search[Choice]:
    """The best text found by swapping spans of the other candidates into `pool[base]`."""
    words = Words(pool[base])
    body = words.body
    beam = {pool[base]: _Draft("", 0, ())}
    scores = {pool[base]: base_score}

    for group in span_groups(words, {i: text for i, text in pool.items() if i != base}):
        start, end = group[0].start, group[0].end
        for draft in list(beam.values()):
            if draft.end > start:  # an earlier edit has rewritten part of this span
                continue
            for edit in group:
                head = draft.head + body[draft.end : start] + edit.text
                text = words.text(head + body[end:])
                # Of two routes to one text, the one that ends sooner leaves more edits open.
                if text.strip() and (text not in beam or end < beam[text].end):
                    beam[text] = _Draft(head, end, (*draft.edits, edit))
        if new := [text for text in beam if text not in scores]:
            scores.update(zip(new, (yield new), strict=True))
        # The sort is stable, so an edit that gains nothing does not displace its parent.
        kept = sorted(beam, key=scores.__getitem__, reverse=True)[:width]
        beam = {text: beam[text] for text in kept}

    text, draft = next(iter(beam.items()))
    return Choice(text, scores[text], origins(words, base, draft.edits))
