import sys
from pathlib import Path

import pytest
from conftest import run_process
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fusion import FusionError
from fusion.formats import lines
from fusion.formats.lines import LineFile, encode_lines


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", []),
        (b"\n", [""]),
        (b"a\n\nb\n\n", ["a", "", "b", ""]),
        (b"a\nb", ["a", "b"]),
        (b"\xef\xbb\xbfa\r\nb\r\n", ["a", "b"]),
        ("a\rb\u2028c\x85d\x0ce\x1cf\n".encode(), ["a\rb\u2028c\x85d\x0ce\x1cf"]),
        (b' NA \nnull\n007\n"x\n', [" NA ", "null", "007", '"x']),
    ],
)
@pytest.mark.parametrize("chunk", [1, 3, 1000])
def test_only_newlines_end_a_line(write, monkeypatch, data, expected, chunk):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", chunk)
    file = LineFile(write("text [1].txt", data))
    assert (list(file), file.count) == (expected, len(expected))
    assert file.fingerprint == LineFile(write("clean", expected)).fingerprint


def test_text_that_is_not_utf8_is_refused_with_its_line(write, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 3)
    with pytest.raises(FusionError, match=r"old.de, line 4: not UTF-8.*iconv"):
        LineFile(write("old.de", "a\nb\nc\nKäse\n".encode("latin-1")))


def test_a_newline_in_a_translation_shifts_no_line():
    assert encode_lines(["a\nb", "c"]) == b"a b\nc\n"


def test_standard_input_can_be_the_source(write):
    write("a.de", ["eins", "zwei"])
    command = ["-m", "fusion", "refine", "-", "--candidates", "a.de", "--metric", "chrf"]
    assert run_process(sys.executable, *command, stdin=b"one\ntwo\n").lines == ["eins", "zwei"]


line = st.text("ab \t\r\x0c\x85\u2028ä中", max_size=8).filter(lambda text: not text.endswith("\r"))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(line, line), max_size=10),
    st.integers(1, 20),
    st.sampled_from(["\n", "\r\n"]),
)
def test_row_i_of_the_output_answers_row_i_of_the_input(
    cli, tmp_path_factory, rows, copies, ending
):
    rows = [(source, f"{n}{text}") for n, (source, text) in enumerate(rows * copies)]
    for column, name in enumerate(["source", "candidate"]):
        Path(name).write_bytes("".join(row[column] + ending for row in rows).encode())
    expected = [text if source.strip() else "" for source, text in rows]
    command, out = (
        "refine source --candidates candidate --metric chrf",
        tmp_path_factory.mktemp("run"),
    )
    assert cli(command).lines == expected
    assert cli(command, "--out", out).status == 0
    assert (out / "translations.txt").read_bytes() == "".join(f"{t}\n" for t in expected).encode()
