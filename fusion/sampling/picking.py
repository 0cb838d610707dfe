"""Which tokens a strategy may pick, and which one a random draw picks."""

import torch
from torch import Tensor

from fusion.sampling.strategy import Strategy


def improbable(probabilities: Tensor, epsilon: Tensor | float) -> Tensor:
    """The tokens below epsilon. The likeliest is never one of them."""
    return probabilities < probabilities.amax(1, keepdim=True).clamp(max=epsilon)


def pick_tokens(logits: Tensor, draws: Tensor, strategy: Strategy) -> Tensor:
    """For each row of logits, the token that each of its draws from [0, 1) lands on."""
    if strategy.name == "greedy":
        return logits.argmax(1, keepdim=True)
    probabilities = (logits.float() / strategy.temperature).softmax(1)
    floor = (
        _least_in_nucleus(probabilities, strategy.top_p) if strategy.top_p < 1 else strategy.epsilon
    )
    totals = probabilities.masked_fill_(improbable(probabilities, floor), 0).cumsum_(1)
    # Looking from above 0 up to the total can never land on a removed token.
    return torch.searchsorted(totals, (1 - draws) * totals[:, -1:])


def _least_in_nucleus(probabilities: Tensor, top_p: float) -> Tensor:
    """Sorting a whole vocabulary is slow, and a nucleus is seldom large."""
    size, count = probabilities.shape[1], 64
    while True:
        top = probabilities.topk(min(count, size)).values
        short = (top.cumsum(1) < top_p).sum(1, keepdim=True)
        if count >= size or short.max() < count:
            return top.gather(1, short.clamp(max=top.shape[1] - 1))
        count *= 16
