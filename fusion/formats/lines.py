"""Text files with a segment on each line. Only \\n and \\r\\n end a line."""

import codecs
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import takewhile, zip_longest
from pathlib import PurePosixPath

from fusion.errors import FusionError
from fusion.formats.storage import locate, storage_errors

_CHUNK_BYTES = 1 << 20


class LineFile:
    """A file that has been read to its end, so its length is known and its text is sound."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._url = "/dev/stdin" if name == "-" else name
        self._spool_if_pipe()
        self.count = self.blank_at_end = 0
        self._checksums = []
        digest = hashlib.sha256()
        for lines in self._chunks():
            self.count += len(lines)
            blank = len(list(takewhile(lambda line: not line.strip(), reversed(lines))))
            self.blank_at_end = blank + (self.blank_at_end if blank == len(lines) else 0)
            self._checksums.append(hash(tuple(lines)))
            digest.update(encode_lines(lines))
        self.fingerprint = digest.hexdigest()[:32]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    def length_in_words(self) -> str:
        """Its length, and what an editor might hide about it."""
        length = f"{self.name} has {self.count:,} line{'' if self.count == 1 else 's'}"
        if self.blank_at_end:
            return f"{length} (the last {self.blank_at_end:,} blank)"
        if self.count == 1 and "\r" in next(iter(self)):
            return f"{length} (a carriage return alone does not end one)"
        return length

    def __iter__(self) -> Iterator[str]:
        for lines, checksum in zip_longest(self._chunks(), self._checksums):
            if lines is None or hash(tuple(lines)) != checksum:
                raise FusionError(f"{self.name} changed while it was being read.")
            yield from lines

    def _spool_if_pipe(self) -> None:
        """A pipe can be read only once, and we count lines before we use them."""
        url = self._url
        if self.name == "-" or (os.path.exists(url) and not os.path.isfile(url)):
            with storage_errors("read", self.name), open(url, "rb") as pipe:
                self._spool = tempfile.NamedTemporaryFile()  # noqa: SIM115 - lives as long as self
                shutil.copyfileobj(pipe, self._spool)
                self._spool.flush()
            self._url = self._spool.name

    def _chunks(self) -> Iterator[list[str]]:
        filesystem, path = locate(self._url)
        lines_before = 0
        with storage_errors("read", self.name), filesystem.open(path, "rb") as file:
            chunk = (file.read(_CHUNK_BYTES) + file.readline()).removeprefix(codecs.BOM_UTF8)
            while chunk:
                text = self._decode(chunk, lines_before)
                lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
                lines_before += len(lines)
                yield lines
                chunk = file.read(_CHUNK_BYTES) + file.readline()

    def _decode(self, chunk: bytes, lines_before: int) -> str:
        try:
            return chunk.decode()
        except UnicodeDecodeError as error:
            line = lines_before + chunk.count(b"\n", 0, error.start) + 1
            raise FusionError(
                f"{self.name}, line {line}: not UTF-8 text. Unpack the file if it is compressed, "
                "or convert it with `iconv -f ITS_ENCODING -t UTF-8`."
            ) from error


def aligned(file: LineFile, lines: int, expectation: str) -> LineFile:
    if file.count != lines:
        raise FusionError(f"{file.length_in_words()}, but {expectation}.")
    return file


def encode_lines(texts: Iterable[str]) -> bytes:
    """A line per text. A line break inside one becomes a space, so that no later line shifts."""
    return "".join([text.replace("\n", " ") + "\n" for text in texts]).encode()
