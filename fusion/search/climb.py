"""The default fusion: one edit at a time, always the one whose trial is worth most."""

import math
from collections.abc import Mapping

import numpy as np

from fusion.search.effects import Effects
from fusion.search.protocol import UNSCORED, Choice, Search
from fusion.text.drafts import Editor
from fusion.text.edits import Edit, fine_differences

# Without a budget, the search ends when a call is worth less than this share of what rewriting the
# whole sentence would typically change, or after so many calls.
_LEAST_WORTH = 0.058
_MOST_CALLS = 64
# A paragraph is held to the standard of a sentence of this many characters.
_USUAL_SENTENCE = 100
# Candidates lend their edits, best first, until there are this many.
_ENOUGH_EDITS = 400
# The base won on its words, so losing them is expected to cost something.
_LOSS_PER_CHARACTER = 0.144
# The characters that a typical edit removes and adds.
_USUAL_EDIT = 14


def climb(
    editor: Editor, best: Choice, known: Mapping[str, float], noise: float, budget: int | None
) -> Search[Choice]:
    """`known` has every score so far, and `budget` is how many more the search may ask for."""
    edits, offers = _gather(editor, known)
    if not edits:
        return best
    calls = _MOST_CALLS if budget is None else budget
    length = min(len(best.text), _USUAL_SENTENCE)
    least_worth = _LEAST_WORTH * math.sqrt(length) if budget is None else 0.0
    effects = _prior(editor, edits, len(offers) + min(calls, 4 * len(edits)))
    for score, offer in offers:
        if score > UNSCORED:
            effects.observe(
                np.bincount(offer, minlength=len(edits)).astype(float), score - best.score
            )

    made: list[int] = []
    undoes = np.zeros((0, len(edits)))
    tried: list[int] = []
    banned: list[int] = []
    calls = min(calls, 4 * len(edits))
    while calls:
        worth = effects.expected_improvements(made, undoes)
        worth[tried + banned] = -1
        if worth[index := int(worth.argmax())] < least_worth:
            break
        tried.append(index)
        undone = [other for other in made if edits[other].clashes_with(edits[index])]
        trial = [other for other in made if other not in undone] + [index] * (index not in made)
        if not (draft := editor.apply([edits[other] for other in trial])):
            banned.append(index)
            continue
        is_new = draft.text not in known
        (score,) = yield [draft.text]
        calls -= is_new
        if score == UNSCORED:
            banned.append(index)
            continue
        if is_new:
            change = np.zeros(len(edits))
            change[index] = 1
            change[undone] = -1
            effects.observe(change, score - best.score)
        if score > best.score + noise:
            made, tried = trial, [index]
            best = Choice(draft.text, score, draft.origins, [edits[other] for other in made])
            clashes = [edits[other].clashes_with(edit) for other in made for edit in edits]
            undoes = np.array(clashes, float).reshape(len(made), len(edits))
    return best


def _gather(
    editor: Editor, known: Mapping[str, float]
) -> tuple[list[Edit], list[tuple[float, list[int]]]]:
    """The distinct edits, and for each donor its score and which of the edits are its own."""
    scores = {donor: known.get(editor.pool[donor].text, UNSCORED) for donor in editor.donors}
    edits: list[Edit] = []
    indices: dict[object, int] = {}
    offers = []
    for donor in sorted(scores, key=scores.__getitem__, reverse=True):
        if len(edits) >= _ENOUGH_EDITS:
            break
        offer = []
        for edit in fine_differences(editor.base, editor.pool[donor], donor):
            offer.append(indices.setdefault(edit.change, len(edits)))
            if offer[-1] == len(edits):
                edits.append(edit)
        if offer:
            offers.append((scores[donor], offer))
    return edits, offers


def _prior(editor: Editor, edits: list[Edit], most_observations: int) -> Effects:
    """A larger edit may do more, though less than in proportion. The unit is about a character."""
    words = editor.base.words
    removed = np.array([_size(words[edit.first : edit.last]) for edit in edits], float)
    added = [_size(edit.words) for edit in edits]
    variances = np.sqrt(_USUAL_EDIT * (removed + added))
    return Effects(-_LOSS_PER_CHARACTER * removed, variances, most_observations)


def _size(words: list[str] | tuple[str, ...]) -> int:
    return len("".join(words)) + len(words)
