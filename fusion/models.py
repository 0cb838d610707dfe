"""A model's files, in a local folder or on the Hugging Face Hub, pinned to one revision."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusion.errors import FusionError

_MODEL_FILES = (".json", ".yaml", ".model", ".spm", ".ckpt", ".safetensors", ".bin")
_SAMPLES, _SAMPLE_BYTES = 64, 65536


class MissingFile(FusionError):
    """The model exists, and has no such file."""


def is_path(name: str) -> bool:
    """Whether a model's name is meant as a path rather than as a Hub id."""
    return Path(name).is_dir() or name.startswith(("/", ".", "~")) or name.count("/") > 1


@dataclass(frozen=True)
class Model:
    label: str
    """The Hub id, or the folder's name."""
    revision: str
    """The Hub commit, or a fingerprint of the folder."""
    folder: Path | None = None

    @classmethod
    def find(cls, name: str, *small_files: str, revision: str | None = None) -> "Model":
        """Checks that the model can be had by getting one of these small files of it."""
        if not is_path(name):
            path = _first(lambda file: _download(name, file, revision), small_files)
            return cls(name, path.parent.name)
        folder = Path(name).expanduser().resolve()
        if not folder.is_dir():
            raise FusionError(f"There is no model folder {name}.")
        cls(folder.name, "", folder).first_of(*small_files)
        return cls(folder.name, _fingerprint(folder), folder)

    def signature(self, precision: str) -> str:
        return f"model:{self.label}|revision:{self.revision}|precision:{precision}"

    def file(self, name: str) -> Path:
        if not self.folder:
            return _download(self.label, name, self.revision)
        if not (self.folder / name).is_file():
            raise MissingFile(f"The model folder {self.folder} has no {name}.")
        return self.folder / name

    def holds(self, name: str) -> bool:
        """Whether this is a folder into which the user has put a file from another model."""
        return bool(self.folder and (self.folder / name).is_file())

    def first_of(self, *names: str) -> str:
        """The first of these files that the model has."""
        return _first(self.file, names).name

    def parse[T](self, name: str, parser: Callable[[str], T]) -> T:
        """What `parser` makes of a file's path."""
        path = self.file(name)
        try:
            return parser(str(path))
        except Exception as error:  # tokenizers raises nothing more specific
            cause = " ".join(str(error).split()).rstrip(".")
            raise FusionError(f"{path} is damaged: {cause}. Download it again.") from error

    def read_json(self, name: str) -> dict[str, Any]:
        return self.parse(name, lambda path: dict(json.loads(Path(path).read_bytes())))


def _first(get: Callable[[str], Path], names: Sequence[str]) -> Path:
    """With no network, a file that does not exist looks like one that could not be fetched."""
    errors = []
    for name in names:
        try:
            return get(name)
        except FusionError as error:
            errors.append(error)
    raise min(errors, key=lambda error: isinstance(error, MissingFile))


def _download(repo: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    with hub_errors(repo, name):
        return Path(hf_hub_download(repo, name, revision=revision))


@contextmanager
def hub_errors(repo: str, wanted: str) -> Iterator[None]:
    """Turns a failed download into a message that says how to get the model."""
    from huggingface_hub import errors

    page = f"https://huggingface.co/{repo}"
    access = f"accept its terms at {page}, then log in with `hf auth login` or set HF_TOKEN"
    try:
        yield
    except errors.GatedRepoError as error:
        raise FusionError(f"{repo} is a gated model. To get it, {access}.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise FusionError(
            f"{repo} is neither a folder nor a model that you can see on Hugging Face. Check the "
            "name. For a private model, log in with `hf auth login` or set HF_TOKEN."
        ) from error
    except (OSError, errors.EntryNotFoundError, errors.HfHubHTTPError) as error:
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(
            error, FileNotFoundError
        ):
            raise MissingFile(
                f"{repo} has no {wanted}, so it is not that kind of model."
            ) from error
        cause = str(error.__cause__ or error).strip().splitlines()[0].rstrip(".")
        cause = cause.removesuffix(": None")
        raise FusionError(
            f"Could not get {wanted} of {repo} ({cause}). If the model is gated, {access}. "
            "With no network, give the path of a folder that holds it."
        ) from error


def _fingerprint(folder: Path) -> str:
    """Hashes evenly spaced samples of each file: reading gigabytes would double the load time."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*"), *folder.glob("checkpoints/model.ckpt")]):
        if path.suffix not in _MODEL_FILES or not path.is_file():
            continue
        size = path.stat().st_size
        digest.update(f"{path.name}:{size}".encode())
        with path.open("rb") as file:
            last = max(size - _SAMPLE_BYTES, 0)
            for start in sorted({last * sample // _SAMPLES for sample in range(_SAMPLES + 1)}):
                file.seek(start)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
