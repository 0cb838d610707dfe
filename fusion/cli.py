"""The `fusion` command. Its subcommands load on use, so that --help answers at once."""

import logging
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from fusion.errors import FusionError

_COMMANDS = {
    "run": "Run a whole job from a recipe, on Ray: sample, refine, evaluate.",
    "sample": "Sample a pool of candidates for each line.",
    "refine": "Make one translation from each line's candidates. Without --out, print them.",
    "score": "Print a score for each line, with a column per metric.",
    "evaluate": "Print corpus scores of translation files, or of a run beside its bases.",
    "doctor": "Check the device, storage, access to models, and their published scores.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("mt-fusion")


app = App(
    name="fusion",
    help="Make machine translations better than any one candidate.",
    help_format="plaintext",
    version=_version,
    default_parameter=Parameter(negative=(), show_env_var=False),
)

for place, (name, summary) in enumerate(_COMMANDS.items()):
    app.command(f"fusion.commands:{name}", help=summary, sort_key=place)


def main(arguments: Sequence[str] | None = None) -> None:
    _set_up_process()
    stdout = sys.stdout
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_none")
        stdout.flush()
    except (FusionError, CycloptsError) as error:
        from pydantic import ValidationError

        from fusion.recipe import explain

        cause = error.__cause__
        message = explain(cause) if isinstance(cause, ValidationError) else error
        print(f"fusion: {message}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        sys.exit(141)


def _set_up_process() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    log = logging.getLogger("fusion")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
