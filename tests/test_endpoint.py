"""The endpoint back end, against an HTTP server on loopback that misbehaves on request."""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.parquet as pq
import pytest

# The client deprecates plain completions, which base models still need.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")
KEY = "sk-not-a-real-key"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body.get("prompt") or body["messages"][0]["content"]
        source = prompt.rpartition("\n")[2].removesuffix(" =")
        with server.lock:
            server.bodies.append(body)
            server.tries[source] += 1
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        time.sleep(0.02)
        status, reply = self.answer(source, body, server.tries[source])
        with server.lock:
            server.open -= 1
        if status:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def answer(self, source, body, tries):
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return 401, {"error": {"message": f"Bad key {self.headers['Authorization']}"}}
        failures = {"flaky": [429, 500, None], "down": [503] * 99, "long": [400]}.get(source, [])
        if tries <= len(failures):
            return failures[tries - 1], {"error": {"message": f"It is {source}."}}
        count = {"stingy": 1, "short": 2 * (tries == 1)}.get(source, body["n"])
        ending = "length" if source == "cut" else "stop"
        message = {"content": f"Here is the translation:\n\n{source.upper()}"}
        choice = {"message": message, "text": f" {source.upper()}", "finish_reason": ending}
        return 200, {"choices": [choice] * count}

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(lock=threading.Lock(), bodies=[], tries=Counter(), open=0, most_open=0)
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.command = (
            f"sample source --lang en-de --model served -n 3 --out run --endpoint {url}"
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_errors_and_short_replies_cost_no_row(cli, write, server):
    write("source", ["fine", "", "flaky", "long", "stingy", "short", "cut"])
    outcome = cli(server.command)
    assert "turned down row 3" in outcome.err
    pools = pq.read_table("run/pools").to_pydict()
    assert pools["candidates"] == [
        *(["FINE"] * 3, [""] * 3, ["FLAKY"] * 3, [""]),
        *(["STINGY"] * 3, ["SHORT"] * 2, ["CUT"] * 3),
    ]
    assert [any(own) for own in pools["cut_off"]] == [False] * 3 + [True, False, False, True]
    assert "" not in server.tries
    assert {(body["temperature"], body["top_p"]) for body in server.bodies} == {(0.6, 0.9)}
    files = filter(Path.is_file, Path("run").rglob("*"))
    assert not any(KEY.encode() in file.read_bytes() for file in files)


def test_requests_are_bounded_and_rows_stay_in_order(cli, write, server):
    sources = [f"row {number}" for number in range(100)]
    write("source", sources)
    write("examples", ["a\tA"])
    options = "--concurrency 4 --examples examples --engine top_k=-1"
    assert cli(f"{server.command} {options}").status == 0
    assert pq.read_table("run/pools")["candidates"].to_pylist() == [
        [s.upper()] * 3 for s in sources
    ]
    assert server.most_open == 4
    assert len({body["seed"] for body in server.bodies}) == 100
    assert {(body["stop"], body["top_k"]) for body in server.bodies} == {("\n", -1)}


@pytest.mark.parametrize(
    ("source", "key", "message"),
    [
        ("fine", "sk-wrong", "Bad key Bearer [key]"),
        ("down", KEY, "The endpoint at 127.0.0.1 failed"),
        ("long", KEY, "The endpoint translated nothing"),
    ],
)
def test_a_server_that_cannot_help_ends_the_job(
    cli, write, server, monkeypatch, source, key, message
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    write("source", [source])
    outcome = cli(server.command)
    assert (outcome.status, message in outcome.err, key in outcome.err) == (2, True, False)
    assert not Path("run/pools").exists()
