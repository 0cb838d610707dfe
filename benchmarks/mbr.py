"""Exact MBR beside its peers, through `fusion.refine`.

    python -m benchmarks.mbr DATA SAMPLES chrf bleu COMET_FOLDER

Pools of 5 are DATA's first five systems. Pools of 64 and 512 are from the run folder SAMPLES.
"""

import argparse
import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
from sacrebleu.metrics import BLEU

import fusion
from benchmarks.measure import take_turns
from benchmarks.wmt import read_pools

Pools = list[list[str]]
Peer = Callable[[list[str], Pools], list[np.ndarray]]
"""Gives each candidate's expected score."""


def fastchrf(sources: list[str], pools: Pools) -> list[np.ndarray]:
    from fastchrf import pairwise_chrf

    return [np.mean(matrix, 1) for matrix in pairwise_chrf(pools, pools)]


def sacrebleu(sources: list[str], pools: Pools) -> list[np.ndarray]:
    score = BLEU(effective_order=True).sentence_score
    return [np.mean([[score(a, [b]).score for b in pool] for a in pool], 1) for pool in pools]


def comet_peers(folder: Path) -> dict[str, Peer]:
    """Both at their default batch sizes, on one copy of the model."""
    import fusion.metrics.comet.unbabel  # noqa: F401

    # isort: split
    import torch
    from comet.cli.mbr import build_embeddings, mbr_decoding

    # mbrs imports a model that it does not use here, which asks for TorchScript.
    with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
        from mbrs.metrics import comet

    torch.set_float32_matmul_precision("highest")  # comet-mbr lowers it for the whole process
    with mock.patch.object(comet, "download_model", lambda _: folder / "checkpoints/model.ckpt"):
        metric = comet.MetricCOMET(comet.MetricCOMET.Config())

    def mbrs(sources: list[str], pools: Pools) -> list[np.ndarray]:
        return [
            metric.expected_scores(p, p, s).numpy() for s, p in zip(sources, pools, strict=True)
        ]

    def comet_mbr(sources: list[str], pools: Pools) -> list[np.ndarray]:
        """The command's two steps. The command itself insists on a GPU."""
        texts = [text for pool in pools for text in pool]
        own, embedded = build_embeddings(sources, texts, metric.scorer, 32)
        return list(
            mbr_decoding(own, embedded.unflatten(0, (len(pools), -1)), metric.scorer).numpy()
        )

    return {"mbrs": mbrs, "comet-mbr": comet_mbr}


def compare(
    name: str, peers: dict[str, Peer], sources: list[str], pools: Pools, rounds: int
) -> None:
    # A lexical metric is loaded in the timed call, so that no round finds its words cached.
    metric = fusion.load_metric(name, precision="auto") if Path(name).is_dir() else name
    ours = partial(fusion.refine, sources, pools, method="mbr", metric=metric, guards=False)
    systems = {peer: partial(run, sources, pools) for peer, run in peers.items()}
    measured = take_turns({"fusion": ours, **systems}, rounds)
    results, seconds = measured.pop("fusion")
    distinct = np.mean([len(set(pool)) for pool in pools])
    print(
        f"{Path(name).name}, {len(pools)} pools of {len(pools[0])} ({distinct:.1f} distinct): "
        f"{1000 * seconds / len(pools):,.3f} ms a pool"
    )
    for peer, (expected, theirs) in measured.items():
        chosen = ours(exclude_self=True) if peer == "comet-mbr" else results
        same = sum(
            scores[np.equal(pool, row.translation)].max() > scores.max() - 1e-6
            for row, pool, scores in zip(chosen, pools, expected, strict=True)
        )
        print(
            f"  {peer}: {1000 * theirs / len(pools):,.3f} ms, so {theirs / seconds:,.1f}x; "
            f"the same winner in {same} of {len(pools)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a WMT folder")
    parser.add_argument("samples", type=Path, help="a run folder with 512 candidates a row")
    parser.add_argument(
        "metrics", nargs="+", help="chrf, bleu, or a COMET regression model's folder"
    )
    parser.add_argument("--pools", nargs=3, type=int, default=[2000, 8, 8], help="of each size")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    sampled = pq.read_table(
        arguments.samples / "pools", columns=["source", "candidates"]
    ).to_pylist()
    lexical = {"chrf": {"fastchrf": fastchrf}, "bleu": {"sacrebleu": sacrebleu}}
    for name in arguments.metrics:
        peers = lexical.get(name) or comet_peers(Path(name))
        for size, count in zip((5, 64, 512), arguments.pools, strict=True):
            rows = (
                [p._asdict() for p in read_pools(arguments.data, 5, count)]
                if size == 5
                else sampled
            )
            sources = [row["source"] for row in rows[:count]]
            pools = [row["candidates"][:size] for row in rows[:count]]
            if pools:
                compare(name, peers, sources, pools, arguments.rounds)


if __name__ == "__main__":
    main()
