"""Checks the CUDA path in one command: right, fast, fed and safe.

It needs torch, transformers, nvidia-ml-py, icu4py, py3langid and regex, and downloads nothing.
Without a GPU it runs at a small size, which shows that it works and measures nothing of interest.

    python -m benchmarks.gpu
"""

import argparse
import copy
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import cache
from itertools import batched, product
from threading import Barrier

import torch

from benchmarks.measure import largest_difference, timed
from benchmarks.synthetic import LARGE, SMALL, PaddedKiwi, make_pools
from fusion.device import Placement, find_device
from fusion.metrics.comet.unified import UnifiedMetric
from fusion.metrics.engine.packing import Packed
from fusion.metrics.objective import Objective
from fusion.search.refiner import Refiner
from fusion.search.rows import Pool, Result

DEVICE = find_device("auto")
CUDA = DEVICE.type == "cuda"
DEFAULT = Placement.choose()


def pairs(pools: list[Pool]) -> tuple[list[str], list[str]]:
    sources = [pool.source for pool in pools for _ in pool.candidates]
    return sources, [text for pool in pools for text in pool.candidates]


def fuse(metric: UnifiedMetric, pools: list[Pool], method: str = "fusion") -> list[Result]:
    return Refiner(method).refine(pools, Objective([(metric, 1.0)]))


def right(baseline: PaddedKiwi, pools: list[Pool]) -> None:
    sources, texts = pairs(pools)
    exact = baseline.score(sources, texts)
    print(f"\n1. Right, against transformers in fp32 (deviation {statistics.stdev(exact):.3f})")

    def winners(scores: list[float]) -> list[str]:
        return [
            texts[max(range(n, n + 5), key=scores.__getitem__)] for n in range(0, len(texts), 5)
        ]

    for precision in ("fp32", "fp16", "bf16"):
        metric = baseline.packed(Placement(DEVICE, precision))
        scores = metric.score(sources, texts)
        changed = sum(a != b for a, b in zip(winners(exact), winners(scores), strict=True))
        alone = [metric.score([s], [t])[0] for s, t in zip(sources[:50], texts[:50], strict=True)]
        print(
            f"  {precision}: largest difference {largest_difference(exact, scores):.1e}; best of "
            f"five changes in {changed} of {len(pools)}; scored alone, a pair moves by at most "
            f"{largest_difference(scores[:50], alone):.1e}"
        )


