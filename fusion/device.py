"""Where a model runs and in what precision, and moving data there without waiting for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fusion.errors import FusionError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def find_device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise FusionError("The device is set to cuda, but torch finds no GPU.")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def is_ampere_or_newer(device: torch.device) -> bool:
    """Whether the device is a GPU with bf16 arithmetic and flash attention."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


@dataclass(frozen=True)
class Placement:
    device: torch.device
    precision: str

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "auto", overflows: bool = False
    ) -> "Placement":
        """`overflows` is for a model whose states are too large for fp16."""
        found = find_device(device)
        if precision == "auto":
            if found.type == "cuda" and overflows:
                precision = "bf16" if is_ampere_or_newer(found) else "fp32"
            elif found.type == "cuda":
                precision = "fp16"
            else:
                # Without these instructions bf16 is emulated, and slower than fp32.
                precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
        return cls(found, precision)

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def product_dtype(self) -> torch.dtype:
        """The type that matrix products run in."""
        return _DTYPES[self.precision]

    @property
    def state_dtype(self) -> torch.dtype:
        """The type of the states between layers. bf16 is too coarse to carry a running sum."""
        return torch.float16 if self.precision == "fp16" else torch.float32

    def upload(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.is_cuda else tensor

    def download(self, tensor: torch.Tensor) -> Callable[[], list[Any]]:
        """Queues a copy to the host. The function returned waits for it, and for no later work."""
        if not self.is_cuda:
            return tensor.tolist
        copy = tensor.to("cpu", non_blocking=True)
        copied = torch.cuda.Event()
        copied.record()

        def wait() -> list[Any]:
            copied.synchronize()
            return copy.tolist()

        return wait
