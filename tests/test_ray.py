import ipaddress
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import ROOT, need

import fusion
from fusion.pipeline.actor_plan import plan_actors
from fusion.pipeline.stages import Needs
from fusion.recipe import Execution

FUSION = [sys.executable, "-m", "fusion"]
H100 = {"accelerator_type:H100": 1}


def plan_for(nodes, settings, uses_model=True, host_bound=True):
    return plan_actors(
        nodes, Execution(ray=True, **settings), Needs(uses_model, host_bound), shards=8
    )


@pytest.mark.parametrize(
    ("nodes", "settings", "uses_model", "plan"),
    [
        ([{"CPU": 2}], {}, True, (1, 2, 0)),
        ([{"CPU": 2}], {"workers": 2}, True, (2, 1, 0)),
        ([{"CPU": 2}], {}, False, (2, 1, 0)),
        ([{}, {"CPU": 16}, {"CPU": 20}], {}, True, (4, 8, 0)),
        ([{"CPU": 4}, {"CPU": 2, "GPU": 4}], {}, True, (4, 0, 1)),
        ([{"CPU": 64, "GPU": 16}], {}, True, (8, 0, 1)),
        ([{"CPU": 8, "GPU": 1}], {"device": "cpu"}, True, (1, 8, 0)),
        ([{"CPU": 8, "GPU": 2}], {"workers": 3}, True, (3, 0, 0.5)),
        ([{"CPU": 8}, {"CPU": 32, "GPU": 2, **H100}], {}, True, (8, 0, 0.25)),
        ([{"CPU": 8, "GPU": 2, **H100}], {}, True, (4, 0, 0.5)),
        # With few shards, sharing would leave some GPUs idle.
        ([{"CPU": 64, "GPU": 6, **H100}], {}, True, (6, 0, 1)),
        ([{"CPU": 8, "GPU": 1, **H100}, {"CPU": 8, "GPU": 1}], {}, True, (2, 0, 1)),
    ],
)
def test_actors_fit_the_cluster(nodes, settings, uses_model, plan):
    assert plan_for(nodes, settings, uses_model) == plan


def test_an_engine_has_whole_gpus_on_one_node():
    nodes, settings = [{"GPU": 8}, {"GPU": 6}], Execution(ray=True, workers=16)
    assert plan_actors(nodes, settings, Needs(whole_gpus=4), shards=8) == (3, 0, 4)
    with pytest.raises(fusion.FusionError, match="needs 16 GPUs on one node"):
        plan_actors(nodes, settings, Needs(whole_gpus=16), shards=8)


def test_a_stage_that_keeps_a_gpu_busy_has_it_alone():
    assert plan_for([{"CPU": 32, "GPU": 2, **H100}], {}, host_bound=False) == (2, 0, 1)


@pytest.mark.parametrize("settings", [{"workers": 3}, {"device": "cuda"}])
def test_asking_for_more_than_the_cluster_has_is_an_error(settings):
    with pytest.raises(fusion.FusionError, match="the Ray cluster has"):
        plan_for([{"CPU": 2}], settings)


@pytest.mark.parametrize("method", ["fusion", "genetic --generations 2"])
def test_rows_are_the_same_on_ray_as_in_process(cli, isolated, corpus, kiwi, method):
    command = f"refine {corpus} --method {method} --metric chrf=0.1 --metric"
    cli(command, kiwi, "--out", "here")
    outcome = isolated(*FUSION, *command.split(), kiwi, "--out", "there", "--ray", "--workers", 2)
    assert outcome[:2] == (0, ""), outcome.err
    assert "3 shard(s) on 2 actor(s)" in outcome.err
    here, there = (pq.read_table(f"{run}/results").to_pydict() for run in ("here", "there"))
    for column in ("score", "base_score"):
        assert there.pop(column) == pytest.approx(here.pop(column), abs=1e-5)
    assert there == here


def test_a_private_ray_uses_loopback_alone_and_keeps_off_standard_output(cli, isolated, corpus):
    need(shutil.which("strace"), "needs strace")
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-o", "calls", "-e", "connect,bind,sendto"]
    command = f"refine {corpus} --metric chrf"
    outcome = isolated(*trace, *FUSION, *command.split(), "--ray")
    assert outcome[:2] == (0, cli(command).out), outcome.err
    calls = Path("calls").read_text(errors="replace")
    found = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', calls))
    assert found
    assert all(ipaddress.ip_address(address).is_loopback for address in found), found
    assert "htons(53)" not in calls


def test_a_mistake_found_by_an_actor_is_a_plain_message(isolated, corpus, kiwi):
    shutil.copytree(kiwi, "broken")
    Path("broken/checkpoints/model.ckpt").write_bytes(b"")
    outcome = isolated(*FUSION, "refine", *corpus.split(), "--metric", "broken", "--ray")
    assert outcome.status == 2
    assert "model.ckpt is damaged" in outcome.err.splitlines()[-1]
    assert "Traceback" not in outcome.err


