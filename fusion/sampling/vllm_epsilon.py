"""Epsilon sampling, which vLLM lacks. Its worker processes import this module."""

from typing import Any

import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from fusion.sampling.picking import improbable


class Epsilon(LogitsProcessor):  # type: ignore[misc]
    """It is given logits before their temperature, and epsilon applies after that."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._by_slot = torch.ones(req_states.max_num_reqs, 2)
        self._on_device = self._by_slot.to(req_states.device)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        epsilon = (sampling_params.extra_args or {}).get("epsilon", 0.0)
        self._by_slot[req_idx] = torch.tensor([epsilon, sampling_params.temperature or 1.0])
        return bool(epsilon)

    def apply_staged_writes(self) -> None:
        self._on_device.copy_(self._by_slot)

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        epsilon, temperature = self._on_device[ctx.expanded_idx_mapping].split(1, 1)
        return logits.masked_fill_(
            improbable((logits / temperature).softmax(1), epsilon), -torch.inf
        )
