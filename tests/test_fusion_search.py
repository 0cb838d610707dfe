"""The searches, through fusion.refine and scoring functions of a few lines."""

import random
import string
from difflib import SequenceMatcher
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scorers import arbitrary, closeness_to, each, refine_one, wanting

import fusion
from benchmarks.synthetic import make_pools
from fusion.metrics.function import FunctionMetric

SEARCHES = st.sampled_from([None, 1, 5])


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
        (
            ["one two\n\nthree four", "one two drei four", "eins two three four"],
            "eins two\n\ndrei four",
        ),
    ],
)
def test_fusion_reaches_a_text_that_no_candidate_has(candidates, target):
    result = refine_one(candidates, wanting(target, candidates), beam=5)
    assert (result.base, result.translation, result.score) == (candidates[0], target, 1.0)
    assert refine_one(candidates, closeness_to(target), budget=50).translation.split() == (
        target.split()
    )


def test_the_default_search_takes_one_word_of_a_longer_replacement():
    pool, target = ["der alte Hund bellt", "der junge Köter bellt"], "der alte Köter bellt"
    assert refine_one(pool, closeness_to(target)).translation == target
    assert refine_one(pool, closeness_to(target), beam=5).translation in pool


@given(st.integers(4, 26), st.data())
def test_by_default_two_candidates_with_one_fault_each_are_mended(length, data):
    words = [f"{letter}wort" for letter in string.ascii_lowercase[:length]]
    faults = data.draw(st.lists(st.integers(0, length - 1), min_size=2, max_size=2, unique=True))
    pool = [" ".join([*words[:n], f"{words[n][0]}falsch", *words[n + 1 :]]) for n in faults]
    assert refine_one(pool, closeness_to(" ".join(words))).translation == " ".join(words)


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
    result = refine_one(candidates, arbitrary, beam=10**9, guards=False)
    combinations = list(set(every_combination(result.base, candidates)))
    assert result.score == max(arbitrary(["source"] * len(combinations), combinations))
    assert result.calls == len({*combinations, *candidates})


messy = st.text(" \t\r\n\x0c\x1c\x85\u00a0\u2028ab.ä\u0301中🙂", max_size=14)
rows = st.lists(st.tuples(messy, st.lists(messy, max_size=5)), max_size=8)


@given(rows, st.sampled_from(["rerank", "fusion"]), SEARCHES, st.booleans())
def test_each_row_is_answered_in_place_and_never_below_its_best_candidate(
    rows, method, beam, guards
):
    sources, pools = [source for source, _ in rows], [pool for _, pool in rows]
    results = fusion.refine(
        sources, pools, metric=arbitrary, method=method, beam=beam, guards=guards
    )
    assert [(result.id, result.source) for result in results] == list(enumerate(sources))
    for source, pool, result in zip(sources, pools, results, strict=True):
        if not source.strip():
            assert (result.translation, result.calls, result.flags) == ("", 0, ["blank_source"])
        elif pool:
            assert result.base in pool
            assert result.score >= result.base_score
            assert "".join(span.text for span in result.origins) == result.translation
            assert all(span.text in pool[span.candidate] for span in result.origins)
            if guards:
                assert bool(result.translation.strip()) == bool("".join(pool).strip())
            if "\n" not in source:
                assert result.score == arbitrary([source], [result.translation])[0]
                assert guards or result.base_score == max(arbitrary([source] * len(pool), pool))
        else:
            assert (result.translation, result.flags) == ("", ["no_candidates"])


spaces = st.text(" \t\n\u00a0\u202f\u2028", min_size=1, max_size=2)


