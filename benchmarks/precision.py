"""What the default precision changes, against fp32.

python -m benchmarks.precision DATA METRIC
"""

import argparse
import statistics
from pathlib import Path

import fusion
from benchmarks.measure import largest_difference
from benchmarks.wmt import distinct_pairs, read_pools

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder")
    parser.add_argument("metric")
    parser.add_argument("--sentences", type=int, default=100)
    arguments = parser.parse_args()
    pools = read_pools(arguments.data, sentences=arguments.sentences)
    sources, candidates = [pool.source for pool in pools], [pool.candidates for pool in pools]
    exact, fast = (fusion.load_metric(arguments.metric, precision=p) for p in ("fp32", "auto"))
    print(fast.signature)

    pairs = distinct_pairs(pools)
    scores = exact.score(*pairs)
    print(
        f"largest score difference {largest_difference(scores, fast.score(*pairs)):.1e} over "
        f"{len(scores)} pairs, whose deviation is {statistics.stdev(scores):.3f}"
    )
    wanted, got = (fusion.refine(sources, candidates, metric=metric) for metric in (exact, fast))
    for method, column in (("rerank", "base"), ("fusion", "translation")):
        best, chosen = ([getattr(row, column) for row in rows] for rows in (wanted, got))
        differing = sum(a != b for a, b in zip(best, chosen, strict=True))
        means = [statistics.mean(exact.score(sources, texts)) for texts in (best, chosen)]
        print(
            f"{method}: {differing} of {len(pools)} choices differ; "
            f"their mean score in fp32 goes from {means[0]:.5f} to {means[1]:.5f}"
        )
