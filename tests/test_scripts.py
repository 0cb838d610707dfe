"""Words and spacing in every script."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from scorers import arbitrary, refine_one, wanting


def everything_tried(candidates, **settings):
    tried = []
    refine_one(candidates, lambda s, t: tried.extend(t) or arbitrary(s, t), **settings)
    return tried


@pytest.mark.parametrize("settings", [{"beam": 5}, {"budget": 50}])
@pytest.mark.parametrize(
    ("base", "donor", "target"),
    [
        ("我今天在学校看书。", "我昨天在学校写字。", "我昨天在学校看书。"),
        ("私は今日学校で本を読む。", "私は昨日学校で新聞を読む。", "私は昨日学校で本を読む。"),
        ("ฉันชอบกินข้าวที่บ้าน", "เขาชอบกินข้าวที่โรงเรียน", "เขาชอบกินข้าวที่บ้าน"),
        ("我用 iPhone 在家看书", "我用 Android 在家写字", "我用 Android 在家看书"),
        # Punctuation changes apart from its word.
        ("Der Hund bellt.", "Ein Hund bellt!", "Der Hund bellt!"),
        ("Er sagt dass es geht", "Sie sagt, dass es geht", "Er sagt, dass es geht"),
        ("Er sagt, dass es geht", "Sie sagt dass es geht", "Er sagt dass es geht"),
        # A no-break space comes and goes with its mark.
        ("Il vient demain.", "Elle vient demain\u202f!", "Il vient demain\u202f!"),
        ("Il vient demain\u00a0?", "Elle vient demain.", "Il vient demain."),
        ("Il dit «\u00a0oui\u00a0» ici", "Elle dit « non » ici", "Il dit «\u00a0non\u00a0» ici"),
        ("Heute bellt er laut", "Sehr oft bellt er", "Heute bellt er"),
        # A line break is neither doubled nor lost.
        ("Titel\nText hier", "Titel neu\nText da", "Titel neu\nText hier"),
        ("Titel\nText hier", "Titel\nNeuer Text da", "Titel\nNeuer Text hier"),
        ("Titel\nNeuer Text hier", "Titel Text da", "Titel\nText hier"),
        ("Gut 👩‍👩‍👧 so weit", "Gut 👩‍👩‍👦 so nah", "Gut 👩‍👩‍👦 so weit"),
    ],
)
def test_an_edit_is_spaced_as_its_language_is(base, donor, target, settings):
    pool = [base, donor]
    result = refine_one(pool, wanting(target, pool), **settings)
    assert result.translation == "".join(span.text for span in result.origins) == target


def pools_of(pieces, joiner):
    text = st.lists(st.sampled_from(pieces), min_size=1, max_size=8).map(joiner.join)
    return st.lists(text, min_size=2, max_size=4)


@given(pools_of(["我", "今天", "学校", "看书", "，", "。", "AI", "です", "บ้าน"], ""), st.booleans())
def test_no_space_appears_in_a_pool_that_has_none(pool, paper):
    assert " " not in "".join(everything_tried(pool, beam=5 if paper else None))


@given(pools_of(["der", "Hund", "bellt,", "(laut)", "„so“", "5", "–"], " "), st.booleans())
def test_words_are_never_glued_and_spaces_never_doubled(pool, paper):
    for text in everything_tried(pool, beam=5 if paper else None, guards=False):
        assert text == " ".join(text.split())
        assert set(regex.findall(r"\w+", text)) <= set(regex.findall(r"\w+", " ".join(pool)))


@given(pools_of(["e\u0301", "e", "👍🏽", "👍", "👩‍👧", "🇩🇪", "🇫🇷", "क्षि", "น้ำ", " ", "中"], ""))
def test_no_edit_splits_a_grapheme(pool):
    whole = {grapheme for text in pool for grapheme in regex.findall(r"\X", text)}
    for text in everything_tried(pool, budget=30, guards=False):
        assert set(regex.findall(r"\X", text)) <= whole
