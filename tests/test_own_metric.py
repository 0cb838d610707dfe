"""A user's function as a metric. test_ray.py runs one on Ray."""

import json
import sys

import pytest

import fusion

MODULE = [
    "def brevity(sources, translations):",
    "    return [-len(text) for text in translations]",
    "def overlap(sources, translations, references):",
    "    return [len(set(t.split()) & set(r.split())) for t, r in zip(translations, references)]",
    "number = 1",
]


@pytest.fixture(autouse=True)
def _module(write, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    write("my_metrics.py", MODULE)
    write("source", ["s"])
    for name, text in {"a": "one two", "b": "one two three", "c": "three"}.items():
        write(name, [text])
    yield
    sys.modules.pop("my_metrics", None)


def test_a_function_is_named_by_its_module(cli):
    refine = "refine source --candidates a b c --no-guards --method rerank --metric my_metrics:"
    assert cli(f"{refine}brevity=2").lines == ["three"]
    assert cli(f"{refine}overlap").lines == ["one two three"]
    command = "evaluate source --json --translations b --references a c --metric my_metrics:overlap"
    assert json.loads(cli(command).out)["systems"]["b"]["my_metrics:overlap"]["score"] == 1.5


def test_a_run_is_not_resumed_under_changed_code(cli, write):
    command = "refine source --candidates a b --metric my_metrics:brevity --out run"
    assert cli(command).status == 0
    write("my_metrics.py", [*MODULE, "other = 2"])
    assert "objective was my_metrics:brevity@" in cli(command).refusal()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:f", "No module named 'absent'"),
        ("my_metrics:absent", "has no attribute 'absent'"),
        ("my_metrics:number", "is not a function"),
        ("my_metrics:overlap", "needs --references"),
    ],
)
def test_a_mistake_is_named(cli, name, message):
    assert message in cli(f"score source --translations a --metric {name}").refusal()


def test_optional_references_are_the_pool_only_under_mbr():
    def metric(sources, translations, references=None):
        return [float(t == r) for t, r in zip(translations, references or "zzz", strict=False)]

    for method, winner in ("rerank", "x"), ("mbr", "y"):
        assert (
            fusion.refine(["s"], [["x", "y", "y"]], metric=metric, method=method)[0].base == winner
        )
