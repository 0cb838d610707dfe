import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scorers import arbitrary, closeness_to, each, refine_one

import fusion
from benchmarks.synthetic import make_pools
from fusion.metrics.function import FunctionMetric

PAPER = {
    "operators": "published",
    "population": 200,
    "generations": 60,
    "tournament": 3,
    "elite": 0,
    "patience": 0,
    "from_fusion": False,
    "crossover_rate": 0.1,
    "mutation_rate": 1,
    "insertion_rate": 0.1,
    "deletion_rate": 0.1,
}
BOTH = pytest.mark.parametrize("operators", [{}, PAPER], ids=["default", "paper"])
WORDS = [
    "der",
    "Hund",
    "bellt",
    "laut",
    ",",
    ".",
    "(",
    ")",
    "3",
    "我",
    "看书",
    "🙂",
    "\n",
    "\u00a0",
]
TEXTS = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(["", " "])), max_size=7).map(
    lambda pairs: "".join(word + gap for word, gap in pairs)
)


def evolve(candidates, metric, **options):
    return refine_one(candidates, metric, method="genetic", **options)


def spying(metric):
    seen = []
    return seen, lambda sources, texts: seen.extend(texts) or metric(sources, texts)


@BOTH
@pytest.mark.parametrize(
    ("candidates", "target"),
    [
        (["Der Hund bellt heute.", "Ein Kater schläft laut."], "Der Kater bellt laut."),
        (["我今天在学校看书。", "他昨天在家写字。"], "我昨天在学校写字。"),
        (["ฉันชอบกินข้าวที่บ้าน", "เขาชอบกินข้าวที่โรงเรียน"], "เขาชอบกินข้าวที่บ้าน"),
    ],
)
def test_it_finds_a_text_that_no_candidate_is(operators, candidates, target):
    assert evolve(candidates, closeness_to(target), **operators).translation == target


def test_it_reaches_what_fusion_cannot():
    candidates, metric = (
        ["heute bellt der Hund", "heute bellt ein Hund"],
        closeness_to("der Hund bellt"),
    )
    assert evolve(candidates, metric).translation == "der Hund bellt"
    assert refine_one(candidates, metric).translation != "der Hund bellt"


@settings(max_examples=60)
@given(
    st.lists(TEXTS, min_size=1, max_size=4),
    st.sampled_from(["aligned", "published"]),
    st.booleans(),
)
def test_the_result_is_the_best_seen_and_joins_from_its_origins(candidates, operators, guards):
    seen, metric = spying(arbitrary)
    options = {"operators": operators, "generations": 6, "guards": guards, "history": True}
    result = evolve(candidates, metric, **options)
    assert result.score == max(arbitrary(["source"] * len(seen), seen))
    assert result.score >= refine_one(candidates, arbitrary, guards=guards).score
    assert result.calls == len(seen) == len(set(seen))
    assert "".join(origin.text for origin in result.origins) == result.translation
    for text, candidate in result.origins:
        assert text == " " if candidate is None else text in candidates[candidate]
    assert result.history == sorted(result.history)
    assert result.history[-1] == (result.calls, result.score)


@BOTH
def test_a_row_depends_on_its_seed_and_id_alone(operators):
    pools = make_pools(4)
    sources, candidates = [pool.source for pool in pools], [pool.candidates for pool in pools]
    options = {"method": "genetic", **operators, "generations": 5}
    one_by_one = FunctionMetric(arbitrary)
    one_by_one.batch_size = 1
    first = fusion.refine(sources, candidates, metric=arbitrary, **options)
    assert fusion.refine(sources, candidates, metric=one_by_one, **options) == first
    assert (
        fusion.refine(sources, [[], *candidates[1:]], metric=arbitrary, **options)[1:] == first[1:]
    )
    assert fusion.refine(sources, candidates, metric=arbitrary, seed=1, **options) != first


@BOTH
def test_a_budget_caps_calls_and_more_never_hurts(operators):
    (pool,) = make_pools(1)
    results = [evolve(pool.candidates, arbitrary, budget=n, **operators) for n in (5, 30, 100)]
    assert [result.calls for result in results] == [5, 30, 100]
    assert results[0].score <= results[1].score <= results[2].score


def test_it_stops_when_nothing_improves():
    result = evolve(make_pools(1)[0].candidates, each(lambda text: 1), patience=3, history=True)
    assert (len(result.history), result.translation) == (4, result.base)


