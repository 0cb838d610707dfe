import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import fusion
from fusion.formats import storage
from fusion.formats.lines import LineFile
from fusion.metrics.registry import MetricSpec
from fusion.pipeline import jobs
from fusion.pipeline.shards import shard_count


def rows(folder):
    return pq.read_table(folder).to_pylist()


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def refine(cli, corpus):
    return lambda more="": cli(f"refine {corpus} --metric chrf --out run {more}")


def test_the_folder_the_pipe_and_python_give_the_same_rows(cli, corpus, kiwi):
    command = f"refine {corpus} --references reference.de --precision fp32 --metric"
    assert cli(command, kiwi, "--out", "run")[:2] == (0, "")
    pools, results = rows("run/pools"), rows("run/results")
    assert list(pools[0]) == ["id", "source", "candidates", "systems", "cut_off", "references"]
    assert (pools[1]["systems"], pools[1]["cut_off"]) == (["a", "b", "c"], [False] * 3)
    columns = "id source translation score base base_score origins calls flags"
    assert " ".join(results[0]) == columns
    assert [row["id"] for row in results] == list(range(100))

    translations = [row["translation"] for row in results]
    assert list(LineFile("run/translations.txt")) == cli(command, kiwi).lines == translations
    sources, candidates = ([pool[name] for pool in pools] for name in ("source", "candidates"))
    in_python = fusion.refine(sources, candidates, metric=kiwi, precision="fp32")
    assert [result.translation for result in in_python] == translations
    assert [r.score for r in in_python] == pytest.approx([r["score"] for r in results], abs=1e-5)
    assert (
        sum(row["translation"] not in pool for row, pool in zip(results, candidates, strict=True))
        > 20
    )


def test_resuming_computes_only_the_missing_shards(refine):
    refine()
    expected, text = rows("run/results"), Path("run/translations.txt").read_bytes()
    for name in ("results/000001.parquet", "pools/000001.parquet", "translations.txt"):
        Path("run", name).unlink()
    Path("run/results/.000001.parquet.left-by-a-kill").write_bytes(b"PAR1")
    kept = snapshot("run")
    assert "2 of 3 shard(s) were done already" in refine("--batch-tokens 99").err
    assert (rows("run/results"), Path("run/translations.txt").read_bytes()) == (expected, text)
    assert kept.items() <= snapshot("run").items()


def test_a_finished_run_loads_no_model_and_writes_nothing(refine, monkeypatch):
    refine()
    before = snapshot("run")
    monkeypatch.delattr(MetricSpec, "load")
    assert refine().status == 0
    assert snapshot("run") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--beam 2", "beam was null and is now 2"),
        ("--method rerank", 'method was "fusion" and is now "rerank"'),
        ("--no-guards", "guards was true and is now false"),
        ("--metric ter=0.5", "objective was chrf=1 and is now chrf=1 + ter=0.5"),
        ("--limit 10", "rows was 100 and is now 10"),
        ("--references reference.de", "0 file(s) of references and now there are 1"),
    ],
)
def test_changed_settings_are_refused_by_name(refine, change, message):
    refine()
    before = snapshot("run")
    assert message in refine(change).refusal()
    assert snapshot("run") == before


def test_a_changed_input_is_refused_but_a_resaved_one_is_not(refine):
    refine()
    file = Path("b.de")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert refine().status == 0
    file.write_bytes(b"x" + file.read_bytes())
    assert "b.de is not the text" in refine().refusal()


def test_changed_weights_are_refused_but_a_moved_model_is_not(cli, corpus, kiwi):
    command = f"refine {corpus} --limit 5 --out run --metric"
    cli(command, kiwi)
    moved = shutil.copytree(kiwi, Path("elsewhere", kiwi.name))
    assert cli(command, moved).status == 0
    weights = moved / "checkpoints/model.ckpt"
    weights.write_bytes(weights.read_bytes()[::-1])
    assert "objective was tiny-kiwi@" in cli(command, moved).refusal()


def test_settings_bind_only_once_a_shard_was_made_with_them(refine):
    refine()
    shutil.rmtree("run/results")
    refine("--method rerank")
    assert json.loads(Path("run/run.json").read_text())["refine"]["method"] == "rerank"
    assert list(LineFile("run/translations.txt")) == [row["base"] for row in rows("run/results")]


def test_a_file_that_changes_during_ingest_leaves_no_rows_behind(refine, monkeypatch):
    original, ingest = Path("a.de").read_bytes(), jobs.ingest

    def edit_then_ingest(*arguments):
        Path("a.de").write_bytes(b"x" + original)
        ingest(*arguments)

    monkeypatch.setattr(jobs, "ingest", edit_then_ingest)
    assert "a.de changed while it was being read" in refine().refusal()
    assert not list(Path("run").glob("pools/*"))


def test_a_second_method_reuses_the_pools(cli, refine):
    refine()
    assert cli("refine run --method rerank --metric chrf --out second").status == 0
    assert rows("second/pools") == rows("run/pools")
    bases = [row["base"] for row in rows("run/results")]
    assert [row["translation"] for row in rows("second/results")] == bases
    assert cli("refine run --method rerank --metric chrf --limit 40").lines == bases[:40]
    assert cli("refine run --metric chrf").lines == list(LineFile("run/translations.txt"))


@pytest.mark.parametrize("limit", [1, 33, 34, 66, 67, 99])
def test_a_pilot_takes_the_first_rows_and_projects_the_rest(cli, refine, limit):
    refine()
    pilot = cli(f"refine run --metric chrf --limit {limit} --out pilot")
    assert rows("pilot/results") == rows("run/results")[:limit]
    assert "all 100 rows would take" in pilot.err
    expected = list(LineFile("run/translations.txt"))[: min(limit, 20)]
    assert cli("refine pilot --metric chrf --limit 20").lines == expected


def test_files_of_the_user_are_not_overwritten(refine, write):
    write("run/translations.txt", ["mine"])
    assert "is not a run folder, but holds translations.txt" in refine().refusal()


def test_a_newer_format_is_refused(refine, write):
    write("run/run.json", ['{"format": 2}'])
    assert "has format 2" in refine().refusal()


def test_a_damaged_shard_is_named(cli, refine):
    refine()
    Path("run/results/000002.parquet").write_bytes(b"PAR1")
    assert "run/results/000002.parquet is damaged" in cli("evaluate run").refusal()


def test_a_write_that_fails_leaves_nothing():
    def chunks():
        yield b"half"
        raise OSError(28, "No space left on device")

    with pytest.raises(fusion.FusionError, match="Cannot write folder/file: No space left"):
        storage.commit("folder/file", chunks())
    assert not list(Path("folder").iterdir())


@pytest.mark.parametrize(
    ("rows", "pool", "shards"),
    [(0, 5, 1), (40, 5, 1), (2000, 5, 8), (2037, 5, 8), (10**8, 5, 1672), (10**6, 200, 500)],
)
def test_shards_follow_from_the_size_of_the_input(rows, pool, shards):
    assert shard_count(rows, pool) == shards
