"""How many hypotheses a second the host can supply, on one core and with the tokenizer beside it.

python -m benchmarks.search DATA
"""

import argparse
import os
import statistics
import zlib
from functools import partial
from pathlib import Path

import torch
from tokenizers import Tokenizer

import fusion
from benchmarks.measure import timed
from benchmarks.synthetic import SMALL, PaddedKiwi
from benchmarks.wmt import read_pools
from fusion.device import Placement
from fusion.metrics.engine.packing import Packed
from fusion.models import Model


def free_scorer(sources: list[str], translations: list[str]) -> list[float]:
    return [zlib.crc32(text.encode()) / 2**32 for text in translations]


def engine_without_model() -> fusion.Metric:
    """All that the host does for a GPU: XLM-R's tokenizer, then packing, at a GPU's batch sizes."""

    def checksum(batch: Packed) -> torch.Tensor:
        return batch.ids.cumsum(0)[batch.bounds[1:] - 1].diff(prepend=torch.zeros(1)) % 997

    files = Model.find("FacebookAI/xlm-roberta-base", "config.json")
    tokenizer = Tokenizer.from_file(str(files.file("tokenizer.json")))
    metric = PaddedKiwi(SMALL).packed(Placement.choose("cpu"), 65536, tokenizer)
    metric.batcher.forward, metric.batch_size, metric.noise = checksum, 1024, 0.0
    return metric


def report(name: str, metric: object, data: Path, systems: int) -> None:
    pools = read_pools(data, systems)
    print(name)
    for settings in {}, {"beam": 5}, {"beam": 5, "guards": False}, {"method": "genetic"}:
        if "method" in settings:
            pools = read_pools(data, 99, 100)
        sources, candidates = [pool.source for pool in pools], [pool.candidates for pool in pools]
        search = partial(fusion.refine, sources, candidates, metric=metric, **settings)
        calls = sum(result.calls for result in search())
        seconds = statistics.median(timed(search)[1] for _ in range(5))
        print(
            f"  {settings or 'default'}: {calls / seconds:,.0f} hypotheses/s, "
            f"{len(pools) / seconds:,.0f} sentences/s, {calls / len(pools):.1f} calls a sentence"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder")
    parser.add_argument("--systems", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    report("search and scheduler, one core", free_scorer, arguments.data, arguments.systems)
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])
        name = f"with tokenizer and packing, {count} core(s)"
        report(name, engine_without_model(), arguments.data, arguments.systems)
