"""BLEU, chrF and TER, through sacrebleu.

Its private methods are the only way to prepare a reference once and to add up a corpus in shards.
The tests hold the results equal to those of its public ones.
"""

import re
from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF, TER

from fusion.errors import FusionError
from fusion.metrics.base import Metric, Tally
from fusion.metrics.steps import Sentence, Steps, unprepared

_KANA_HAN_HANGUL = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")


class Lexical(Metric):
    needs_references = True

    def __init__(self, name: str, target_language: str = "") -> None:
        self.name = name
        if name == "bleu":
            self._corpus = BLEU(trg_lang=target_language)
            # Without effective order, an exact match of under four words scores 0.
            self._line = BLEU(trg_lang=target_language, effective_order=True)
        else:
            self._corpus = self._line = {"chrf": CHRF, "ter": TER}[name]()
        self._line.num_refs = 1
        self._tokenizer_in_doubt = name == "bleu" and not target_language

    @property
    def signature(self) -> str:
        return str(self._line.get_signature())

    def utility(self, score: float) -> float:
        return 1 - score / 100 if self.name == "ter" else score / 100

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

    def _check_script(self, references: str) -> None:
        """BLEU's default tokenizer gives a figure for any text, but a wrong one for these."""
        if 3 * len(_KANA_HAN_HANGUL.findall(references)) > len(references):
            raise FusionError(
                "BLEU on Chinese, Japanese or Korean needs --lang, such as en-zh, to find words."
            )
        self._tokenizer_in_doubt = not references.strip()

    def _count(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> list[Any]:
        metric = self._line
        if self._tokenizer_in_doubt:
            self._check_script("".join(text for s in sentences for text in s.references))
        for sentence in unprepared(sentences, self):
            # This also notes the number of references, for the signature.
            (sentence.prepared[self],) = metric._cache_references(
                [[r] for r in sentence.references]
            )
        return [
            metric._compute_segment_statistics(metric._preprocess_segment(text), s.prepared[self])
            for s, text in zip(sentences, translations, strict=True)
        ]