@pytest.mark.parametrize("address", ["127.0.0.1:6379", "ray://127.0.0.1:10001", "auto"])
def test_a_cluster_that_was_asked_for_and_is_down_is_an_error(isolated, corpus, address):
    command = f"refine {corpus} --metric chrf --ray"
    outcome = isolated(*FUSION, *command.split(), RAY_ADDRESS=address)
    assert f"No Ray cluster answers at {address}." in outcome.refusal()


def test_the_address_that_a_killed_cluster_left_behind_is_passed_over(isolated, corpus, write):
    command = f"refine {corpus} --metric chrf --ray"
    # Ray's sockets need a path shorter than pytest's.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        write(f"{folder}/ray/ray_current_cluster", b"127.0.0.1:6379")
        outcome = isolated(*FUSION, *command.split(), RAY_ADDRESS="", RAY_TMPDIR=folder)
    assert (outcome.status, len(outcome.lines)) == (0, 100), outcome.err


PROBE = """
import contextlib, json, os, pathlib, time, uuid
from fusion.pipeline.executor import execute
from fusion.pipeline.stages import Needs
from fusion.recipe import Execution

class Probe:
    needs = Needs(host_bound=True)

    @contextlib.contextmanager
    def load(self):
        loaded = uuid.uuid4().hex

        def work(shard, progress):
            gpu = os.environ["CUDA_VISIBLE_DEVICES"]
            pathlib.Path(f"gpu{gpu}").touch()
            while not (os.path.exists("gpu0") and os.path.exists("gpu1")):
                time.sleep(0.05)
            if shard == 7 and not os.path.exists("killed"):
                pathlib.Path("killed").touch()
                os._exit(1)
            return shard, gpu, loaded

        yield work

print(json.dumps(list(execute(Probe(), range(8), Execution(ray=True), "Probing", 8))))
"""


def test_each_actor_has_a_gpu_and_loads_once_and_a_lost_shard_is_run_again(isolated):
    outcome = isolated(sys.executable, "-c", PROBE, RAY_OVERRIDE_RESOURCES='{"GPU": 2}')
    assert outcome.status == 0, outcome.err
    shards, gpus, loads = zip(*json.loads(outcome.lines[-1]), strict=True)
    assert shards == tuple(range(8))
    assert set(gpus) == {"0", "1"}
    assert len(set(loads[:7])) == 2
    assert Path("killed").exists()


def test_more_actors_than_gpus_share_them(isolated):
    probe = PROBE.replace("ray=True", "ray=True, workers=3")
    outcome = isolated(sys.executable, "-c", probe, RAY_OVERRIDE_RESOURCES='{"GPU": 2}')
    assert outcome.status == 0, outcome.err
    shards, gpus, _ = zip(*json.loads(outcome.lines[-1]), strict=True)
    assert (shards, set(gpus)) == (tuple(range(8)), {"0", "1"})


def test_the_quickstart(cli, isolated):
    recipe = ROOT / "jobs/quickstart.yaml"
    # This also downloads the models, which cannot be done in isolation.
    assert cli("run", recipe, "ray=false", "limit=2", "out=pilot").status == 0
    outcome = isolated(sys.executable, ROOT / "jobs/run.py", recipe)
    assert outcome.status == 0, outcome.err
    assert outcome.out.count("\nfused   ") == 3
    systems = json.loads(Path("runs/quickstart/metrics.json").read_text())["systems"]
    assert systems["translation"]["objective"]["score"] > systems["base"]["objective"]["score"]
    assert systems["translation"]["chrf"]["score"] > 60
    again = isolated(*FUSION, "run", recipe)
    assert again.out == outcome.out
    assert "Starting Ray" not in again.err


def test_a_function_in_the_working_directory_runs_on_ray(isolated, corpus, write):
    write("mine.py", ["def brevity(sources, texts):", "    return [-len(text) for text in texts]"])
    recipe = ["source: source.en", "candidates: [a.de, b.de]", "metric: mine:brevity", "out: run"]
    outcome = isolated(sys.executable, "-P", "-m", "fusion", "run", write("job.yaml", recipe))
    assert outcome.status == 0, outcome.err
    rows = [row for row in pq.read_table("run/results").to_pylist() if row["calls"]]
    assert [row["score"] for row in rows] == [-len(row["translation"]) for row in rows] != []


OVERLAP = """
import contextlib, os, pathlib, sys, threading, time
from fusion.pipeline.executor import execute
from fusion.pipeline.stages import Needs
from fusion.recipe import Execution

class Engine:
    needs = Needs(model=False, overlap=True, one_actor=True)

    @contextlib.contextmanager
    def load(self):
        together = threading.Barrier(2, timeout=30)
        yield lambda shard, progress: (together.wait(), shard)[1]
        pathlib.Path("unloaded").touch()

print(list(execute(Engine(), range(4), Execution(ray=sys.argv[1] == "ray"), "Probing", 4)))
for _ in range(100):
    time.sleep(0.1 * (not os.path.exists("unloaded")))
print(os.path.exists("unloaded"))
"""


@pytest.mark.parametrize("where", ["here", "ray"])
def test_an_engine_has_two_shards_in_hand_and_is_unloaded_after_them(isolated, where):
    outcome = isolated(sys.executable, "-c", OVERLAP, where)
    assert outcome.lines[-2:] == ["[0, 1, 2, 3]", "True"], outcome.err
