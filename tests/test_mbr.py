"""MBR, and the lexical metrics under it, against sacrebleu's sentence scores."""

import shutil
import tracemalloc
from collections import Counter
from statistics import fmean

import pytest
import torch
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF, TER

import fusion
from benchmarks.synthetic import make_pools
from fusion.metrics.mbr import AgainstPool
from fusion.metrics.steps import Sentence, finish

PIECES = [*"aab  .,-1(\n\t\0中文字🙂\u00a0", "the ", "a a ", "&amp;", "<skipped>", "-\n", "👩‍👧"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=6)
POOLS = st.lists(TEXTS, min_size=1, max_size=5)
ORACLES = [
    ("chrf", {}, CHRF()),
    ("chrf++", {}, CHRF(word_order=2)),
    ("bleu", {"lang": "en-de"}, BLEU(effective_order=True)),
    ("bleu", {"lang": "en-zh"}, BLEU(effective_order=True, trg_lang="zh")),
    ("bleu", {"lang": "en-de", "tokenize": "char"}, BLEU(effective_order=True, tokenize="char")),
    ("ter", {}, TER()),
]


def against(metric, pools, hypotheses, **options):
    """Two requests, as a search makes them: the candidates, and then new strings."""
    scorer, sentences = (
        AgainstPool(metric.compare, **options),
        [Sentence("s", pool=p) for p in pools],
    )
    scores = {}
    for rows in (
        [(s, text) for s in sentences for text in dict.fromkeys(s.pool)],
        [(s, text) for text in hypotheses for s in sentences],
    ):
        if rows:
            found = finish(scorer.steps(*zip(*rows, strict=True)))
            scores |= {(tuple(s.pool), t): x for (s, t), x in zip(rows, found, strict=True)}
    return scores


@pytest.mark.parametrize(("name", "settings", "oracle"), ORACLES, ids=lambda value: str(value)[:20])
@given(pools=st.lists(POOLS, min_size=1, max_size=3), hypotheses=st.lists(TEXTS, max_size=3))
@example(pools=[[""], ["a"], ["", "a", "a", "🙂"]], hypotheses=["", "a", "中"])
def test_lexical_scores_are_sacrebleus(name, settings, oracle, pools, hypotheses):
    metric = fusion.load_metric(name, **settings)
    for (pool, text), score in against(metric, pools, hypotheses).items():
        each = [oracle.sentence_score(text, [member]).score for member in pool]
        assert score == pytest.approx(fmean(each), abs=1e-9)
        together = oracle.sentence_score(text, pool).score
        assert metric.score(["s"], [text], [pool]) == pytest.approx([together], abs=1e-9)


@pytest.mark.parametrize(
    ("lang", "pool"),
    [
        ("en-ja", ["今日はいい天気です。", "今日は天気がいいですね。", "本日は晴れです。"]),
        ("en-ko", ["오늘 날씨가 좋습니다.", "오늘은 날씨가 좋네요.", "날씨가 맑습니다."]),
    ],
)
def test_bleu_finds_japanese_and_korean_words(lang, pool):
    oracle = BLEU(effective_order=True, trg_lang=lang[-2:])
    for (_, text), score in against(fusion.load_metric("bleu", lang=lang), [pool], []).items():
        assert score == pytest.approx(fmean(oracle.sentence_score(text, [m]).score for m in pool))


def test_a_pool_of_many_long_texts():
    pool = [text for own in make_pools(14) for text in own.candidates]
    scores = against(fusion.load_metric("chrf"), [pool], [pool[0] + pool[9]])
    for text in pool[0], pool[-1], pool[0] + pool[9]:
        expected = fmean(CHRF().sentence_score(text, [member]).score for member in pool)
        assert scores[tuple(pool), text] == pytest.approx(expected, abs=1e-9)


@given(pool=POOLS)
def test_exclude_self_leaves_out_one_copy(pool):
    scores = against(fusion.load_metric("chrf"), [pool], [], exclude_self=True)
    for place, text in enumerate(pool):
        others = pool[:place] + pool[place + 1 :] or pool
        expected = fmean(CHRF().sentence_score(text, [other]).score for other in others)
        assert scores[tuple(pool), text] == pytest.approx(expected, abs=1e-9)


