"""Ray Data spreads shards over a pool of actors, each of which loads its models once."""

import logging
import pickle
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import ray
import ray.data

from fusion.errors import FusionError
from fusion.metrics.base import Progress
from fusion.pipeline.stages import Stage
from fusion.recipe import Execution

# Beyond this many cores, another copy of a model does more than more threads would.
_CORES_PER_MODEL = 8

log = logging.getLogger(__name__)


class ActorPlan(NamedTuple):
    actors: int
    cpus: int
    gpus: int


def plan_actors(
    nodes: list[dict[str, float]], settings: Execution, uses_model: bool, shards: int
) -> ActorPlan:
    """How many actors the nodes' resources can hold, and what each gets."""
    cores = [int(node.get("CPU", 0)) for node in nodes]
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    if uses_model and settings.device != "cpu" and (gpus or settings.device == "cuda"):
        # Asking for no CPU keeps a node with few cores from stranding its GPUs.
        cpus_each, gpus_each, room, unit = 0, 1, gpus, "GPU"
    else:
        cpus_each = max(1, min(_CORES_PER_MODEL, max(cores))) if uses_model else 1
        while cpus_each > 1 and sum(n // cpus_each for n in cores) < (settings.workers or 1):
            cpus_each -= 1
        gpus_each, room, unit = 0, sum(n // cpus_each for n in cores), "CPU"
    if room < (settings.workers or 1):
        raise FusionError(
            f"{settings.workers or 1} worker(s) need a {unit} each, and the Ray cluster has {room}."
        )
    return ActorPlan(min(settings.workers or room, shards), cpus_each, gpus_each)


class _Actor:
    def __init__(self, stage: Stage[Any, Any], threads: int) -> None:
        self._stage, self._threads = stage, threads

    @cached_property
    def _work(self) -> Any:
        # Loaded with the first shard, because an error in a constructor reaches the user mangled.
        if self._stage.uses_model and self._threads:
            import torch

            torch.set_num_threads(self._threads)
        return self._stage.load()

    def __call__(self, task: dict[str, Any]) -> dict[str, Any]:
        counts: list[int] = []
        try:
            output = self._work(pickle.loads(task["shard"]), counts.append)
        except FusionError as error:
            output = error
        return {"index": task["index"], "rows": sum(counts), "output": pickle.dumps(output)}


def run[In, Out](
    stage: Stage[In, Out], shards: Iterable[In], settings: Execution, progress: Progress
) -> Iterator[Out]:
    tasks = [{"index": index, "shard": pickle.dumps(shard)} for index, shard in enumerate(shards)]
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    plan = plan_actors(nodes, settings, stage.uses_model, len(tasks))
    each = "a GPU" if plan.gpus else f"{plan.cpus} CPU core(s)"
    log.info("Running %d shard(s) on %d actor(s), each with %s.", len(tasks), plan.actors, each)
    _configure(ray.data.DataContext.get_current())
    outputs = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map(
        _Actor,
        fn_constructor_args=(stage, plan.cpus),
        # A shard queued behind a busy actor could not go to one that is free.
        compute=ray.data.ActorPoolStrategy(size=plan.actors, max_tasks_in_flight_per_actor=1),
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
