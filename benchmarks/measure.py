"""What the benchmarks measure with."""

import statistics
import time
from collections.abc import Callable, Mapping


def timed[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """What the work returned, and the seconds it took."""
    start = time.perf_counter()
    output = work(*arguments)
    return output, time.perf_counter() - start


def take_turns[T](
    systems: Mapping[str, Callable[[], T]], rounds: int
) -> dict[str, tuple[T, float]]:
    """What each system returned, and its median seconds over rounds in which all take a turn."""
    runs = [{name: timed(work) for name, work in systems.items()} for _ in range(rounds)]
    return {
        name: (runs[0][name][0], statistics.median(run[name][1] for run in runs))
        for name in systems
    }


def largest_difference(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
