"""The `fusion` command. Each command imports what it needs, so that the others start quickly."""

import json
import logging
import os
import sys
from collections.abc import Sequence
from typing import Annotated, BinaryIO

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from fusion.errors import FusionError
from fusion.recipe import Evaluate, Recipe, Refine, Sample, Score, explain, validate

_EXAMPLES_SHOWN = 3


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

_FLAT = Parameter(name="*")


@app.command(sort_key=0)
def run(recipe: str, /, *overrides: str) -> None:
    """Run a whole job from a recipe, on Ray: sample, refine, evaluate.

    Parameters
    ----------
    recipe
        A YAML file of settings.
    overrides
        KEY=VALUE settings that replace the recipe's.
    """
    from fusion.evaluation.table import render
    from fusion.formats.recipe_file import read_recipe
    from fusion.pipeline import jobs, run_evaluation

    stdout = _claim_stdout()
    settings = validate(Recipe, read_recipe(recipe, overrides))
    folder, evaluation = jobs.run_recipe(settings)
    for row in run_evaluation.largest_gains(folder, _EXAMPLES_SHOWN):
        stdout.write(
            f"source  {row['source']}\n"
            f"base    {row['base']}  [{row['base_score']:.4f}]\n"
            f"fused   {row['translation']}  [{row['score']:.4f}]\n\n".encode()
        )
    if evaluation:
        stdout.write(f"{render(evaluation)}\n".encode())


@app.command(sort_key=1)
def sample(source: str, /, *, settings: Annotated[Sample | None, _FLAT] = None) -> None:
    """Sample a pool of candidates for each line.

    Parameters
    ----------
    source
        A file with a segment on each line.
    """
    from fusion.pipeline import jobs

    jobs.sample(source, settings or Sample())


@app.command(sort_key=2)
def refine(source: str, /, *, settings: Annotated[Refine | None, _FLAT] = None) -> None:
    """Make one translation from each line's candidates. Without --out, print them.

    Parameters
    ----------
    source
        A file with a segment on each line, or a run folder that has pools.
    """
    from fusion.pipeline import jobs

    stdout = _claim_stdout()
    for lines in jobs.refine(source, settings or Refine()):
        stdout.write(lines)
        stdout.flush()


@app.command(sort_key=3)
def score(source: str, /, *, settings: Annotated[Score, _FLAT]) -> None:
    """Print a score for each line, with a column per metric.

    Parameters
    ----------
    source
        A file with a segment on each line.
    """
    from fusion.pipeline import measuring

    stdout = _claim_stdout()
    for scores in measuring.score(source, settings):
        stdout.write(b"\t".join(b"%.6f" % value for value in scores) + b"\n")


@app.command(sort_key=4)
def evaluate(
    source: str,
    /,
    *,
    settings: Annotated[Evaluate | None, _FLAT] = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Print corpus scores of translation files, or of a run beside its bases.

    Parameters
    ----------
    source
        A file with a segment on each line, or a run folder that has results.
    as_json
        Print JSON instead of a table.
    """
    from fusion.evaluation.table import render
    from fusion.pipeline import run_evaluation

    stdout = _claim_stdout()
    evaluation = run_evaluation.evaluate(source, settings or Evaluate())
    text = json.dumps(evaluation, indent=2, ensure_ascii=False) if as_json else render(evaluation)
    stdout.write(f"{text}\n".encode())


def main(arguments: Sequence[str] | None = None) -> None:
    _set_up_process()
    stdout = sys.stdout
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_none")
        stdout.flush()
    except (FusionError, CycloptsError) as error:
        cause = error.__cause__
        message = explain(cause) if isinstance(cause, ValidationError) else error
        print(f"fusion: {message}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        sys.exit(141)


def _claim_stdout() -> BinaryIO:
    """Standard output, for results alone: a line that Ray printed there would shift the rest."""
    stdout, sys.stdout = sys.stdout, sys.stderr
    return stdout.buffer


def _set_up_process() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    log = logging.getLogger("fusion")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
