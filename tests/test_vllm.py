"""The vLLM back end on a real vLLM. Each test has a process and a network namespace of its own."""

import importlib.util
import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from huggingface_hub import snapshot_download
from oracles import assert_above_epsilon

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("vllm"),
    reason="needs vLLM: the vllm extra, or a build for the CPU",
)

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE = ["enforce_eager=true", "dtype=float32", "max_model_len=256", "max_num_seqs=32"]
EXAMPLES = ["Good morning.\tGuten Morgen.", "The dog is big.\tDer Hund ist groß."]


@pytest.fixture(autouse=True)
def _files(write):
    snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    write("examples", EXAMPLES)


def test_a_job_samples_in_a_ray_actor(cli, isolated, write):
    """64 rows make two shards, which the actor has in hand at once."""
    write("source", ["The house is small.", "word " * 300, *[""] * 61, "Thanks!"])
    recipe = {"source": "source", "model": SMOL, "examples": "examples", "n": 3, "metric": "chrf"}
    recipe |= {"baselines": ["greedy", "beam"], "backend": "vllm", "engine": ENGINE, "out": "run"}
    write("job.yaml", [json.dumps(recipe)])
    outcome = isolated(sys.executable, "-m", "fusion", "run", "job.yaml", "workers=1")
    assert outcome.status == 0, outcome.err
    pools = pq.read_table("run/pools").to_pylist()
    assert [pool["cut_off"] for pool in pools] == [[False] * 3, [True], *[[False] * 3] * 62]
    assert all(pools[0]["candidates"] + pools[-1]["candidates"])
    assert len(Path("run/translations.txt").read_text().splitlines()) == 64

    write("two", ["The house is small.", "Thanks!"])
    options = "--backend transformers --examples examples --baselines greedy beam -n 1 --out other"
    cli(f"sample two --model {SMOL} {options}")
    expected = pq.read_table("other/pools")
    for name in "greedy", "beam":
        assert [pools[0][name], pools[-1][name]] == expected[name].to_pylist()


EPSILON = """
import json, sys
from fusion.recipe import Sampling
from fusion.sampling.model import Translator
from fusion.sampling.strategy import Strategy
from fusion.sampling.vllm_backend import open_engine, sampling_parameters

if __name__ == "__main__":
    settings = Sampling(lang="en-de", epsilon=0.05, temperature=1.5, n=6, engine=sys.argv[2:])
    llm = open_engine(Translator.find(sys.argv[1], settings, [], {}), settings)
    parameters = sampling_parameters(Strategy.of(settings, True), seed=0, max_tokens=6)
    (reply,) = llm.generate("My favourite things are", parameters)
    with open("written.json", "w") as file:
        json.dump([(reply.prompt_token_ids, list(one.token_ids)) for one in reply.outputs], file)
"""


def test_no_token_below_epsilon_is_picked(isolated, write):
    outcome = isolated(sys.executable, write("epsilon.py", [EPSILON]), SMOL, *ENGINE)
    assert outcome.status == 0, outcome.err
    assert_above_epsilon(SMOL, json.loads(Path("written.json").read_text()), 0.05, 1.5)
