import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is first imported

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.split("\n")[:-1]

    def refusal(self):
        """The one plain message that a user's mistake gets."""
        assert (self.status, self.out) == (2, "")
        (message,) = self.err.splitlines()
        return message


def need(available, reason):
    """Skips where something is missing, unless .ci/run has promised to provide everything."""
    if not available:
        (pytest.fail if os.environ.get("FUSION_TEST_EVERYTHING") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def _scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    def write(name, lines):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = lines if isinstance(lines, bytes) else "".join(f"{x}\n" for x in lines).encode()
        path.write_bytes(data)
        return name

    return write


@pytest.fixture
def cli(capsysbinary):
    """Runs a command in this process. Never give it --ray: see `isolated`."""
    from fusion.cli import main

    def cli(command, *more):
        stdout, status = sys.stdout, 0
        try:
            main([*command.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        finally:
            sys.stdout = stdout
            log = logging.getLogger("fusion")
            log.handlers, log.propagate = [], True
        captured = capsysbinary.readouterr()
        return Outcome(status, captured.out.decode(), captured.err.decode())

    return cli


def run_process(*command, stdin=b"", **environment):
    done = subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        env={**os.environ, **environment},
        timeout=400,
    )
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())


@pytest.fixture(scope="session")
def isolated():
    """Runs a program in a network namespace that has loopback alone. Ray starts only in there."""
    root = [] if hasattr(os, "geteuid") and os.geteuid() == 0 else ["--map-root-user"]
    enter = ["unshare", *root, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    need(
        shutil.which("unshare") and run_process(*enter, "true").status == 0,
        "Ray is tested in a network namespace, which needs Linux, iproute2 and `unshare --net`",
    )

    def isolated(*command, **environment):
        defaults = {"HF_HUB_OFFLINE": "1", "RAY_ADDRESS": "local"}
        return run_process(*enter, *command, **{**defaults, **environment})

    return isolated


@pytest.fixture(scope="session")
def padded():
    """A tiny model of CometKiwi's design, on transformers' encoder."""
    from benchmarks.synthetic import SMALL, PaddedKiwi

    return PaddedKiwi(SMALL)


@pytest.fixture(scope="session")
def kiwi(padded, tmp_path_factory):
    """That model as a COMET folder."""
    import torch
    import yaml

    from benchmarks.synthetic import make_tokenizer

    folder = tmp_path_factory.mktemp("models") / "tiny-kiwi"
    (folder / "checkpoints").mkdir(parents=True)
    checkpoint = {"state_dict": padded.comet_weights(), "hyper_parameters": padded.settings}
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")
    (folder / "hparams.yaml").write_text(yaml.safe_dump(padded.settings))
    padded.config.to_json_file(folder / "config.json", use_diff=False)
    make_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture
def corpus(write):
    """100 rows, which make three shards, as the arguments of `fusion refine`."""
    from benchmarks.synthetic import make_pools

    pools = make_pools(100)
    write("source.en", ["" if pool.id in (0, 41, 99) else pool.source for pool in pools])
    write("reference.de", [pool.candidates[4] for pool in pools])
    for system, name in enumerate("abc"):
        write(f"{name}.de", [pool.candidates[system] for pool in pools])
    return "source.en --candidates a.de b.de c.de"
