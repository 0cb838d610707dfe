"""Runs a stage over shards, in this process or on Ray."""

from collections.abc import Iterable, Iterator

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
        work = stage.load()
        with show_progress(action, rows) as progress:
            for shard in shards:
                yield work(shard, progress)
