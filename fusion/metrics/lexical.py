"""BLEU, chrF and TER, through sacrebleu.

Its private methods are the only way to prepare a reference once and to add up a corpus in shards.
The tests hold the results equal to those of its public ones.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from fusion.errors import FusionError
from fusion.metrics import ngrams
from fusion.metrics.base import Metric, Tally
from fusion.metrics.mbr import Comparisons, Contest, Matrix
from fusion.metrics.ngrams import Counts
from fusion.metrics.steps import Sentence, Steps, unprepared

_KANA_HAN_HANGUL = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")
_TINY = 1e-100
"""In place of a divisor of 0, where what is divided is 0 too."""


class Lexical(Metric):
    reads_references = needs_references = reads_any_length = True
    scale = 0.0, 100.0

    def __init__(self, name: str, line: Any, corpus: Any = None) -> None:
        """`line` and `corpus` are sacrebleu's metrics for a sentence and for a corpus."""
        self.name, self._line, self._corpus = name, line, corpus or line
        self._line.num_refs = 1

    @property
    def signature(self) -> str:
        return str(self._line.get_signature())

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        yield from ()
        from_counts = self._line._compute_score_from_stats
        return [from_counts(counts).score for counts in self._count(sentences, translations)]

    def tally(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Tally:
        counts = self._count(sentences, translations)
        return Tally([sum(column) for column in zip(*counts, strict=True)], 0)

    def corpus_score(self, sums: Sequence[float]) -> float:
        return float(self._corpus._compute_score_from_stats(list(sums)).score)

    @property
    def corpus_signature(self) -> str:
        self._corpus.num_refs = self._line.num_refs
        return str(self._corpus.get_signature())

    def _check_script(self, references: Iterable[str]) -> None:
        """Refuses text that the metric would give a wrong figure for."""

    def _count(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> list[Any]:
        metric = self._line
        self._check_script(text for sentence in sentences for text in sentence.references)
        for sentence in unprepared(sentences, self):
            # This also notes the number of references, for the signature.
            (sentence.prepared[self],) = metric._cache_references(
                [[r] for r in sentence.references]
            )
        return [
            metric._compute_segment_statistics(metric._preprocess_segment(text), s.prepared[self])
            for s, text in zip(sentences, translations, strict=True)
        ]


class Ter(Lexical):
    scale = 100.0, 0.0

    def __init__(self) -> None:
        super().__init__("ter", TER())


class _View(NamedTuple):
    """A way to read a text as an array of characters or words, and the orders that count."""

    units: Callable[[str], bytes]
    unit: type[np.unsignedinteger]
    orders: int


class _NgramMetric(Lexical):
    can_aggregate = is_cheap = True
    _views: list[_View]

    @abstractmethod
    def _from_counts(self, matches: Counts, own: Counts, theirs: Counts) -> Matrix:
        """From (orders, hypotheses, references) matches, and each side's (orders, texts) totals."""

    def compare(self, contests: Sequence[Contest], aggregate: bool) -> Comparisons:
        yield from ()
        self._check_script(text for contest in contests for text in contest.members)
        counted = [self._matches(view, contests, aggregate) for view in self._views]
        return [
            self._from_counts(
                *(views[0] if len(views) == 1 else map(np.concatenate, zip(*views, strict=True)))
            )
            for views in zip(*counted, strict=True)
        ]

    def _matches(
        self, view: _View, contests: Sequence[Contest], aggregate: bool
    ) -> Iterable[tuple[Counts, Counts, Counts]]:
        key = view, aggregate
        within = [not aggregate and c.hypotheses == c.members for c in contests]
        groups = []
        for (sentence, hypotheses, members, _), same in zip(contests, within, strict=True):
            groups += [members] * (key not in sentence.prepared) + [hypotheses] * (not same)
        units = (list(map(view.units, group)) for group in groups)
        grams = ngrams.extract(units, view.unit, view.orders)
        for (sentence, _, _, shares), same in zip(contests, within, strict=True):
            if key not in sentence.prepared:
                sentence.prepared[key] = ngrams.Pool(next(grams), shares if aggregate else None)
            pool = sentence.prepared[key]
            if same:
                yield pool.matches_within(), pool.totals, pool.totals
            else:
                found = next(grams)
                yield pool.matches(found), found.totals, pool.totals


class Chrf(_NgramMetric):
    def __init__(self, name: str) -> None:
        metric = CHRF(word_order=name.count("+"))
        super().__init__(name, metric)
        self._views = [_View(_characters, np.uint32, metric.char_order)]
        if metric.word_order:
            words = _words_by_piece(metric._remove_punctuation)
            self._views.append(_View(words, np.uint64, metric.word_order))

    def _from_counts(self, matches: Counts, own: Counts, theirs: Counts) -> Matrix:
        # Both are sums over the orders that both texts have. The others have no matches.
        precision = np.einsum("nhr,nh->hr", matches, 1 / np.maximum(own, _TINY))
        if theirs is own:
            recall = precision.T
        else:
            recall = np.einsum("nhr,nr->hr", matches, 1 / np.maximum(theirs, _TINY))
        orders = np.sign(own).T @ np.sign(theirs)
        weight = self._line.beta**2
        divisor = np.maximum((weight * precision + recall) * orders, _TINY)
        scores: Matrix = 100 * (1 + weight) * precision * recall / divisor
        return scores


class Bleu(_NgramMetric):
    def __init__(self, name: str, target_language: str, tokenize: str | None) -> None:
        choice = {"tokenize": tokenize} if tokenize else {"trg_lang": target_language}
        try:
            # Without effective order, an exact match of under four words scores 0.
            line = BLEU(**choice, effective_order=True)
        except OSError as error:
            raise FusionError(
                f"sacrebleu could not get the {tokenize} tokenizer: {error}. With no network, copy "
                "~/.sacrebleu/models from a machine that has used it."
            ) from error
        super().__init__(name, line, BLEU(**choice))
        self._tokenizer_in_doubt = not target_language and not tokenize
        if line.tokenizer_signature == "13a":
            # It is slow, and never looks across a space.
            words = _words_by_piece(lambda piece: line.tokenizer(piece).split())
        else:
            tokens = _words_by_piece(str.split)

            def words(text: str) -> bytes:
                return tokens(line._preprocess_segment(text))

        self._views = [_View(words, np.uint64, line.max_ngram_order)]

    def _check_script(self, references: Iterable[str]) -> None:
        if not self._tokenizer_in_doubt:
            return
        text = "".join(references)
        if 3 * len(_KANA_HAN_HANGUL.findall(text)) > len(text):
            raise FusionError(
                "BLEU on Chinese, Japanese or Korean needs --lang, such as en-zh, to find words."
            )
        self._tokenizer_in_doubt = not text.strip()

    def _from_counts(self, matches: Counts, own: Counts, theirs: Counts) -> Matrix:
        product, stand_in = np.ones(matches.shape[1:]), np.ones(matches.shape[1:])
        for found, total in zip(matches, own[:, :, None], strict=True):
            # Exponential smoothing: the k-th order with no match counts as 1 / 2**k matches.
            stand_in[(found == 0) & (total > 0)] /= 2
            product *= np.where(total, np.where(found, found, stand_in) / np.maximum(total, 1), 1)
        orders = np.maximum(np.sign(own).sum(0), 1)[:, None]
        shortfall = np.minimum(1 - theirs[0] / np.maximum(own[0, :, None], 1), 0)
        scores: Matrix = 100 * np.exp(shortfall + np.log(product) / orders) * (matches[0] > 0)
        return scores


def load(name: str, target_language: str = "", tokenize: str | None = None) -> Lexical:
    if name.endswith("bleu"):
        return Bleu(name, target_language, "flores200" if name == "spbleu" else tokenize)
    return Ter() if name == "ter" else Chrf(name)


def _characters(text: str) -> bytes:
    return "".join(text.split()).encode("utf-32-le", "surrogatepass")


def _words_by_piece(split: Callable[[str], list[str]]) -> Callable[[str], bytes]:
    """Reads a text as its words' hashes. `split` finds the words in what lies between spaces."""

    @lru_cache(maxsize=1 << 16)
    def hashes(piece: str) -> bytes:
        return b"".join([hash(word).to_bytes(8, signed=True) for word in split(piece)])

    return lambda text: b"".join(map(hashes, text.rstrip().split(" ")))
