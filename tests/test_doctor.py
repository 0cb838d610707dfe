import shutil
from pathlib import Path

import fusion
from fusion.metrics import published


def test_a_model_is_held_to_its_published_scores(cli, kiwi, monkeypatch):
    folder = shutil.copytree(kiwi, Path("models/wmt22-cometkiwi-da"))
    outcome = cli("doctor --metric chrf --metric", folder)
    assert outcome.status == 1
    assert [line.split()[0] for line in outcome.lines] == ["ok"] * 4 + ["FAILED"]
    assert "where 0.86415 is published" in outcome.lines[-1]

    scores = fusion.load_metric(kiwi).score(
        ["これはテストです"] * 2, ["this is a test", "another test"]
    )
    monkeypatch.setitem(published.SCORES, "Unbabel/wmt22-cometkiwi-da", {None: scores})
    outcome = cli("doctor --metric", folder)
    assert outcome.status == 0
    assert "2 scores match" in outcome.lines[-1]
    assert [path.name for path in Path().iterdir()] == ["models"]


def test_a_model_out_of_reach_fails_only_if_it_was_asked_for(cli, monkeypatch):
    monkeypatch.setattr(published, "SCORES", {"./absent": {}})
    outcome = cli("doctor")
    assert outcome.status == 0
    assert outcome.lines[-1] == "skipped ./absent: There is no model folder ./absent."
    assert cli("doctor --metric ./absent").status == 1


def test_a_place_that_cannot_be_written_fails(cli, write):
    outcome = cli("doctor --metric chrf --out", f"{write('file', [])}/run")
    assert outcome.status == 1
    assert outcome.lines[1].startswith("FAILED  storage file/run: Cannot write")
