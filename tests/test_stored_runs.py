"""Run folders as earlier releases wrote them."""

import shutil
from pathlib import Path

from conftest import ROOT


def test_a_run_of_format_1_is_resumed_and_reused(cli):
    shutil.copytree(ROOT / "tests/stored/format-1", ".", dirs_exist_ok=True)
    stored = Path("run/translations.txt").read_text()
    shutil.rmtree("run/results")
    outcome = cli("run job.yaml")
    assert "Sampling: 1 of 1 shard(s) were done already" in outcome.err
    assert Path("run/translations.txt").read_text() == stored
    assert (
        cli("run job.yaml").status
        == cli("refine run --metric chrf --method mbr --out new").status
        == 0
    )


def test_its_results_are_kept_and_evaluated(cli):
    shutil.copytree(ROOT / "tests/stored/format-1", ".", dirs_exist_ok=True)
    assert "Refining: 1 of 1 shard(s) were done already" in cli("run job.yaml").err
    assert "translation" in cli("evaluate run --metric ter").out
