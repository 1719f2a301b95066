"""The losses by which a student learns a teacher's embeddings."""

import torch
from torch import Tensor
from torch.nn import functional

from faceproof.nets.margins import unit

_CONSISTENCY_TEMPERATURE = 0.1


def distillation_losses(
    features: Tensor, targets: Tensor, centre: Tensor, others: Tensor, excluded: Tensor, temperature: float
) -> dict[str, Tensor]:
    """Return losses of shape (B, K), for a student's features (B, K, D) against the teacher's (B, D).

    Embeddings may share a large mean, as dlib's do, so they are compared as unit vectors less their `centre`.
    `direction` is that comparison's cosine distance. `length` holds their distance from the centre, and the raw
    features' length: without it, degraded faces drift to the centre, where all strangers match. `contrast` is a
    softmax in which the target competes with `others` (N, D; centred and of length 1), except the `excluded` (B, N).
    """
    with torch.autocast(features.device.type, enabled=False):
        features = features.float()
        targets = targets[:, None]
        student = functional.normalize(features, dim=-1) - centre
        teacher = functional.normalize(targets, dim=-1) - centre
        centred_ratio = student.norm(dim=-1) / teacher.norm(dim=-1)
        raw_ratio = features.norm(dim=-1) / targets.norm(dim=-1)
        student = unit(student.flatten(0, 1)).view_as(student)
        cosines = (student * functional.normalize(teacher, dim=-1)).sum(-1)
        negatives = (student @ others.T).masked_fill(excluded[:, None], -torch.inf)
        logits = torch.cat([cosines[..., None], negatives], dim=-1) / temperature
        return {
            "direction": 1 - cosines,
            "length": (centred_ratio - 1).square() + (raw_ratio - 1).square(),
            "contrast": -logits.log_softmax(-1)[..., 0],
        }


def consistency_loss(features: Tensor, centre: Tensor) -> Tensor:
    """Return the loss of a softmax in which each row of `features` (2N, D) must find the other row of its pair.

    Rows 0 and 1 are a pair, and so on. The rows of all other pairs are the negatives. Without any, the loss is 0.
    """
    with torch.autocast(features.device.type, enabled=False):
        vectors = unit(functional.normalize(features.float(), dim=-1) - centre)
        logits = (vectors @ vectors.T / _CONSISTENCY_TEMPERATURE).fill_diagonal_(-torch.inf)
        rows = torch.arange(len(vectors), device=vectors.device)
        return -logits.log_softmax(-1)[rows, rows ^ 1].sum() / max(1, len(rows))
