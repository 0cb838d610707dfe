"""A checkpoint's tensors, each of which must be accounted for."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial

import torch
from torch import Tensor

from fusion.errors import FusionError
from fusion.models import Model

_FILES = [
    f"{name}{index}"
    for name in ("model.safetensors", "pytorch_model.bin")
    for index in ("", ".index.json")
]


class Weights:
    """A weight that is missing or left over means another model, and so wrong scores."""

    def __init__(self, tensors: Mapping[str, Tensor], origin: str) -> None:
        self._unused = dict(tensors)
        self.origin = origin

    @classmethod
    def of(cls, model: Model) -> "Weights":
        """The weights of a model that transformers saved, in one file or in shards."""
        from safetensors.torch import load_file

        names = [first := model.first_of(*_FILES)]
        if first.endswith(".json"):
            names = sorted(set(model.read_json(first)["weight_map"].values()))
        unpickle = partial(torch.load, map_location="cpu", weights_only=True, mmap=True)
        tensors: dict[str, Tensor] = {}
        for name in names:
            tensors |= model.parse(name, unpickle if name.endswith(".bin") else load_file)
        return cls(tensors, model.label)

    def __contains__(self, name: str) -> bool:
        return name in self._unused

    def take(self, name: str) -> Tensor:
        if name not in self._unused:
            raise FusionError(f"{self.origin} lacks the weight {name}.")
        return self._unused.pop(name).detach()

    def take_pair(self, module: str) -> tuple[Tensor, Tensor]:
        return self.take(f"{module}.weight"), self.take(f"{module}.bias")

    def check_all_used(self, *ignored: str) -> None:
        unused = [name for name in self._unused if not any(fnmatchcase(name, p) for p in ignored)]
        if unused:
            raise FusionError(
                f"{self.origin} has {len(unused)} weight(s) that its settings do not account for, "
                f"starting with {unused[0]}."
            )