@BOTH
@pytest.mark.parametrize(
    "candidates", [["Hallo Welt"], ["Hallo Welt"] * 3, ["Ja", "Nein"], ["Ja"], [""]]
)
def test_the_smallest_pools_work(operators, candidates):
    assert (
        evolve(candidates, closeness_to(candidates[-1]), **operators).translation == candidates[-1]
    )


def test_each_operator_has_its_own_rate():
    still = {
        **PAPER,
        "crossover_rate": 0,
        "mutation_rate": 0,
        "insertion_rate": 0,
        "deletion_rate": 0,
    }

    def lengths(**rate):
        seen, metric = spying(each(lambda text: 1))
        evolve(["a b c d", "e f g h"], metric, guards=False, **{**still, **rate})
        return {len(text.split()) for text in seen[2:]}

    assert lengths() == set()
    assert lengths(crossover_rate=1) == lengths(mutation_rate=1) == {4}
    assert min(lengths(insertion_rate=0.2)) == 5
    assert max(lengths(deletion_rate=0.2)) == 3


@BOTH
def test_the_guards_hold(operators):
    source, candidates = (
        "Pay (only) 1,250 euros.",
        ["Zahle (nur) 1.250 Euro.", "Zahl bloß 1.520 Euro."],
    )
    seen, metric = spying(each(lambda text: -len(text)))
    result = evolve(candidates, metric, source=source, **operators)
    assert len(result.translation) < 12
    assert all(text.count("1.250") == 1 and text.count("(") == text.count(")") for text in seen)


@BOTH
def test_mutations_draw_on_a_word_list_and_a_dictionary(operators, write):
    words = write("words", ["sehr laut", ""])
    dictionary = write("dictionary", ["Dog\tKöter", "cat Katze"])
    seen, metric = spying(closeness_to("Der Köter bellt sehr laut."))
    options = {"word_list": words, "dictionary": Path(dictionary), **operators}
    result = evolve(["Der Hund bellt heute."], metric, source="The dog barks.", **options)
    assert result.translation == "Der Köter bellt sehr laut."
    assert [text.strip() for text, n in result.origins if n is None and text.strip()] == [
        "Köter",
        "sehr laut",
    ]
    assert not any("Katze" in text for text in seen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "--mutation-rate 1.5",
            "Bad mutation_rate '1.5': Input should be less than or equal to 1.",
        ),
        ("--crossover-rate=-0.1", "Bad crossover_rate '-0.1'"),
        ("--population 4", "elite (8) must be less than population"),
        ("--dictionary lone", "lone, line 2: expected a source word"),
    ],
)
def test_a_bad_setting_gets_a_plain_message(cli, corpus, write, options, message):
    write("lone", ["dog Hund", "cat"])
    assert message in cli(f"refine {corpus} --metric chrf --method genetic {options}").refusal()


def test_a_run_keeps_its_history_and_its_settings(cli, corpus):
    command = f"refine {corpus} --metric chrf --method genetic --generations 2 --history --out run"
    assert cli(command).status == 0
    row = pq.read_table("run/results").to_pylist()[1]
    assert len(row["history"]) == 3
    assert row["history"][-1] == {"calls": row["calls"], "score": row["score"]}
    assert "seed was 0 and is now 1" in cli(f"{command} --seed 1").refusal()


def test_the_papers_recipe_runs(cli, corpus):
    overrides = "source=source.en candidates=[a.de,b.de] "
    overrides += "metric=[bleu,chrf] generations=2 limit=3 ray=false out=run"
    assert cli("run", ROOT / "jobs/cuni-ga.yaml", *overrides.split()).status == 0
    assert json.loads(Path("run/run.json").read_text())["refine"]["genetic"]["population"] == 1400


def test_a_dear_metric_is_spared_what_a_cheap_one_rules_out():
    pool = [" ".join(text.split()[:7]) for text in make_pools(1)[0].candidates]
    asked, dear = {}, closeness_to(pool[0][5:])
    for screen in 0, 0.03:
        asked[screen], metric = spying(dear)
        result = evolve(pool, {metric: 1, "chrf": 1}, screen=screen)
        chrf = (
            sum(fusion.load_metric("chrf").score(["s"] * 5, [result.translation] * 5, pool)) / 500
        )
        assert result.score == pytest.approx(dear(["s"], [result.translation])[0] + chrf)
    assert len(asked[0.03]) < len(asked[0]) / 2
