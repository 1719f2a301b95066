"""One part of a task with its optimiser, for the length of a stage."""

from collections.abc import Callable
from functools import partial

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from faceproof.training.batches import Batch
from faceproof.training.muon import Muon
from faceproof.training.recipe import Optimiser

Losses = dict[str, Tensor]


class _Computation(nn.Module):
    """Lets a task's own code run as a forward pass of its part, which is what mixed precision and DDP act on."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def forward(self, losses: Callable[[], Losses]) -> Losses:
        return losses()


class Learner:
    def __init__(self, fabric: Fabric, part: nn.Module, settings: Optimiser, share: Callable[[str], float]) -> None:
        self._fabric, self._settings = fabric, settings
        self._parameters = {name: value for name, value in part.named_parameters() if value.requires_grad}
        shares = {value: share(name) for name, value in self._parameters.items()}
        self._optimiser = make_optimiser(shares, settings, fused=fabric.device.type == "cpu")
        self._module, self._stepper = fabric.setup(_Computation(part), self._optimiser)

    def learn(self, losses: Callable[[Batch], Losses], passes: list[Batch], whole: int, rate_share: float) -> Losses:
        """One update from this process's passes. Returns their part of each loss's mean over the `whole` batch."""
        fabric, means = self._fabric, dict[str, Tensor]()
        for batch in passes:
            with fabric.no_backward_sync(self._module, enabled=batch is not passes[-1]):
                terms = self._module(partial(losses, batch))
                # DDP averages over processes. Other parts that the loss runs through get no gradient.
                weight = len(batch) * fabric.world_size / whole
                fabric.backward(terms["loss"] * weight, inputs=list(self._parameters.values()))
            for name, term in terms.items():
                means[name] = means.get(name, 0) + term.detach() * len(batch) / whole
        if self._settings.clip:
            fabric.clip_gradients(self._module, self._stepper, max_norm=self._settings.clip, error_if_nonfinite=False)
        for group in self._optimiser.param_groups:
            group["lr"] = self._settings.rate * rate_share * group["share"]
        self._stepper.step()
        self._optimiser.zero_grad()
        return means

    def state(self) -> dict[str, Tensor]:
        """By parameter, such as `network.stem.0.weight.exp_avg`."""
        return {
            f"{name}.{key}": value
            for name, parameter in self._parameters.items()
            for key, value in self._optimiser.state.get(parameter, {}).items()
            if value is not None
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for full_name, value in tensors.items():
            name, _, key = full_name.rpartition(".")
            parameter = self._parameters[name]
            # Fused optimisers walk memory in order, so a moment must be laid out as its parameter is.
            self._optimiser.state[parameter][key] = value if key == "step" else torch.empty_like(parameter).copy_(value)


def make_optimiser(shares: dict[nn.Parameter, float], settings: Optimiser, *, fused: bool) -> torch.optim.Optimizer:
    """For parameters with their shares of the rate. Biases and the scales of normalisation do not decay."""
    groups = [
        {
            "params": [one for one, own in shares.items() if (own, one.ndim > 1) == (share, decays)],
            "weight_decay": settings.weight_decay * decays,
            "share": share,
        }
        for share in sorted(set(shares.values()))
        for decays in (True, False)
    ]
    if settings.kind == "sgd":
        return torch.optim.SGD(groups, settings.rate, momentum=settings.momentum)
    if settings.kind == "muon":  # not fused, as float16's loss scaler would then leave the gradients scaled
        return Muon(groups, settings.rate, betas=(settings.momentum, 0.999), foreach=True)
    kind = torch.optim.AdamW if settings.kind == "adamw" else torch.optim.Adam
    return kind(groups, settings.rate, betas=(settings.momentum, 0.999), fused=fused or None)
