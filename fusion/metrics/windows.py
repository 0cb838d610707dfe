"""Scores a pair that is too long for a model as the mean over its aligned windows."""

import math
from collections.abc import Callable, Generator, Sequence

from fusion.metrics.steps import Sentence, Steps
from fusion.text.windows import Alignment

# Room for uneven cuts, and for hypotheses that are longer than any candidate.
_HEADROOM = 1.25
_ATTEMPTS = 4


class _Layout:
    """How one sentence is cut. Each window remembers its scores, so an edit costs one window."""

    def __init__(self, sentence: Sentence, count: int) -> None:
        if count == 1:
            self.cut: Callable[[str], list[str]] = lambda text: [text]
            self.windows = [Sentence(sentence.source, pool=sentence.pool)]
        else:
            alignment = Alignment(sentence.source, count)
            self.cut = alignment.cut
            pools = zip(*map(self.cut, sentence.pool), strict=True)
            self.windows = [
                Sentence(source, pool=pool)
                for source, pool in zip(alignment.windows, pools, strict=True)
            ]

    def mean(self, pieces: list[str]) -> float:
        if len(pieces) == 1:
            return self.windows[0].scores[pieces[0]]
        pairs = zip(self.windows, pieces, strict=True)
        total = sum(len(window.source) * window.scores[piece] for window, piece in pairs)
        return total / sum(len(window.source) for window in self.windows)

    def overflow(self, pieces: list[str]) -> float:
        return max(map(lambda window, piece: window.too_long.get(piece, 0), self.windows, pieces))


class InWindows:
    """A sentence's first request, its candidates, settles its windows, so that scores compare."""

    def __init__(self, steps: Callable[[Sequence[Sentence], Sequence[str]], Steps]) -> None:
        self._steps = steps

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        rows = list(zip(sentences, translations, strict=True))
        fresh = {s: _Layout(s, 1) for s in dict.fromkeys(sentences) if self not in s.prepared}
        for attempts_left in reversed(range(_ATTEMPTS)):
            layouts: list[_Layout] = [fresh.get(s) or s.prepared[self] for s in sentences]
            cuts = [layout.cut(text) for layout, text in zip(layouts, translations, strict=True)]
            yield from self._score_windows(layouts, cuts)
            overflows = list(map(_Layout.overflow, layouts, cuts))
            counts: dict[Sentence, int] = {}
            for sentence, layout, overflow in zip(sentences, layouts, overflows, strict=True):
                if overflow and attempts_left and sentence in fresh:
                    needed = math.ceil(len(layout.windows) * overflow * _HEADROOM)
                    # Past this many, more windows would only repeat a text that cannot be cut.
                    most = max(map(len, [sentence.source, *sentence.pool])) // 16 + 2
                    counts[sentence] = max(counts.get(sentence, 0), min(needed, most))
            if not counts:
                break
            fresh.update({s: _Layout(s, count) for s, count in counts.items()})
        for sentence, layout in fresh.items():
            sentence.prepared[self] = layout
            sentence.windowed |= len(layout.windows) > 1
        for (sentence, text), overflow in zip(rows, overflows, strict=True):
            if overflow:
                sentence.note_overflow(text, overflow)
        return list(map(_Layout.mean, layouts, cuts))

    def _score_windows(
        self, layouts: list[_Layout], cuts: list[list[str]]
    ) -> Generator[None, None, None]:
        unseen = {
            (window, piece): None
            for layout, pieces in zip(layouts, cuts, strict=True)
            for window, piece in zip(layout.windows, pieces, strict=True)
            if piece not in window.scores
        }
        if unseen:
            scores = yield from self._steps(*zip(*unseen, strict=True))
            for (window, piece), score in zip(unseen, scores, strict=True):
                window.scores[piece] = score
