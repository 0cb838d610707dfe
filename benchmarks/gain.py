"""Gain over reranking against calls, for the default search and the paper's, under any objective.

    python -m benchmarks.gain DATA... --objective cometkiwi similarity+chrf --plot gain.png

It prints a Markdown table. Scores are in fp32, so that no search gains by rounding.
"""

import argparse
import statistics
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import sacrebleu
from matplotlib.figure import Figure

import fusion
from benchmarks.wmt import read_pools, read_references
from fusion.metrics.base import Metric
from fusion.metrics.objective import Objective
from fusion.metrics.steps import Sentence, Steps
from fusion.search.refiner import Refiner
from fusion.search.rows import Pool

BEAMS = (1, 2, 5)
COLUMNS = (
    "Test set | Objective | Pool | Sentences | Calls: rerank, default, beam 5 | Fewer calls | "
    "Share of beam 5's gain | New strings | BLEU: rerank, default, no guards | chrF: the same"
)


class Remembering(Metric):
    """Scores a pair once however many searches ask for it. Each search still counts its call."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.known, self.asked = metric, {}, 0
        self.name, self.noise, self.utility = metric.name, metric.noise, metric.utility
        self.batch_size = metric.batch_size

    @property
    def signature(self) -> str:
        return self.metric.signature

    def steps(self, sentences: Sequence[Sentence], translations: Sequence[str]) -> Steps:
        rows = list(zip(sentences, translations, strict=True))
        self.asked += len(rows)
        keys = [(sentence.source, text) for sentence, text in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in self.known}:
            scores = yield from self.metric.steps(*zip(*new.values(), strict=True))
            for (key, (sentence, text)), score in zip(new.items(), scores, strict=True):
                self.known[key] = score, sentence.too_long.get(text)
        for key, (sentence, text) in zip(keys, rows, strict=True):
            if overflow := self.known[key][1]:
                sentence.note_overflow(text, overflow)
        return [self.known[key][0] for key in keys]


@cache
def load(name: str) -> Metric:
    metric = fusion.load_metric(name)
    return metric if metric.needs_references else Remembering(metric)


class Run(NamedTuple):
    calls: float
    gain: float
    translations: list[str]


def run(pools: list[Pool], objective: str, **settings: object) -> Run:
    terms = [(load(name), 1.0) for name in objective.split("+")]
    results = Refiner(**settings).refine(pools, Objective(terms))
    return Run(
        statistics.mean(row.calls for row in results),
        statistics.mean(row.score - row.base_score for row in results if row.score is not None),
        [row.translation for row in results],
    )


def compare(folder: Path, objective: str, size: int, sentences: int | None, axes: object) -> str:
    """Plots one test set under one objective, and returns its row of the table."""
    pools = read_pools(folder, size, sentences)
    language = folder.name.rpartition("-")[2]

    def search(**settings: object) -> Run:
        return run(pools, objective, target_language=language, **settings)

    rerank, default, unguarded = search(method="rerank"), search(), search(guards=False)
    beams = [search(beam=width) for width in BEAMS]
    paper = beams[-1]
    budgets = [search(budget=round(share * paper.calls)) for share in (0.3, 0.4, 0.6)]
    label = "+".join(Path(name).name for name in objective.split("+"))
    size = len(pools[0].candidates)
    axes.set_title(f"{folder.name}, {size} candidates\n{label}", fontsize=9)
    for name, runs, style in (
        ("--beam 1, 2, 5", [rerank, *beams], "s-"),
        ("--budget", [rerank, *budgets], ".-"),
        ("default", [default], "*"),
    ):
        axes.plot([r.calls for r in runs], [r.gain / paper.gain for r in runs], style, label=name)

    references = [[texts[pool.id] for pool in pools] for texts in read_references(folder)]
    lexical = [
        ", ".join(
            f"{metric.corpus_score(r.translations, references).score:.1f}"
            for r in (rerank, default, unguarded)
        )
        for metric in (sacrebleu.BLEU(trg_lang=language), sacrebleu.CHRF())
    ]
    new = [t not in pool.candidates for t, pool in zip(default.translations, pools, strict=True)]
    return (
        f"| {folder.name} | {label} | {size} | {len(pools)} "
        f"| {rerank.calls:.1f}, {default.calls:.1f}, {paper.calls:.1f} "
        f"| {paper.calls / default.calls:.2f}x | {default.gain / paper.gain:.0%} "
        f"| {statistics.mean(new):.0%} | {' | '.join(lexical)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="a WMT folder, or FOLDER:N for N of its sentences")
    parser.add_argument("--objective", nargs="+", required=True, help="metrics, joined by +")
    parser.add_argument("--candidates", nargs="+", type=int, default=[5, 15], help="at most")
    parser.add_argument("--plot", type=Path, default=Path("gain.png"))
    arguments = parser.parse_args()
    rows, columns = list(product(arguments.objective, arguments.candidates)), len(arguments.data)
    figure = Figure((3 * columns + 1, 2.4 * len(rows) + 0.5), layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False, sharey=True)
    figure.supxlabel("Calls a sentence")
    figure.supylabel("Gain over reranking, where --beam 5 is 1")
    print(f"| {COLUMNS} |\n{'|---' * (COLUMNS.count('|') + 1)}|")
    for ((objective, size), data), axes in zip(
        product(rows, arguments.data), grid.flat, strict=True
    ):
        folder, _, count = data.partition(":")
        print(compare(Path(folder), objective, size, int(count or 0), axes), flush=True)
    grid[0, 0].legend()
    figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
