"""QE-fusion (Vernikos and Popescu-Belis, 2024): beam search over the candidates' differences."""

from fusion.search.protocol import UNSCORED, Choice, Search
from fusion.text.drafts import Draft, Editor
from fusion.text.edits import Edit, differences


def beam_search(editor: Editor, start: Choice, width: int) -> Search[Choice]:
    """The best text found by going through the base's spans from left to right."""
    beam: dict[str, tuple[Edit, ...]] = {start.text: ()}
    scores = {start.text: start.score}
    drafts: dict[str, Draft] = {}

    for group in _by_span(editor):
        new = {}
        for made in list(beam.values()):
            if made and made[-1].clashes_with(group[0]):
                continue
            for edit in group:
                if not (draft := editor.apply((*made, edit))):
                    continue
                # Of two routes to one text, the one that ends sooner leaves more edits open.
                rival = beam.get(draft.text)
                if rival is None or (rival and edit.last < rival[-1].last):
                    beam[draft.text] = (*made, edit)
                if draft.text not in scores:
                    new[draft.text] = draft
        scores.update(zip(new, (yield list(new)), strict=True))
        drafts |= new
        # The sort is stable, so an edit that gains nothing does not displace its parent.
        kept = sorted(beam, key=scores.__getitem__, reverse=True)[:width]
        beam = {text: beam[text] for text in kept if scores[text] > UNSCORED}

    best = next(iter(beam))
    return Choice(best, scores[best], drafts[best].origins) if best in drafts else start


def _by_span(editor: Editor) -> list[list[Edit]]:
    """The distinct alternatives to each span of the base, left to right."""
    groups: dict[tuple[int, int], dict[tuple[str, ...], Edit]] = {}
    for donor in editor.donors:
        for edit in differences(editor.base, editor.pool[donor], donor):
            groups.setdefault((edit.first, edit.last), {}).setdefault(edit.words, edit)
    return [list(groups[span].values()) for span in sorted(groups)]
