import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from conftest import run_process

from fusion.metrics.registry import MetricSpec
from fusion.pipeline import progress


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            "refine source.en --candidates a.de short.de",
            "short.de has 99 lines, but source.en has 100 lines",
        ),
        (
            "refine source.en --candidates short.de",
            "short.de has 99 lines, but source.en has 100 lines",
        ),
        ("refine source.en --candidates a.de --references short.de", "short.de has 99 lines"),
        ("refine source.en --candidates a.de gone.de", "Cannot read gone.de: no such file."),
        ("refine gone.en --candidates a.de", "Cannot read gone.en: no such file."),
        ("refine source.en --candidates .", "Cannot read .: Is a directory."),
        ("refine source.en", "needs --candidates"),
        (
            "refine source.en --candidates a.de --metric kiwi",
            "Unknown metric 'kiwi'. Use cometkiwi,",
        ),
        ("refine source.en --candidates a.de --metric ./kiwi", "There is no model folder ./kiwi."),
        ("refine source.en --candidates a.de --metric chrf=much", "must be a number above 0"),
        ("refine source.en --candidates a.de --beam 0", "Bad beam"),
        ("refine source.en --candidates a.de --method magic", "magic"),
        ("refine source.en --candidates a.de --workers 2", "need --ray"),
        ("refine source.en --candidates a.de --lang german", "such as en-de"),
        ("refine source.en --candidates a.de --colour", "--colour"),
        ("sample source.en", "needs --model"),
    ],
)
def test_a_mistake_is_one_plain_message_and_nothing_is_written(
    cli, corpus, write, monkeypatch, command, message
):
    write("short.de", ["x"] * 99)
    monkeypatch.delattr(MetricSpec, "load")
    assert message in cli(f"{command} --out run").refusal()
    assert not Path("run").exists()


class Hub(BaseHTTPRequestHandler):
    """Answers as Hugging Face does for a gated model, and for one that does not exist."""

    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo" if "Unbabel" in self.path else "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize(
    ("metric", "messages"),
    [
        ([], ["gated", "https://huggingface.co/Unbabel/wmt22-cometkiwi-da", "hf auth login"]),
        (["--metric", "nobody/nothing"], ["nobody/nothing is neither a folder nor a model"]),
    ],
)
def test_a_model_that_cannot_be_had_gets_one_message(corpus, tmp_path, metric, messages):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        outcome = run_process(
            *[sys.executable, "-m", "fusion", "refine", *corpus.split(), *metric],
            HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}",
            HF_HOME=str(tmp_path / "empty"),
            HF_HUB_CACHE=str(tmp_path / "empty"),
            HF_HUB_OFFLINE="0",
            HF_TOKEN="",
        )
        hub.shutdown()
    assert all(message in outcome.refusal() for message in messages), outcome.err


def test_a_lone_file_holds_consecutive_candidates(cli, write):
    write("source", ["one", "two"])
    write("samples", ["eins", "x", "eins", "y", "zwei", "zwei"])
    outcome = cli("refine source --candidates samples --metric chrf")
    assert outcome.lines == ["eins", "zwei"]
    assert "Reading samples as 3 consecutive candidates per source." in outcome.err


@pytest.mark.parametrize(
    ("source", "candidates", "message"),
    [
        (b"a\nb\n", b"x\ny\n\n \n", "de has 4 lines (the last 2 blank), but en has 2 lines."),
        (b"a\nb\n\n", b"x\ny\n", "de has 2 lines, but en has 3 lines (the last 1 blank)."),
        (b"a\nb\n", b"x\ry\r", "de has 1 line (a carriage return alone does not end one), but"),
    ],
)
def test_unequal_lengths_come_with_their_likely_cause(cli, write, source, candidates, message):
    write("en", source)
    write("de", candidates)
    assert message in cli("refine en --candidates de --metric chrf").refusal()


def test_a_log_shows_progress_rate_time_left_and_flags(cli, corpus, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    log = cli(f"refine {corpus} --metric chrf").err
    assert "Refining: 50 of 100 rows, " in log
    assert " rows/s, 00:0" in log
    assert "Rows flagged: blank_source 3" in log


def test_a_reader_that_stops_early_causes_no_traceback(write):
    write("lines", [f"line {n} " + "x" * 60 for n in range(3000)])
    command = (
        f"'{sys.executable}' -m fusion refine lines --candidates lines --metric bleu | head -1"
    )
    outcome = run_process("sh", "-c", command)
    assert (len(outcome.lines), outcome.err) == (1, "")


@pytest.mark.parametrize("command", ["run", "sample", "refine", "score", "evaluate"])
def test_help(cli, command):
    assert command in cli("--help").out
    assert f"Usage: fusion {command}" in cli(f"{command} --help").out
