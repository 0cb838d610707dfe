"""Files on a local disk or on S3, written whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from fusion.errors import FusionError


def locate(url: str) -> tuple[AbstractFileSystem, str]:
    try:
        # Other processes add files to a run folder, so a remembered listing would be wrong.
        filesystem, path = url_to_fs(url, use_listings_cache=False)
    except (ValueError, ImportError) as error:
        raise FusionError(f"Cannot open {url}: {error}") from error
    return filesystem, path


def is_local(url: str) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


@contextmanager
def storage_errors(action: str, url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # botocore's errors, such as missing credentials, are not OSErrors.
        if isinstance(error, OSError | EOFError) or type(error).__module__.startswith("botocore"):
            cause = getattr(error, "strerror", None) or str(error)
            if isinstance(error, FileNotFoundError) and "bucket" not in cause:
                cause = "no such file"
            raise FusionError(f"Cannot {action} {url}: {cause.rstrip('.')}.") from error
        raise


def exists(url: str) -> bool:
    filesystem, path = locate(url)
    with storage_errors("read", url):
        return bool(filesystem.exists(path))


def names_in(url: str) -> set[str]:
    filesystem, path = locate(url)
    with storage_errors("list", url):
        entries = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
    return {entry.rpartition("/")[2] for entry in entries}


def read(url: str) -> bytes:
    filesystem, path = locate(url)
    with storage_errors("read", url):
        return bytes(filesystem.cat_file(path))


def remove(url: str) -> None:
    filesystem, path = locate(url)
    with storage_errors("remove", url), suppress(FileNotFoundError):
        filesystem.rm_file(path)


def commit(url: str, chunks: Iterable[bytes]) -> None:
    """Writes a file that no reader can see until it is complete."""
    filesystem, path = locate(url)
    with storage_errors("write", url):
        if isinstance(filesystem, LocalFileSystem):
            _commit_local(Path(path), chunks)
            return
        # An error inside an open S3 file would commit the part that was written.
        with tempfile.NamedTemporaryFile() as spool:
            spool.writelines(chunks)
            spool.flush()
            filesystem.put_file(spool.name, path)


def _commit_local(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # pyarrow passes over names that start with a dot.
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
