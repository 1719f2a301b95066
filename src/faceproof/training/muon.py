"""Jordan et al.'s Muon. PyTorch's takes only matrices, and so no convolution."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_AS_ADAM = 0.2  # the typical size of Adam's steps, so that both take similar rates


class Muon(torch.optim.AdamW):
    """A layer's step is its momentum with all singular values brought near 1. Biases and scales follow AdamW."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for layer in (one for one in group["params"] if one.ndim > 1 and one.grad is not None):
                    momentum = self.state[layer].setdefault("momentum", torch.zeros_like(layer))
                    ahead = layer.grad.lerp(momentum.lerp_(layer.grad, 1 - group["betas"][0]), group["betas"][0])
                    change = orthogonalised(ahead.flatten(1))
                    layer.mul_(1 - group["lr"] * group["weight_decay"])
                    layer.sub_(change.reshape(layer.shape), alpha=group["lr"] * _AS_ADAM * max(change.shape) ** 0.5)
                    layer.grad = None  # so that AdamW passes over it
        super().step()
        return loss


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = _NEWTON_SCHULZ, matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
