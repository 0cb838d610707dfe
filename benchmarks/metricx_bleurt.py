"""MetricX-24 large and BLEURT-20, with random weights, beside transformers on padded batches.

    python -m benchmarks.metricx_bleurt [DATA]

DATA is read with XLM-R's tokenizer. Without it, the text is made up and nothing is downloaded.
"""

import argparse
import copy
import statistics
from functools import partial
from pathlib import Path

import torch

from benchmarks.measure import largest_difference, take_turns, timed
from benchmarks.padded import Padded, PaddedBleurt, PaddedMetricX, Rows
from benchmarks.synthetic import make_pools, make_tokenizer
from fusion.device import Placement, find_device
from fusion.metrics.neural import Vocabulary
from fusion.models import Model

DEVICE = find_device("auto")
CUDA = DEVICE.type == "cuda"


def compare(kind: type[Padded], vocabulary: Vocabulary, rows: Rows, rounds: int) -> None:
    with DEVICE:
        model = kind(kind.LARGE, vocabulary, rows[:16])
    placement = Placement.choose(overflows=kind is PaddedMetricX)
    metric = model.packed(placement)
    sources, texts, references = map(list, zip(*rows, strict=True))
    ours = partial(metric.score, sources, texts, None if kind is PaddedMetricX else references)
    if kind is PaddedMetricX:
        rows = [(source, text, None) for source, text, _ in rows]
    systems = {f"fusion, {placement.precision}": ours}
    for precision in dict.fromkeys(["fp32", placement.precision]):
        peer = model
        if precision != "fp32":
            peer = copy.deepcopy(model).to(placement.product_dtype)
        for by_length in False, True:
            some, sizes = rows[: len(rows) // 2], (64, 128, 256, 512) if CUDA else (4, 8, 16)
            best = min(sizes, key=lambda size: timed(peer.score, some, size, by_length)[1])
            name = f"transformers, {precision}, {'by length' if by_length else 'in order'}, {best}"
            systems[name] = partial(peer.score, rows, best, by_length)
    if CUDA:
        ours()
    measured = take_turns(systems, rounds)
    (_, fastest), (exact, _), *_ = measured.values()
    tokens = statistics.mean(len(ids) for ids, *_ in model.inputs(rows))
    print(
        f"{kind.ours.__name__}: {tokens:.0f} tokens a row, deviation {statistics.stdev(exact):.2f}"
    )
    for name, (scores, seconds) in measured.items():
        print(
            f"  {name:36} {len(rows) / seconds:9,.1f} rows/s; fusion is {seconds / fastest:.2f}x; "
            f"largest difference {largest_difference(scores, exact):.1e}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a WMT folder")
    parser.add_argument("--rows", type=int, default=8192 if CUDA else 96)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.data:
        from benchmarks.wmt import read_pools

        files = Model.find("FacebookAI/xlm-roberta-base", "config.json")
        vocabulary = files.parse("tokenizer.json", Vocabulary.from_json)
        pools = read_pools(arguments.data, sentences=arguments.rows)
    else:
        vocabulary, pools = Vocabulary.of(make_tokenizer()), make_pools(arguments.rows)
    print(torch.cuda.get_device_name() if CUDA else "CPU", "with torch", torch.__version__)
    for kind in PaddedMetricX, PaddedBleurt:
        rows = [(pool.source, *pool.candidates[:2]) for pool in pools]
        compare(kind, vocabulary, rows, arguments.rounds)
