"""The loss by which a student learns a teacher's embeddings."""

import torch
from torch import Tensor
from torch.nn import functional

from faceproof.nets.margins import unit


def distillation_losses(
    features: Tensor, targets: Tensor, centre: Tensor, others: Tensor, excluded: Tensor, temperature: float
) -> dict[str, Tensor]:
    """Each of shape (B, K), for features (B, K, D) against the teacher's (B, D).

    Embeddings may share a large mean, as dlib's do, so they are compared as unit vectors less their `centre`.
    `direction` is that comparison's cosine distance. `length` holds their distance from the centre, and the raw
    features' length: without it, degraded faces drift to the centre, where all strangers match. `contrast` is a
    softmax in which the target competes with `others` (N, D; centred and of length 1), but for the `excluded` (B, N).
    """
    with torch.autocast(features.device.type, enabled=False):
        features, targets = features.float(), targets[:, None]
        own, wanted = (functional.normalize(vectors, dim=-1) - centre for vectors in (features, targets))
        ratios = [a.norm(dim=-1) / b.norm(dim=-1) for a, b in ((own, wanted), (features, targets))]
        own = unit(own.flatten(0, 1)).view_as(own)
        cosines = (own * functional.normalize(wanted, dim=-1)).sum(-1)
        rivals = (own @ others.T).masked_fill(excluded[:, None], -torch.inf)
        logits = torch.cat([cosines[..., None], rivals], dim=-1) / temperature
        return {
            "direction": 1 - cosines,
            "length": sum((ratio - 1).square() for ratio in ratios),
            "contrast": -logits.log_softmax(-1)[..., 0],
        }
