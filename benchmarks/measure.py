"""What the benchmarks measure with."""

import time
from collections.abc import Callable


def timed[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """What the work returned, and the seconds it took."""
    start = time.perf_counter()
    output = work(*arguments)
    return output, time.perf_counter() - start


def largest_difference(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
