"""What each command does. Each imports what it needs, so that the others start quickly."""

import json
import sys
from typing import Annotated, BinaryIO

from cyclopts import Parameter

from fusion.recipe import Doctor, Evaluate, Recipe, Refine, Sample, Score, validate

_EXAMPLES_SHOWN = 3
_FLAT = Parameter(name="*")


def run(recipe: str, /, *overrides: str) -> None:
    """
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


def sample(source: str, /, *, settings: Annotated[Sample | None, _FLAT] = None) -> None:
    """
    Parameters
    ----------
    source
        A file with a segment on each line.
    """
    from fusion.pipeline import jobs

    jobs.sample(source, settings or Sample())


def refine(source: str, /, *, settings: Annotated[Refine | None, _FLAT] = None) -> None:
    """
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


def score(source: str, /, *, settings: Annotated[Score, _FLAT]) -> None:
    """
    Parameters
    ----------
    source
        A file with a segment on each line.
    """
    from fusion.pipeline import measuring

    stdout = _claim_stdout()
    for scores in measuring.score(source, settings):
        stdout.write(b"\t".join(b"%.6f" % value for value in scores) + b"\n")


def evaluate(
    source: str,
    /,
    *,
    settings: Annotated[Evaluate | None, _FLAT] = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """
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


def doctor(*, settings: Annotated[Doctor | None, _FLAT] = None) -> None:
    from fusion.pipeline.doctor import examine

    failed = False
    for status, subject, detail in examine(settings or Doctor()):
        print(f"{status:8}{subject}: {detail}", flush=True)
        failed |= status == "FAILED"
    if failed:
        sys.exit(1)


def _claim_stdout() -> BinaryIO:
    """Standard output, for results alone: a line that Ray printed there would shift the rest."""
    stdout, sys.stdout = sys.stdout, sys.stderr
    return stdout.buffer
