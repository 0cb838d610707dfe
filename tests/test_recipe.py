import json
from pathlib import Path

import pytest
from conftest import ROOT

from fusion.formats.recipe_file import read_recipe
from fusion.recipe import Recipe, validate

BASE = ["source: source.en", "candidates: [a.de, b.de]", "metric: chrf", "out: run", "ray: false"]


def load(name, *overrides):
    return validate(Recipe, read_recipe(name, overrides))


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/*.yaml")), ids=lambda path: path.name)
def test_every_shipped_recipe_is_valid_from_any_directory(path):
    own_files = ["source=$SOURCE"] * ("source:" not in path.read_text())
    assert own_files or Path(load(str(path)).source).is_file()
    assert load(str(path), *own_files).out


@pytest.mark.parametrize(
    ("override", "key", "value"),
    [
        ("out=007", "out", "007"),
        ("out=s3://b/a=b", "out", "s3://b/a=b"),
        ("batch-tokens=64", "batch_tokens", 64),
        ("guards=false", "guards", False),
        ("candidates=one.de", "candidates", ["one.de"]),
        ("candidates=[x, y]", "candidates", ["x", "y"]),
        ("metric={org/my-kiwi: 2, chrf: 0.5}", "metric", ["org/my-kiwi=2", "chrf=0.5"]),
        ("metric=", "metric", ["cometkiwi"]),
        ("prefix=translate: {x} ", "prefix", "translate: {x} "),
        ("evaluate=false", "evaluation", None),
    ],
)
def test_overrides(write, override, key, value):
    assert getattr(load(write("job.yaml", BASE), override), key) == value


def test_evaluation_has_its_own_metrics_and_precision(write):
    recipe = load(write("job.yaml", BASE), "precision=bf16", "lang=en-zh", "evaluate.metric=ter")
    evaluation = recipe.evaluation
    assert (evaluation.metric, evaluation.precision, evaluation.lang) == (["ter"], "fp32", "en-zh")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bean: 3", "Unknown setting bean. Did you mean beam?"),
        ("beam: wide", "Bad beam 'wide'"),
        ("out: other", "job.yaml, line 6: out is given twice."),
        ("\tbeam: 3", "job.yaml, line 6:"),
        ("documents: ids", "go together"),
        ("evaluate: {metric: kiwi}", "Unknown metric 'kiwi'"),
        ("evaluate: {precision: fp8}", "Bad evaluate.precision 'fp8'"),
        ("evaluate: {metric: chrf}", "needs --references"),
    ],
)
def test_a_bad_recipe_ends_the_job_before_it_starts(cli, corpus, write, line, message):
    write("job.yaml", [*BASE, line])
    assert message in cli("run job.yaml").refusal()
    assert not Path("run").exists()


def test_a_recipe_refines_evaluates_and_shows_examples(cli, corpus, write, kiwi):
    write("job.yaml", "\ufeff".encode() + "\r\n".join(BASE).encode())
    outcome = cli("run job.yaml references=reference.de lang=en-de", f"metric={kiwi}")
    assert outcome.out.count("\nfused   ") == 3
    bleu = json.loads(Path("run/metrics.json").read_text())["systems"]["translation"]["bleu"]
    assert f"{bleu['score']:.2f} (held out)" in outcome.out
