"""The searches, through fusion.refine and scoring functions of a few lines."""

import zlib
from difflib import SequenceMatcher
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusion


def noise(sources, translations):
    """Unrelated scores for related texts, so that no edit can be judged apart from the others."""
    return [
        zlib.crc32(f"{s}|{t}".encode()) / 2**32 for s, t in zip(sources, translations, strict=True)
    ]


def closeness_to(target):
    return lambda sources, texts: [SequenceMatcher(None, target, t).ratio() for t in texts]


def refine_one(candidates, metric, **settings):
    return fusion.refine(["source"], [candidates], metric=metric, **settings)[0]


@pytest.mark.parametrize(
    ("candidates", "target"),
    [
        (["ein Hund bellt laut", "der Hund bellt leise"], "der Hund bellt laut"),
        (["a b c d", "a X b c d", "a b c d Y"], "a X b c d Y"),
        (["a b c d e", "b c d e", "a b c d"], "b c d"),
        (["b c", "a b c", "b c d"], "a b c d"),
        # Only the second "der" changes, and nothing inside "oder".
        (
            ["der Hund oder der Kater hier", "der Hund oder die Kater da"],
            "der Hund oder die Kater hier",
        ),
        # Edits of neighbouring words from different candidates.
        (["a b c d", "a X c d", "a b Y d"], "a X Y d"),
        ([" a\u00a0b  c\td ", "X b c d", "a b c Y"], " X\u00a0b  c\tY "),
        (["one two\n\nthree four", "one two 3 four", "1 two three four"], "1 two\n\n3 four"),
    ],
)
def test_fusion_reaches_a_text_that_no_candidate_has(candidates, target):
    def score(sources, texts):
        # The edits on offer depend on the base, so the first candidate is made the best.
        scores = zip(texts, closeness_to(target)(sources, texts), strict=True)
        return [0 if text in candidates[1:] else closeness for text, closeness in scores]

    result = refine_one(candidates, score)
    assert (result.base, result.translation, result.score) == (candidates[0], target, 1.0)


def test_origins_name_the_candidate_behind_each_span():
    result = refine_one(
        ["a b c d e", "a b c d e", "X b c d Z", "Q b c Y e"], closeness_to("a b c Y e")
    )
    assert result.origins == [("a b c", 0), (" Y", 3), (" e", 0)]


def test_rerank_scores_each_distinct_candidate_once():
    result = refine_one(["a b", "c d", "a b", "c e"], closeness_to("c e"), method="rerank")
    assert (result.translation, result.calls, result.origins) == ("c e", 3, [("c e", 3)])


def test_a_tie_keeps_the_first_candidate():
    assert refine_one(["a b c", "x b y"], lambda s, t: [1] * len(t)).translation == "a b c"


def test_a_wider_beam_crosses_a_valley():
    scores = {"a b c d e": 2, "X b Y d Z": 0, "X b c d e": 1, "X b Y d e": 9}
    found = [
        refine_one(
            ["a b c d e", "X b Y d Z"], lambda s, t: [scores.get(x, 0) for x in t], beam=beam
        )
        for beam in (1, 2)
    ]
    assert [result.translation for result in found] == ["a b c d e", "X b Y d e"]


def every_combination(base, candidates):
    """By brute force, and with none of the package's code."""
    words, spans = base.split(), {}
    for other in map(str.split, candidates):
        for kind, i, j, k, m in SequenceMatcher(None, words, other).get_opcodes():
            if kind != "equal":
                spans.setdefault((i, j), {None}).add(tuple(other[k:m]))
    for choice in product(*(spans[span] for span in sorted(spans))):
        edits = [(*s, new) for s, new in zip(sorted(spans), choice, strict=True) if new is not None]
        if all(left[1] <= right[0] for left, right in pairwise(edits)):
            edited = list(words)
            for i, j, new in reversed(edits):
                edited[i:j] = new
            if edited:
                yield " ".join(edited)


sentences = st.lists(st.sampled_from("abcd"), min_size=1, max_size=7).map(" ".join)


@given(st.lists(sentences, min_size=1, max_size=4))
def test_an_unbounded_beam_finds_the_best_combination(candidates):
    result = refine_one(candidates, noise, beam=10**9)
    combinations = list(set(every_combination(result.base, candidates)))
    assert result.score == max(noise(["source"] * len(combinations), combinations))
    assert result.calls == len({*combinations, *candidates})


messy = st.text(" \t\r\n\x0c\x1c\x85\u00a0\u2028ab.ä\u0301中🙂", max_size=14)
rows = st.lists(st.tuples(messy, st.lists(messy, max_size=5)), max_size=8)


@given(rows, st.sampled_from(["rerank", "fusion"]), st.integers(1, 5))
def test_each_row_is_answered_in_place_and_never_below_its_best_candidate(rows, method, beam):
    sources, pools = [source for source, _ in rows], [pool for _, pool in rows]
    results = fusion.refine(sources, pools, metric=noise, method=method, beam=beam)
    assert [(result.id, result.source) for result in results] == list(enumerate(sources))
    for source, pool, result in zip(sources, pools, results, strict=True):
        sound = [text for text in pool if text.strip()]
        if not source.strip():
            assert (result.translation, result.calls, result.flags) == ("", 0, ["blank_source"])
        elif sound:
            assert result.base_score == max(noise([source] * len(sound), sound))
            assert result.score == noise([source], [result.translation])[0] >= result.base_score
            assert result.translation.strip()
        else:
            assert not result.translation.strip()
            assert result.flags


spaces = st.text(" \t\n\u00a0\u202f\u2028", min_size=1, max_size=2)


@given(st.lists(spaces, min_size=7, max_size=7), st.sets(st.integers(0, 5)))
def test_text_that_was_not_edited_stays_byte_for_byte(gaps, edited):
    words = ["„Ja“", ",", "e\u0301te\u0301", "中文", "&amp;", "n't"]

    def spaced(changed):
        return gaps[0] + "".join(
            (f"new{i}" if i in changed else word) + gaps[i + 1] for i, word in enumerate(words)
        )

    def score(sources, texts):
        # Any lone edit is wanted, but the donors, which lose the spacing, are not.
        return [-1 if t in donors else sum(f"new{i}" in t for i in edited) for t in texts]

    donors = [" ".join(spaced({i}).split()) for i in range(6)]
    assert refine_one([spaced(()), *donors], score).translation == spaced(edited)


@given(st.lists(messy, min_size=1, max_size=5))
def test_origins_join_to_the_translation_and_quote_their_candidates(pool):
    result = refine_one(pool, noise)
    assert "".join(span.text for span in result.origins) == result.translation
    for span in result.origins:
        assert set(span.text.split()) <= set(pool[span.candidate].split())


def prefers_short(sources, texts):
    return [-len(text) for text in texts]


def test_an_empty_candidate_never_wins_while_another_has_text():
    result = refine_one(["", "a b", " "], prefers_short)
    assert (result.translation, result.flags) == ("a b", ["empty_candidate"])
    assert refine_one(["", "a b"], prefers_short, guards=False).translation == ""


def test_a_row_of_empty_candidates_stays_and_is_flagged():
    assert refine_one(["", ""], noise).flags == ["empty_candidate", "no_sound_candidate"]
    assert refine_one([], noise).flags == ["no_candidates"]
