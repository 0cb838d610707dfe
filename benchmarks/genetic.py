"""Fitness against calls for the paper's genetic algorithm, our default, and fusion.

    python -m benchmarks.genetic DATA chrf+bleu:60 similarity+chrf:8:60 --plot genetic.png

An objective is METRICS:SENTENCES, and may end in the most characters that a source may have. The
pool is every system but CUNI-GA. It prints a Markdown table.
"""

import argparse
import random
import statistics
from pathlib import Path

import numpy as np
import sacrebleu
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fusion
from benchmarks.gain import load
from benchmarks.wmt import read_pools, read_references
from fusion.formats.recipe_file import read_recipe
from fusion.search.genetic.settings import Evolution

_RECIPE = read_recipe(str(Path(__file__).parents[1] / "jobs/cuni-ga.yaml"), [])
# All have the guards on, so that they have the same pools and their fitness compares.
SEARCHES = {
    "reranking": {"method": "rerank"},
    "fusion": {},
    "default": {"method": "genetic"},
    "paper": {
        "method": "genetic",
        **{k: _RECIPE[k] for k in _RECIPE.keys() & vars(Evolution())},
    },
}


def curve(results: list[fusion.Result]) -> tuple[np.ndarray, np.ndarray]:
    """The mean calls and gain after each generation. A search that has ended keeps its last."""
    histories = [row.history or [(row.calls, row.score)] for row in results]
    longest = max(map(len, histories))
    calls, scores = np.mean([own + own[-1:] * (longest - len(own)) for own in histories], 0).T
    return calls, scores - statistics.mean(row.base_score for row in results)


def compare(folder: Path, objective: str, axes: Axes) -> None:
    names, count, *limit = objective.split(":")
    pools = read_pools(folder, 99, without="CUNI-GA")
    pools = [pool for pool in pools if not limit or len(pool.source) <= int(limit[0])]
    pools = random.Random(0).sample(pools, int(count))
    sources, candidates = [pool.source for pool in pools], [pool.candidates for pool in pools]
    references = [[texts[pool.id] for pool in pools] for texts in read_references(folder)]
    shared = {"metric": {load(name): 1 for name in names.split("+")}, "history": True}
    curves = {}
    for name, settings in SEARCHES.items():
        neural = [metric for metric in shared["metric"] if not metric.needs_references]
        for metric in neural:
            metric.asked = 0
        results = fusion.refine(sources, candidates, lang=folder.suffix[1:], **shared, **settings)
        calls, gains = curves[name] = curve(results)
        axes.plot(calls, gains, "-" if len(calls) > 1 else "o", label=name)
        asked = sum(metric.asked for metric in neural) / len(pools)
        texts = [row.translation for row in results]
        new = statistics.mean(t not in own for t, own in zip(texts, candidates, strict=True))
        bleu, chrf = (
            m.corpus_score(texts, references).score for m in (sacrebleu.BLEU(), sacrebleu.CHRF())
        )
        print(
            f"| {names}, {count} | {name} | {calls[-1]:,.0f} | {asked:,.0f} "
            f"| {abs(gains[-1]):.4f} | {new:.0%} | {bleu:.1f} | {chrf:.1f} |",
            flush=True,
        )
    (calls, gains), (paper_calls, paper_gains) = curves["default"], curves["paper"]
    if len(reached := calls[gains >= paper_gains[-1]]):
        print(f"The paper's gain takes 1/{paper_calls[-1] / reached[0]:.0f} of its calls.")
    axes.set(title=f"{names}, {count} sentences", xscale="log", xlabel="Calls a sentence")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder, such as wmt23.en-cs")
    parser.add_argument("objectives", nargs="+")
    parser.add_argument("--plot", type=Path, default=Path("genetic.png"))
    arguments = parser.parse_args()
    figure = Figure((4.5 * len(arguments.objectives), 3.5), layout="constrained")
    (grid,) = figure.subplots(1, len(arguments.objectives), squeeze=False)
    grid[0].set_ylabel("Gain in fitness over reranking")
    print(
        "| Objective, sentences | Search | Calls | Neural | Gain | New strings | BLEU | chrF |",
        "|---" * 8 + "|",
        sep="\n",
    )
    for objective, axes in zip(arguments.objectives, grid, strict=True):
        compare(arguments.data, objective, axes)
        grid[0].legend()
        figure.savefig(arguments.plot)
