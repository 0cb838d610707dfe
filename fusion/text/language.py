"""Which candidates are in another language than the rest."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from fusion.text.literals import without_literals
from fusion.text.words import Words

_CODES = {"nb": "no", "fil": "tl"}
_ONLY_HAN = regex.compile(r"(?=.*\p{Han})[^\p{Hiragana}\p{Katakana}\p{Hangul}]*")
# Without kana, these cannot be told apart.
_WRITTEN_IN_HAN = ("zh", "ja", "wuu", "yue")
# A text is in the expected language if that is about as likely as any other, and is foreign only
# if another is far likelier.
_NATIVE_ODDS, _FOREIGN_ODDS = 2, 10
_FEWEST_WORDS = 3


def foreign(candidates: Sequence[Words], target: str) -> list[str]:
    """The texts that are not in the target language or, if it is not given, in that of most.

    A detector alone mistakes names, short texts and sister languages. So a text must also share few
    words with the candidates that are in the right language.
    """
    vocabularies = {words.text: _vocabulary(words) for words in dict.fromkeys(candidates)}
    first = vocabularies[candidates[0].text]
    if all(_shares_much(own, first) and _shares_much(first, own) for own in vocabularies.values()):
        return []
    chances = {text: _chances(text) for text in vocabularies}
    likeliest = {text: max(own, key=own.__getitem__) for text, own in chances.items()}
    expected = _CODES.get(target, target)
    if expected not in chances[candidates[0].text]:
        ((expected, votes),) = Counter(likeliest[words.text] for words in candidates).most_common(1)
        if 2 * votes <= len(candidates):
            return []

    def is_unlikely(text: str, odds: float) -> bool:
        return chances[text][likeliest[text]] > odds * chances[text][expected]

    natives = [text for text in vocabularies if not is_unlikely(text, _NATIVE_ODDS)]
    native_words = set[str]().union(*map(vocabularies.__getitem__, natives))
    return [
        text
        for text, own in vocabularies.items()
        if native_words
        and is_unlikely(text, _FOREIGN_ODDS)
        and not _shares_much(own, native_words)
        # A word or two are enough only in another script.
        and (len(own) >= _FEWEST_WORDS or set("".join(own)).isdisjoint("".join(native_words)))
    ]


def _vocabulary(words: Words) -> set[str]:
    return {word for word in words.words if word[:1].isalpha()}


def _shares_much(own: set[str], others: set[str]) -> bool:
    return 5 * len(own & others) >= 2 * len(own)


def _chances(text: str) -> dict[str, float]:
    ranked = _identifier().rank(without_literals(text))
    chances = dict(ranked)
    if ranked[0][0] in _WRITTEN_IN_HAN and _ONLY_HAN.fullmatch(text):
        return chances | dict.fromkeys(_WRITTEN_IN_HAN, ranked[0][1])
    return chances


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
