"""Pairs that are too long for a model, and segments of several paragraphs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scorers import each, refine_one

import fusion
from fusion.text.windows import Alignment


@pytest.mark.parametrize(("words", "flags"), [(504, []), (505, ["windowed"])])
def test_a_pair_is_cut_into_windows_only_if_the_model_cannot_read_it_whole(kiwi, words, flags):
    result = refine_one(["baba dada fafa gaga"], kiwi, "baba " * words)
    assert result.flags == flags


def test_every_word_of_a_long_pair_counts(kiwi):
    metric = fusion.load_metric(kiwi)
    source, text = ["baba", "dada", "fafa."] * 300, ["kaka", "lala", "mama."] * 300

    def score(source, text):
        result = refine_one([" ".join(text)], metric, " ".join(source), guards=False)
        assert result.flags == ["windowed"]
        return result.score

    scores = []
    for place in (0, 450, 897):
        scores.append(score([*source[:place], "zuzu", *source[place + 1 :]], text))
        scores.append(score(source, [*text[:place], "zuzu", *text[place + 1 :]]))
    assert score(source, text) not in scores


def test_the_end_of_a_long_pair_is_fused():
    source = "The weather is fine today. " * 40 + "The dog barks. It is late. The cat sleeps."
    opening = "Das Wetter ist heute schön. " * 40
    endings = [
        "Der Hund bellt. Es ist spät. Die Steuer schläft.",
        "Der Tisch bellt. Es ist spät. Die Katze schläft.",
    ]
    result = refine_one([opening + end for end in endings], "similarity", source, budget=10)
    assert result.translation == opening + "Der Hund bellt. Es ist spät. Die Katze schläft."
    assert result.flags == ["windowed"]


def test_a_text_that_cannot_be_cut_is_flagged_and_not_fused(kiwi):
    pool = ["baba dada fafa gaga", "kaka dada fafa lala"]
    result = refine_one(pool, kiwi, "baba" * 2000)
    assert "too_long" in result.flags
    assert (result.translation in pool, result.calls) == (True, 2)


def test_a_fusion_that_outgrows_the_model_is_not_chosen(kiwi):
    pool = ["baba dada fafa", "gaga baba dada fafa", "baba dada fafa kaka", "baba lala dada fafa"]
    result = refine_one(pool, {kiwi: 1e-6, each(len): 1}, "baba " * 504, beam=5)
    assert len(result.translation.split()) == 4


texts = st.lists(st.sampled_from(["Ab", "cde", "f.", "G!", "\n"]), min_size=1).map(" ".join)


@given(texts, texts, st.integers(2, 5))
def test_windows_leave_out_no_word(source, translation, count):
    alignment = Alignment(source, count)
    for text, windows in (source, alignment.windows), (translation, alignment.cut(translation)):
        assert len(windows) == count
        assert text in windows or "".join("".join(windows).split()) == "".join(text.split())


def test_windows_pair_sentence_with_sentence():
    alignment = Alignment("One is here. Two is here as well. Three too. Four is the last one.", 2)
    assert alignment.windows[0] == "One is here. Two is here as well."
    assert alignment.cut("Eins ist da. Zwei auch. Drei ist auch da. Vier am Ende.") == [
        "Eins ist da. Zwei auch.",
        "Drei ist auch da. Vier am Ende.",
    ]


def test_paragraphs_are_refined_one_by_one_when_the_candidates_agree_on_them():
    pairs = []

    def good_words(sources, texts):
        pairs.extend(zip(sources, texts, strict=True))
        return [text.count("gut") for text in texts]

    pool = ["eins gut gut\r\n\r\nzwei übel", "eins übel übel\nzwei gut"]
    result = refine_one(pool, good_words, "first part\n\nsecond part")
    assert result.translation == "eins gut gut\r\n\r\nzwei gut"
    assert {(source, text[:4]) for source, text in pairs} == {
        ("first part", "eins"),
        ("second part", "zwei"),
    }
    pairs.clear()
    refine_one([*pool, "eins gut und zwei gut"], good_words, "first part\n\nsecond part")
    assert {source for source, _ in pairs} == {"first part\n\nsecond part"}