def best_rate(score: Callable[..., object], sizes: list[int], pools: list[Pool]) -> float:
    """Pairs a second at the best batch size."""
    sources, texts = pairs(pools)
    rates = {}
    for size in sizes:
        score(sources[: len(texts) // 5], texts[: len(texts) // 5], size)
        rates[size] = len(texts) / timed(score, sources, texts, size)[1]
    print("    pairs/s by batch size:", {size: round(rate) for size, rate in rates.items()})
    return max(rates.values())


def fast(baseline: PaddedKiwi, metric: UnifiedMetric, pools: list[Pool]) -> None:
    print(f"\n2. Fast\n  fusion in {DEFAULT.precision}")
    default_budget = metric.batcher.budget

    def packed(sources: list[str], texts: list[str], budget: int) -> None:
        metric.batcher.budget = budget
        metric.score(sources, texts)

    best_rate(packed, [default_budget // 4, default_budget // 2], pools)
    ours = best_rate(packed, [default_budget], pools)
    encodings = baseline.tokenizer.encode_batch(list(zip(*pairs(pools), strict=True)))
    tokens = statistics.mean(sum(encoding.attention_mask) for encoding in encodings)
    config = baseline.config
    flops = ours * tokens * 24 * config.hidden_size**2 * config.num_hidden_layers
    print(f"  {ours:,.0f} pairs/s at the default budget and {tokens:.0f} tokens a pair")
    print(f"  {flops / 1e12:.2f} TFLOP/s (target on an H100: 400, or 12,500 pairs/s)")
    sizes = [64, 128, 256, 512, 1024] if CUDA else [16, 64]
    for name, dtype, target in (("fp32", torch.float32, 8), ("fp16", torch.float16, 2)):
        print(f"  transformers in {name}")
        theirs = best_rate(copy.deepcopy(baseline).to(dtype).score, sizes, pools[: len(pools) // 4])
        print(f"  fusion is {ours / theirs:.1f}x that (target on a GPU: {target}x)")


@cache
def model() -> PaddedKiwi:
    with DEVICE:
        return PaddedKiwi(LARGE if CUDA else SMALL)


@cache
def prepared(sentences: int) -> tuple[UnifiedMetric, list[Pool]]:
    metric, pools = model().packed(DEFAULT), make_pools(sentences)
    fuse(metric, pools[: sentences // 8])
    return metric, pools


def share(sentences: int, method: str) -> int:
    return sentences // 32 if method == "genetic" else sentences


def work(sentences: int, method: str, shard: int, start: Barrier) -> int:
    """What a Ray actor does, once all are ready. Returns its calls."""
    metric, pools = prepared(sentences)
    start.wait()
    shards = batched(pools[: share(sentences, method)], shard)
    return sum(row.calls for rows in shards for row in fuse(metric, list(rows), method))


def fed(sentences: int) -> None:
    print("\n3. Fed (target on a GPU: 85% busy)")
    counts = (4, 2, 1) if CUDA else (1,)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(counts[0], context) as processes:
        runs = ("fusion", sentences), ("fusion", sentences // 16), ("genetic", sentences // 32)
        for (method, shard), count in product(runs, counts):
            start = manager.Barrier(count + 1, timeout=300)
            jobs = [processes.submit(work, sentences, method, shard, start) for _ in range(count)]
            start.wait()
            began, busy = time.perf_counter(), []
            while wait(jobs, timeout=0.1).not_done:
                busy.append(torch.cuda.utilization() if CUDA else 0)
            seconds = time.perf_counter() - began
            print(
                f"  {count} process(es) of {method}, in shards of {shard:,}: "
                f"{statistics.mean(busy or [0]):.0f}% busy, "
                f"{sum(job.result() for job in jobs) / seconds:,.0f} pairs/s, "
                f"{count * share(sentences, method) / seconds:,.0f} sentences/s"
            )


def safe(metric: UnifiedMetric, pools: list[Pool]) -> None:
    print("\n4. Safe" + ("" if CUDA else " (the memory cap is simulated)"))
    free, budget = fuse(metric, pools), metric.batcher.budget

    def capped(batch: Packed) -> torch.Tensor:
        if len(batch.ids) > budget // 4:
            raise torch.OutOfMemoryError
        return metric.forward(batch)

    if CUDA:
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + 200 * 2**20
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    else:
        metric.batcher.forward = capped
    results = fuse(metric, pools)
    scored = sum(result.score is not None for result in results)
    differing = sum(a.translation != b.translation for a, b in zip(free, results, strict=True))
    print(
        f"  the budget went from {budget:,} to {metric.batcher.budget:,} tokens; "
        f"{scored} of {len(pools)} rows were scored; {differing} results differ"
    )


def profile(metric: UnifiedMetric, pools: list[Pool]) -> None:
    with torch.profiler.profile() as profiler:
        metric.score(*pairs(pools))
    order = "self_device_time_total" if CUDA else "self_cpu_time_total"
    print(profiler.key_averages().table(sort_by=order, row_limit=15))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=4096 if CUDA else 128)
    parser.add_argument("--profile", action="store_true", help="also list the costliest kernels")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if CUDA else "CPU", "with torch", torch.__version__)
    baseline, (metric, pools) = model(), prepared(arguments.sentences)
    some = pools[: len(pools) // 4]
    right(baseline, some)
    fast(baseline, metric, pools)
    fed(arguments.sentences)
    if arguments.profile:
        profile(metric, some)
    safe(metric, some)


if __name__ == "__main__":
    main()
