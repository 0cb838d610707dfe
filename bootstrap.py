"""Sets up .venv with the tested versions, then runs the quickstart or the tests in it."""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
UV = "0.14.0"


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def uv(*arguments: object) -> None:
    """uv finds the Python that .python-version names, or else downloads it."""
    folder = ROOT / ".tools" / "uv"
    if not (stamp := folder / f"installed-{UV}").exists():
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        run(python_in(folder), "-m", "pip", "install", "--quiet", f"uv=={UV}")
        stamp.touch()
    run(python_in(folder), "-m", "uv", "--quiet", *arguments)


def set_up(with_comet: bool) -> Path:
    """Returns the environment's Python. Installs nothing if it is up to date."""
    folder = ROOT / (".venv-comet" if with_comet else ".venv")
    python = python_in(folder)
    pins = ROOT / "requirements" / ("comet.txt" if with_comet else "core.txt")
    inputs = pins, ROOT / "pyproject.toml", ROOT / ".python-version"
    wanted = hashlib.sha256(b"".join(map(Path.read_bytes, inputs))).hexdigest()
    stamp = folder / f"installed-{wanted[:16]}"
    if not stamp.exists():
        print(f"Installing into {folder.name}. This takes a few minutes.", file=sys.stderr)
        uv("venv", "--clear", "--seed", folder)
        package = ".[dev,comet]" if with_comet else ".[dev]"
        options = "--python", python, "--constraint", pins, "--compile-bytecode"
        uv("pip", "install", *options, "--editable", package)
        stamp.touch()
    return python


def run(*command: object) -> None:
    if status := subprocess.call(list(map(str, command)), cwd=ROOT):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are passed on.")
    parser.add_argument("task", choices=["quickstart", "test", "install"])
    parser.add_argument(
        "--comet", action="store_true", help="use .venv-comet, which adds unbabel-comet"
    )
    arguments, passed_on = parser.parse_known_args()
    python = set_up(arguments.comet)
    if arguments.task == "quickstart":
        run(python, "-m", "fusion", "run", "jobs/quickstart.yaml", *passed_on)
    elif arguments.task == "test":
        run(python, "-m", "pytest", *passed_on)


if __name__ == "__main__":
    main()
