"""Sets up .venv with the tested versions, then runs the quickstart or the tests in it."""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def set_up(with_comet: bool) -> Path:
    """Returns the environment's Python. Installs nothing if it is up to date."""
    folder = ROOT / (".venv-comet" if with_comet else ".venv")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pins = ROOT / "requirements" / ("comet.txt" if with_comet else "core.txt")
    wanted = hashlib.sha256(pins.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = folder / f"installed-{wanted[:16]}"
    if not stamp.exists():
        print(f"Installing into {folder.name}. This takes a few minutes.", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        package = ".[dev,comet]" if with_comet else ".[dev]"
        run(python, "-m", "pip", "install", "--quiet", "--constraint", pins, "--editable", package)
        for stale in folder.glob("installed-*"):
            stale.unlink()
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
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what meets an older Python
        sys.exit("mt-fusion needs Python 3.11 or newer.")
    python = set_up(arguments.comet)
    if arguments.task == "quickstart":
        run(python, "-m", "fusion", "run", "jobs/quickstart.yaml", *passed_on)
    elif arguments.task == "test":
        run(python, "-m", "pytest", *passed_on)


if __name__ == "__main__":
    main()
