"""Runs a stage over shards, in this process or on Ray."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fusion.pipeline.progress import show_progress
from fusion.pipeline.stages import Stage
from fusion.recipe import Execution


def execute[In, Out](
    stage: Stage[In, Out], shards: Iterable[In], settings: Execution, action: str, rows: int
) -> Iterator[Out]:
    """Each shard's output, in order. `action` and `rows` are for the progress display."""
    if settings.ray:
        from fusion.pipeline import ray_executor, ray_start

        ray_start.connect()
        with show_progress(action, rows) as progress:
            yield from ray_executor.run(stage, shards, settings, progress)
    else:
        # The threads end last, since unloading is what stops their work after an error.
        with (
            ThreadPoolExecutor(2) as threads,
            stage.load() as work,
            show_progress(action, rows) as progress,
        ):
            each = partial(threads.map, buffersize=2) if stage.needs.overlap else map
            yield from each(lambda shard: work(shard, progress), shards)
