"""How many actors a cluster's nodes can hold, and what each gets."""

import math
from typing import NamedTuple

from fusion.errors import FusionError
from fusion.pipeline.stages import Needs
from fusion.recipe import Execution

Node = dict[str, float]
"""A node's resources, as Ray names them."""

# Beyond this many cores, another copy of a model does more than more threads would.
_CORES_PER_MODEL = 8
# These score faster than one process can search, and have the memory for several models.
_FAST_GPUS = {f"accelerator_type:{name}" for name in ("H100", "H200", "B200")}
_MOST_ACTORS_PER_GPU = 4
# One searches while the other tokenises.
_CORES_PER_SEARCHER = 2


class ActorPlan(NamedTuple):
    actors: int
    cpus: int
    gpus: float


def plan_actors(nodes: list[Node], settings: Execution, needs: Needs, shards: int) -> ActorPlan:
    with_gpus = [node for node in nodes if node.get("GPU")]
    if needs.model and settings.device != "cpu" and (with_gpus or settings.device == "cuda"):
        if needs.whole_gpus and with_gpus:
            return _on_whole_gpus(with_gpus, settings.workers, needs.whole_gpus, shards)
        return _on_gpus(with_gpus, settings.workers, needs.host_bound, shards)
    return _on_cpus(
        nodes, settings.workers or (1 if needs.one_actor else None), needs.model, shards
    )


def _on_whole_gpus(nodes: list[Node], workers: int | None, each: int, shards: int) -> ActorPlan:
    if not (room := sum(int(node["GPU"]) // each for node in nodes)):
        most = max(int(node["GPU"]) for node in nodes)
        raise FusionError(
            f"An engine needs {each} GPUs on one node, and the Ray cluster has {most}."
        )
    # A recipe's workers may be more than this, since scoring actors can share a GPU.
    return ActorPlan(min(workers or room, room, shards), 0, each)


def _on_gpus(nodes: list[Node], workers: int | None, host_bound: bool, shards: int) -> ActorPlan:
    if not (gpus := sum(int(node["GPU"]) for node in nodes)):
        raise FusionError("The device is set to cuda, and the Ray cluster has no GPU.")
    if not workers:
        sharing = min(shards // gpus, *map(_searchers_per_gpu, nodes)) if host_bound else 1
        workers = gpus * max(1, sharing)
    actors = min(workers, shards)
    # Asking for no CPU keeps a node with few cores from stranding its GPUs.
    return ActorPlan(actors, 0, 1 / math.ceil(actors / gpus))


def _searchers_per_gpu(node: Node) -> int:
    if _FAST_GPUS.isdisjoint(node):
        return 1
    return min(_MOST_ACTORS_PER_GPU, int(node.get("CPU", 0) / node["GPU"] / _CORES_PER_SEARCHER))


def _on_cpus(nodes: list[Node], workers: int | None, uses_model: bool, shards: int) -> ActorPlan:
    cores, needed = [int(node.get("CPU", 0)) for node in nodes], workers or 1
    if sum(cores) < needed:
        raise FusionError(
            f"{needed} worker(s) need a CPU each, and the Ray cluster has {sum(cores)}."
        )
    each = min(_CORES_PER_MODEL, max(cores)) if uses_model else 1
    while (room := sum(count // each for count in cores)) < needed:
        each -= 1
    return ActorPlan(min(workers or room, shards), each, 0)
