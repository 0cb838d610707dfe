"""Our engine beside `comet.predict`, on one checkpoint and the same pairs. Needs the comet extra.

python -m benchmarks.scoring DATA CHECKPOINT_FOLDER
"""

import argparse
import importlib
import logging
import multiprocessing
import re
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.measure import largest_difference, timed
from benchmarks.wmt import distinct_pairs, read_pools

PEER = "comet.predict"


def load(folder: Path, system: str) -> object:
    if system == PEER:
        from fusion.metrics.comet.unbabel import load_from_checkpoint

        return load_from_checkpoint(str(folder / "checkpoints" / "model.ckpt"))
    import fusion

    return fusion.load_metric(folder, precision=system, device="cpu")


def load_cost(folder: Path, system: str) -> tuple[float, float, float]:
    """Seconds to import, seconds to load, and peak GB. Run it in a process of its own."""
    modules = (
        ["fusion.metrics.comet.unbabel"]
        if system == PEER
        else ["fusion.api", "fusion.metrics.comet.unified"]
    )
    _, importing = timed(lambda: [importlib.import_module(module) for module in modules])
    _, loading = timed(load, folder, system)
    peak_kb = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    return importing, loading, peak_kb / 2**20


def compare_loading(folder: Path, rounds: int) -> None:
    context = multiprocessing.get_context("spawn")
    costs = {system: [] for system in (PEER, "fp32", "bf16")}
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for _ in range(rounds):
            for system, runs in costs.items():
                runs.append(fresh.submit(load_cost, folder, system).result())
    for system, runs in costs.items():
        importing, loading, peak = map(statistics.median, zip(*runs, strict=True))
        print(f"{system:14} import {importing:.1f} s, load {loading:.1f} s, peak {peak:.2f} GB")


def compare_scoring(folder: Path, sources: list[str], texts: list[str], rounds: int) -> None:
    import torch

    from benchmarks.comet_checkpoint import predict

    logging.disable(logging.WARNING)
    samples = [{"src": source, "mt": text} for source, text in zip(sources, texts, strict=True)]
    peer = load(folder, PEER)
    predict(peer, samples[:16])
    sweep = {size: timed(predict, peer, samples, size)[1] for size in (4, 8, 16, 32, 64)}
    print("peer's pairs/s by batch size:", {n: round(len(texts) / s, 2) for n, s in sweep.items()})
    peer_at_best = partial(predict, peer, samples, min(sweep, key=sweep.get))

    systems = {PEER: peer_at_best}
    half = torch.cpu._is_avx512_bf16_supported()  # emulated, it would take hours
    for precision in ("fp32", "bf16") if half else ("fp32",):
        metric = load(folder, precision)
        metric.score(sources[:16], texts[:16])
        systems[f"fusion {precision}"] = partial(metric.score, sources, texts)
    if half:
        # unbabel-comet offers no half precision on a CPU, but a user could wrap it like this.
        systems[f"{PEER}, autocast to bf16"] = torch.autocast("cpu", torch.bfloat16)(peer_at_best)

    runs = [{name: timed(score) for name, score in systems.items()} for _ in range(rounds)]
    for name in systems:
        rate = len(texts) / statistics.median(run[name][1] for run in runs)
        ratios = sorted(run[PEER][1] / run[name][1] for run in runs)
        print(
            f"{name:32} {rate:6.1f} pairs/s, {statistics.median(ratios):.2f}x "
            f"({ratios[0]:.2f} to {ratios[-1]:.2f}), largest difference "
            f"{largest_difference(runs[0][name][0], runs[0][PEER][0]):.1e}"
        )
    print(
        f"{len(texts)} pairs; their scores' deviation is {statistics.stdev(runs[0][PEER][0]):.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder")
    parser.add_argument("checkpoint", type=Path, help="a folder with hparams.yaml")
    parser.add_argument("--sentences", type=int, default=80)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compare_loading(arguments.checkpoint, arguments.rounds)
    pairs = distinct_pairs(read_pools(arguments.data, sentences=arguments.sentences))
    compare_scoring(arguments.checkpoint, *pairs, arguments.rounds)