@given(pool=POOLS, hypotheses=st.lists(TEXTS, max_size=3))
def test_aggregation_scores_against_the_mean_counts(pool, hypotheses):
    oracle = CHRF()
    counted = oracle._extract_reference_info(pool)["ref_ngrams"]
    means = [
        Counter({gram: count / len(pool) for gram, count in sum(order, Counter()).items()})
        for order in zip(*counted, strict=True)
    ]
    scores = against(fusion.load_metric("chrf"), [pool], hypotheses, aggregate=True)
    for (_, text), score in scores.items():
        statistics = oracle._compute_segment_statistics(text, {"ref_ngrams": [means]})
        assert score == pytest.approx(oracle._compute_f_score(statistics), abs=1e-9)


def test_the_mbr_method_picks_the_consensus(cli, write):
    write("source", ["The dog barks loudly."])
    write(
        "pool",
        [
            "Eine Katze miaut.",
            "Ein Hund bellt laut.",
            "Der Hund bellt laut.",
            "Der Hund jault laut.",
        ],
    )
    for options in "chrf", "chrf++ --aggregate", "bleu --exclude-self", "ter":
        outcome = cli(
            f"refine source --candidates pool --method mbr --no-guards --metric {options}"
        )
        assert outcome.lines == ["Der Hund bellt laut."]
    assert "needs method mbr" in cli("refine source --candidates pool --exclude-self").refusal()


def test_many_pools_of_512_fit_in_little_memory():
    texts = [text for own in make_pools(150) for text in own.candidates]
    pools = [texts[start : start + 512] for start in range(8)]
    tracemalloc.start()
    results = fusion.refine(["s"] * 8, pools, method="mbr", metric="chrf", guards=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert min(result.calls for result in results) > 400
    assert peak < 300 * 2**20


@pytest.fixture(scope="module")
def comet(padded, kiwi, tmp_path_factory):
    """A tiny regression model. test_comet_oracle.py holds such models against unbabel-comet."""
    folder = shutil.copytree(kiwi, tmp_path_factory.mktemp("models") / "wmt20-comet-da")
    weights, settings = (
        padded.comet_weights(),
        {**padded.settings, "class_identifier": "regression_metric"},
    )
    seeded = torch.Generator().manual_seed(0)
    weights["estimator.ff.0.weight"] = torch.randn(192, 6 * 64, generator=seeded) / 20
    torch.save(
        {"state_dict": weights, "hyper_parameters": settings}, folder / "checkpoints/model.ckpt"
    )
    (folder / "hparams.yaml").write_text(yaml.safe_dump(settings))
    return fusion.load_metric(folder)


def test_comet_against_a_pool_is_its_mean_over_the_members(comet):
    pools = [pool.candidates + pool.candidates[:2] for pool in make_pools(3)] + [["baba"]]
    for (pool, text), score in against(comet, pools, ["dada fafa", "baba"]).items():
        each = comet.score(["s"] * len(pool), [text] * len(pool), pool)
        assert score == pytest.approx(fmean(each), abs=1e-4)


def test_comet_aggregates_a_pool_of_copies_exactly(comet):
    scores = against(comet, [["baba dada"] * 3], ["fafa"], aggregate=True)
    expected = comet.score(["s"] * 2, ["baba dada", "fafa"], ["baba dada"] * 2)
    assert list(scores.values()) == pytest.approx(expected, abs=1e-4)


def test_a_search_under_comet_embeds_each_string_once_and_rescales_it(comet, monkeypatch):
    assert comet.noise
    texts, tokenize = [], comet.tokenize
    monkeypatch.setattr(comet, "tokenize", lambda batch: texts.extend(batch) or tokenize(batch))
    (pool,) = make_pools(1)
    (result,) = fusion.refine([pool.source], [pool.candidates], metric=comet, guards=False)
    assert len(texts) == len(set(texts)) == result.calls + 1 > 6
    (score,) = comet.score([pool.source], [result.translation], [pool.candidates])
    assert result.score == pytest.approx((score + 1.5) / 3, abs=1e-4)
