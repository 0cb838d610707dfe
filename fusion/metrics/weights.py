"""A checkpoint's tensors, each of which must be accounted for."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from torch import Tensor

from fusion.errors import FusionError


class Weights:
    """A weight that is missing or left over means another model, and so wrong scores."""

    def __init__(self, tensors: Mapping[str, Tensor], origin: str) -> None:
        self._unused = dict(tensors)
        self.origin = origin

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
