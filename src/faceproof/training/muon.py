"""Jordan et al.'s Muon optimiser. PyTorch's own takes only matrices, and so cannot train convolutions."""

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2  # Steps are scaled to the typical size of Adam's, so that both take similar rates.


class Muon(torch.optim.AdamW):
    """A layer's step is its momentum with all singular values brought near 1. Biases and scales follow AdamW."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # The loop passes no closure.
        for group in self.param_groups:
            beta, rate = group["betas"][0], group["lr"]
            for weight in group["params"]:
                if weight.ndim < 2 or weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                nesterov = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - beta), beta)
                change = orthogonalised(nesterov.flatten(1))
                weight.mul_(1 - rate * group["weight_decay"])
                weight.sub_(change.reshape(weight.shape), alpha=rate * _ADAM_RMS * max(change.shape) ** 0.5)
                weight.grad = None  # AdamW then skips it.
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
