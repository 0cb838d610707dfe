"""Pools merged from n-best lists and from translations of whole documents."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

REFINE = "refine source --metric chrf --method rerank --out run"


@pytest.fixture(autouse=True)
def _source(write):
    write("source", ["It rains.", "We stay.", "", "Good night.", "Sleep well."])


def pools(column="candidates"):
    return pq.read_table("run/pools")[column].to_pylist()


def test_n_best_lists_of_any_length_merge_with_plain_files(cli, write):
    marian = [
        "0 ||| Es regnet. ||| F0= -1.5 ||| -0.5",
        "0 ||| Regen. ||| F0= -2 ||| -1",
        "3 ||| a|||b",
    ]
    moses = [
        "1 ||| Wir bleiben .  ||| d: 0 ||| -3",
        "3 |||",
        "3 ||| ||| d: 0",
        "3 |||  ||| d: 0",
        "",
    ]
    files = write("marian.txt", marian), write("plain", "abcde"), write("moses.txt", moses)
    outcome = cli(REFINE, "--candidates", *files)
    assert "marian.txt has no entry for 3 of the 5 lines in source" in outcome.err
    assert pools() == [
        ["Es regnet.", "Regen.", "a"],
        ["b", "Wir bleiben ."],
        ["c"],
        ["a|||b", "d", "", "", ""],
        ["e"],
    ]
    assert pools("systems")[:2] == [["marian", "marian", "plain"], ["plain", "moses"]]


def test_a_sentence_with_no_entry_keeps_its_line(cli, write):
    cli(REFINE, "--candidates", write("list", ["1 ||| Wir bleiben."]))
    assert Path("run/translations.txt").read_text() == "\nWir bleiben.\n\n\n\n"
    assert pq.read_table("run/results")["flags"][0].as_py() == ["no_candidates"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1 ||| a", "5 ||| b"], "list, line 2: the id is 5, but ids count from 0 and there are 5"),
        (["1 ||| a", "0 ||| b"], "list, line 2: the id 0 follows 1"),
        (["0 ||| a", "stray"], "list, line 2: expected `id ||| text`"),
    ],
)
def test_a_list_that_could_misalign_is_refused(cli, write, lines, message):
    assert message in cli(REFINE, "--candidates", write("list", lines)).refusal()
    assert not Path("run").exists()


def test_documents_are_split_or_left_out_and_counted(cli, write):
    write("documents", ["news\t7"] * 3 + ["speech\t7"] * 2)
    write("whole", ["Es regnet. Wir bleiben.", "Gute Nacht und schlaf gut."])
    write(
        "list",
        ["0 ||| 下雨了。我们留下。", "1 ||| Eins. Zwei. Drei.", "1 ||| Gute Nacht! Schlaf gut."],
    )
    options = "--documents documents --document-candidates whole list"
    outcome = cli(f"{REFINE} {options} --candidates", write("plain", "abcde"))
    assert "Left out 1 of the 2 document translations in whole" in outcome.err
    assert json.loads(Path("run/run.json").read_text())["input"]["documents_left_out"] == 2
    assert pools() == [
        ["a", "Es regnet.", "下雨了。"],
        ["b", "Wir bleiben.", "我们留下。"],
        ["c"],
        ["d", "Gute Nacht!"],
        ["e", "Schlaf gut."],
    ]


def test_documents_must_line_up(cli, write):
    command = f"{REFINE} --document-candidates {write('whole', ['a', 'b', 'c'])}"
    assert "go together" in cli(command).refusal()
    write("documents", "11122")
    message = "whole has 3 lines, but documents has 2 documents"
    assert message in cli(f"{command} --documents documents").refusal()


def test_a_list_cannot_be_scored_as_translations(cli, write):
    outcome = cli("score source --translations", write("list", ["0 ||| a"] * 5))
    assert "list, line 1: this is an n-best list" in outcome.refusal()
