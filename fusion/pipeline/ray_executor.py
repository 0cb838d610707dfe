"""Ray Data spreads shards over a pool of actors, each of which loads its models once."""

import logging
import pickle
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import ray
import ray.data

from fusion.errors import FusionError
from fusion.metrics.base import Progress
from fusion.pipeline.actor_plan import plan_actors
from fusion.pipeline.stages import Stage
from fusion.recipe import Execution

log = logging.getLogger(__name__)


class _Actor:
    def __init__(self, stage: Stage[Any, Any], threads: int) -> None:
        self._stage, self._threads = stage, threads
        self._work: Any = None
        self._loading, self._loaded = threading.Lock(), ExitStack()

    def __del__(self) -> None:
        self._loaded.close()

    def _load(self) -> Any:
        # Loaded with the first shard, because an error in a constructor reaches the user mangled.
        with self._loading:
            if not self._work:
                if self._stage.needs.model and self._threads:
                    import torch

                    torch.set_num_threads(self._threads)
                self._work = self._loaded.enter_context(self._stage.load())
        return self._work

    def __call__(self, task: dict[str, Any]) -> dict[str, Any]:
        counts: list[int] = []
        try:
            output = self._load()(pickle.loads(task["shard"]), counts.append)
        except FusionError as error:
            output = error
        return {"index": task["index"], "rows": sum(counts), "output": pickle.dumps(output)}


def run[In, Out](
    stage: Stage[In, Out], shards: Iterable[In], settings: Execution, progress: Progress
) -> Iterator[Out]:
    tasks = [{"index": index, "shard": pickle.dumps(shard)} for index, shard in enumerate(shards)]
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    plan = plan_actors(nodes, settings, stage.needs, len(tasks))
    each = f"{plan.gpus:.2g} GPU" if plan.gpus else f"{plan.cpus} CPU core(s)"
    log.info("Running %d shard(s) on %d actor(s), each with %s.", len(tasks), plan.actors, each)
    _configure(ray.data.DataContext.get_current())
    in_hand = 2 if stage.needs.overlap and len(tasks) > plan.actors else 1
    outputs = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map(
        _Actor,
        fn_constructor_args=(stage, plan.cpus),
        # A shard queued behind a busy actor could not go to one that is free.
        compute=ray.data.ActorPoolStrategy(
            size=plan.actors,
            max_tasks_in_flight_per_actor=in_hand,
            max_concurrent_calls_per_actor=in_hand,
            enable_true_multi_threading=True,
        ),
        num_cpus=plan.cpus,
        num_gpus=plan.gpus,
    )
    early: dict[int, Out] = {}
    due = 0
    for batch in outputs.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        for done in batch.to_pylist():
            output = pickle.loads(done["output"])
            if isinstance(output, FusionError):
                raise output
            progress(done["rows"])
            early[done["index"]] = output
        while due in early:
            yield early.pop(due)
            due += 1
    if due != len(tasks):
        raise RuntimeError(f"Ray returned {due} of {len(tasks)} shards.")


def _configure(context: ray.data.DataContext) -> None:
    context.enable_progress_bars = False
    # On a CPU, one shard under a large model can rightly take hours.
    context.execution_no_progress_timeout_s = -1
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
