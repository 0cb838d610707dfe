"""Checks what a job will need: the device, a place for its output, and its metrics."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from fusion.errors import FusionError
from fusion.formats import storage
from fusion.metrics import published
from fusion.metrics.registry import MetricSpec
from fusion.recipe import Doctor, Scoring

Status = Literal["ok", "skipped", "FAILED"]


class Finding(NamedTuple):
    status: Status
    subject: str
    detail: str


def examine(settings: Doctor) -> Iterator[Finding]:
    yield _check("device", partial(_device, settings))
    yield _check(f"storage {settings.out}", partial(_storage, settings.out))
    yield _check("model cache", _model_cache)
    for name in settings.metric or published.SCORES:
        try:
            spec = MetricSpec.find(name)
        except FusionError as error:
            # Few users have access to every model.
            yield Finding("FAILED" if settings.metric else "skipped", name, str(error))
        else:
            yield _check(spec.label, partial(_scores, spec, settings))


def _check(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except FusionError as error:
        return Finding("FAILED", subject, str(error))


def _device(settings: Doctor) -> str:
    import torch

    from fusion.device import Placement

    placement = Placement.choose(settings.device)
    hardware = f"CPU with {torch.get_num_threads()} thread(s)"
    if placement.is_cuda:
        free = torch.cuda.mem_get_info()[0] / 2**30
        hardware = (
            f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, {free:.0f} GB free"
        )
    return f"{hardware}, torch {torch.__version__}. A search runs in {placement.precision}."


def _storage(folder: str) -> str:
    probe = f"{folder.rstrip('/')}/.fusion-doctor-{uuid.uuid4().hex}"
    storage.commit(probe, [b"probe"])
    try:
        storage.names_in(folder)
        storage.read(probe)
    finally:
        storage.remove(probe)
    return "Files can be written, listed, read and removed."


def _model_cache() -> str:
    from huggingface_hub import constants, get_token

    cache = Path(constants.HF_HUB_CACHE).absolute()
    free = shutil.disk_usage(next(filter(Path.exists, [cache, *cache.parents]))).free / 2**30
    return (
        f"{cache}, {free:,.0f} GB free. There is {'a' if get_token() else 'no'} Hugging Face token."
    )


def _scores(spec: MetricSpec, settings: Doctor) -> str:
    metric = spec.load(Scoring(precision="fp32", device=settings.device, lang=settings.lang))
    if not (pairs := published.beside_published(metric)):
        return "It loads. There are no published scores to compare with."
    for ours, theirs in pairs:
        if not abs(metric.utility(ours) - metric.utility(theirs)) <= published.TOLERANCE:
            raise FusionError(
                f"It scores {ours:.5f} where {theirs:.5f} is published. Download the model again: "
                "an old copy may lack a setting."
            )
    return f"Its {len(pairs)} scores match the published ones."