@given(st.lists(spaces, min_size=7, max_size=7), st.sets(st.integers(0, 5)), SEARCHES)
def test_text_that_was_not_edited_stays_byte_for_byte(gaps, edited, beam):
    words = ["Ja", "A-Klasse", "e\u0301te\u0301", "Ａ", "ﬁn", "n't"]

    def spaced(changed):
        return gaps[0] + "".join(
            (f"new{i}" if i in changed else word) + gaps[i + 1] for i, word in enumerate(words)
        )

    def score(text):
        # The donors, which lose the spacing, must not be the base.
        wanted = sum((1 if i in edited else -1) for i in range(6) if f"new{i}" in text)
        return wanted - 1.5 * (text in donors)

    donors = ["   ".join(spaced({i}).split()) for i in range(6)]
    result = refine_one([spaced(()), *donors], each(score), beam=beam, budget=99, guards=False)
    assert result.translation == spaced(edited)


def refine_all(pools, metric, **settings):
    sources, candidates = [pool.source for pool in pools], [pool.candidates for pool in pools]
    return fusion.refine(sources, candidates, metric=metric, **settings)


def additive(sources, texts):
    """Each word is worth an amount of its own."""
    words = map(str.split, texts)
    return [sum(arbitrary([""] * len(own), own)) - len(own) / 2 for own in words]


@pytest.mark.parametrize("beam", [None, 5])
@pytest.mark.parametrize("metric", [additive, arbitrary])
@pytest.mark.parametrize("paragraphs", [1, 3])
def test_a_budget_caps_the_calls_and_more_of_it_never_scores_lower(beam, metric, paragraphs):
    pools = make_pools(15 * paragraphs)
    groups = [pools[n : n + paragraphs] for n in range(0, len(pools), paragraphs)]
    sources = ["\n\n".join(pool.source for pool in group) for group in groups]
    candidates = [
        ["\n\n".join(p.candidates[n] for p in group) for n in range(5)] for group in groups
    ]
    reranked = previous = fusion.refine(sources, candidates, metric=metric, method="rerank")
    for budget in (1, 5, 6, 7, 9, 14, 16, 17, 20, 30, 200):
        results = fusion.refine(sources, candidates, metric=metric, beam=beam, budget=budget)
        for row, before, least in zip(results, previous, reranked, strict=True):
            assert row.calls <= max(budget, least.calls)
            assert row.score >= before.score
        previous = results
    assert sum(row.score for row in previous) > sum(row.score for row in reranked)


def test_the_default_search_gains_as_much_as_the_papers_with_half_the_calls():
    ours, papers = (refine_all(make_pools(100), additive, beam=beam) for beam in (None, 5))
    gains = [sum(row.score - row.base_score for row in rows) for rows in (ours, papers)]
    assert gains[0] > 0.9 * gains[1]
    assert 2 * sum(row.calls for row in ours) < sum(row.calls for row in papers)


@pytest.mark.parametrize("factor", [2**-10, 128])
def test_the_search_is_the_same_on_any_scale(factor):
    plain, scaled = (refine_all(make_pools(60), {additive: weight}) for weight in (1, factor))
    assert [(r.translation, r.calls) for r in plain] == [(r.translation, r.calls) for r in scaled]


def test_an_edit_that_gains_less_than_the_rounding_noise_is_not_kept():
    scores = {"a b c d e": 1, "X b c d Y": 0.99, "X b c d e": 1.001, "a b c d Y": 0.9}
    metric = FunctionMetric(each(scores.get))
    assert refine_one([*scores][:2], metric).translation == "X b c d e"
    metric.noise = 0.002
    assert refine_one([*scores][:2], metric).translation == "a b c d e"


@pytest.mark.parametrize(("size", "words"), [(200, 25), (5, 1500)])
def test_calls_beyond_the_pool_are_bounded(size, words):
    rng = random.Random(0)
    pool = [
        " ".join(f"w{n}{rng.choices('abcd', [85, 5, 5, 5])[0]}" for n in range(words))
        for _ in range(size)
    ]
    result = refine_one(pool, additive, guards=False)
    assert result.score > result.base_score
    assert result.calls <= size + 64
