"""Load a user's own backbone, and check what a backbone returns."""

import torch
from torch import Tensor, nn

from faceproof.errors import ModelError
from faceproof.runtime.user_code import instantiate
from faceproof.training.recipe import CustomBackbone


def custom_backbone(settings: CustomBackbone) -> nn.Module:
    network = instantiate(str(settings.backbone), settings.arguments)
    if not isinstance(network, nn.Module):
        raise ModelError(f"{settings.backbone} gives a {type(network).__name__}, not a PyTorch module.")
    return network


def feature_count(network: nn.Module, size: int, name: str | None) -> int:
    """Return the length of the features that a backbone gives for crops of this size. Errors call it `name`."""
    shape = (2, 3, size, size)
    try:
        with torch.no_grad():
            features = network.eval()(torch.zeros(shape).to(memory_format=torch.channels_last))
    except Exception as error:
        raise ModelError(f"{name} fails on channels-last crops of shape {shape}: {error!r}") from error
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2 or features.shape[1] < 2:
        given = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise ModelError(f"{name} gives {given} for two crops. A backbone gives one tensor (batch, features).")
    return int(features.shape[1])
