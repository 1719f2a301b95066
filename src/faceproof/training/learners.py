"""One part of a task with its optimiser, for the length of a stage."""

from collections.abc import Callable
from functools import partial

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from faceproof.training.batches import Batch
from faceproof.training.muon import Muon
from faceproof.training.recipe import Optimiser
from faceproof.training.task import Losses


class _Computation(nn.Module):
    """Lets a task's own code run as a forward pass of its part, which is what mixed precision and DDP act on."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part

    def forward(self, losses: Callable[[], Losses]) -> Losses:
        return losses()


class Learner:
    """Updates the trainable parameters of `part`. `share` gives each one's factor on the rate, by its name."""

    def __init__(self, fabric: Fabric, part: nn.Module, settings: Optimiser, share: Callable[[str], float]) -> None:
        self._fabric, self._settings = fabric, settings
        self._parameters = {name: value for name, value in part.named_parameters() if value.requires_grad}
        shares = {value: share(name) for name, value in self._parameters.items()}
        self._optimiser = make_optimiser(shares, settings, fused=fabric.device.type == "cpu")
        # Fabric's wrapper of the optimiser scales the loss in float16.
        self._module, self._wrapped = fabric.setup(_Computation(part), self._optimiser)

    def learn(self, losses: Callable[[Batch], Losses], passes: list[Batch], size: int, rate_share: float) -> Losses:
        """Make one update from this process's passes, and return their share of each loss's mean over the batch.

        `size` is the number of faces in the whole batch, over all passes and processes.
        """
        fabric = self._fabric
        means: Losses = {}
        for batch in passes:
            with fabric.no_backward_sync(self._module, enabled=batch is not passes[-1]):
                terms = self._module(partial(losses, batch))
                # DDP averages over processes. Other parts that the loss runs through get no gradient.
                weight = len(batch) * fabric.world_size / size
                fabric.backward(terms["loss"] * weight, inputs=list(self._parameters.values()))
            for name, term in terms.items():
                means[name] = means.get(name, 0) + term.detach() * len(batch) / size
        if self._settings.clip:
            fabric.clip_gradients(self._module, self._wrapped, max_norm=self._settings.clip, error_if_nonfinite=False)
        for group in self._optimiser.param_groups:
            group["lr"] = self._settings.rate * rate_share * group["share"]
        self._wrapped.step()
        self._optimiser.zero_grad()
        return means

    def state(self) -> dict[str, Tensor]:
        """Return the optimiser's tensors, under names such as `network.stem.0.weight.exp_avg`."""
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
    """`shares` holds each parameter's factor on the rate. Biases and the scales of normalisation do not decay."""
    groups = [
        {
            "params": [tensor for tensor in shares if shares[tensor] == share and (tensor.ndim > 1) == decays],
            "weight_decay": settings.weight_decay if decays else 0.0,
            "share": share,
        }
        for share in sorted(set(shares.values()))
        for decays in (True, False)
    ]
    if settings.kind == "sgd":
        return torch.optim.SGD(groups, settings.rate, momentum=settings.momentum)
    if settings.kind == "muon":  # If it were fused, float16's loss scaler would leave the gradients scaled.
        return Muon(groups, settings.rate, betas=(settings.momentum, 0.999), foreach=True)
    kind = torch.optim.AdamW if settings.kind == "adamw" else torch.optim.Adam
    return kind(groups, settings.rate, betas=(settings.momentum, 0.999), fused=fused or None)
