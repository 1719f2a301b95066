"""Fit the mixture that summarises a cohort. `runtime/normalisation.py` says how it is used."""

import numpy as np

from faceproof.runtime.normalisation import Mixture

MIN_FACES = 30  # No component stands for fewer, so that none describes one person.

_AXIS_NUMBERS = 2048  # A component's axes hold about this many numbers: 4 axes of 512, or 16 of 128.
_MAX_AXES = MIN_FACES // 2 + 1
_MAX_LOOKS, _FACES_PER_LOOK, _LOOK_DIMENSIONS = 24, 250, 16
_DISCRIMINANTS = 48
_SHARPNESS = 2  # With sharper memberships than a Gaussian's, fewer genuine pairs of the validation data were rejected.
_ITERATIONS = 20


def fit_mixture(
    vectors: np.ndarray, classes: np.ndarray, widths: np.ndarray, log_priors: np.ndarray | float = 0.0
) -> Mixture:
    """Summarise unit vectors (N, D), with a component for each of their classes (N,) that is large enough.

    Each component's deviations are multiplied by the mean of its faces' `widths` (N,), and the mean of their
    `log_priors` is added to its logit.
    """
    _, labels, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    is_kept = sizes[labels] >= min(MIN_FACES, sizes.max())
    vectors, labels = vectors[is_kept], np.unique(labels[is_kept], return_inverse=True)[1]
    centre, means = vectors.mean(axis=0), _means(vectors, labels)

    # A face's memberships follow from its place among the components, in the directions that tell them apart best.
    directions = _discriminants(vectors, means[labels], len(means))
    places = (means - centre) @ directions
    precision = _SHARPNESS / np.mean(((vectors - means[labels]) @ directions) ** 2).clip(min=1e-12)
    logits = precision * places @ directions.T
    logit_offsets = -logits @ centre - precision * (places**2).sum(axis=1) / 2
    logit_offsets += _means(np.broadcast_to(log_priors, is_kept.shape)[is_kept, None], labels)[:, 0]

    dimensions = vectors.shape[1]
    axis_count = max(1, min(_AXIS_NUMBERS // dimensions, dimensions // 4, _MAX_AXES))
    axes, residuals = [], []
    for label in range(len(means)):
        variances, unit_axes = np.linalg.eigh(np.cov(vectors[labels == label].T))
        variances *= widths[is_kept][labels == label].mean() ** 2
        axes.append((unit_axes[:, -axis_count:] * np.sqrt(variances[-axis_count:].clip(min=0))).T)
        residuals.append(max(variances[:-axis_count].mean(), 1e-12))
    weights = np.vstack([centre, logits, means, *axes]).astype(np.float32)
    offsets = np.zeros(len(weights), np.float32)
    offsets[1 : 1 + len(means)] = logit_offsets
    return Mixture(weights, offsets, np.array(residuals, np.float32))


def looks(vectors: np.ndarray) -> np.ndarray:
    """Sort unaltered faces (N, D) into broad groups that the model finds alike, by k-means. No label is used."""
    centred = vectors - vectors.mean(axis=0)
    points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -_LOOK_DIMENSIONS:]
    count = int(np.clip(len(vectors) // _FACES_PER_LOOK, 1, _MAX_LOOKS))
    centres = points[np.random.default_rng(0).permutation(len(points))[:count]]
    for _ in range(_ITERATIONS):
        nearest = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        labels = np.unique(nearest, return_inverse=True)[1]
        centres = _means(points, labels)
    return labels


def _discriminants(vectors: np.ndarray, own_means: np.ndarray, classes: int) -> np.ndarray:
    """Return the directions (D, n) of a linear discriminant analysis. `own_means` has each vector's class's mean."""
    from scipy.linalg import eigh

    within, dimensions = np.cov((vectors - own_means).T), vectors.shape[1]
    shrinkage = (0.01 + dimensions / len(vectors)) * np.trace(within) / dimensions + 1e-12
    directions = eigh(np.cov(own_means.T), within + shrinkage * np.eye(dimensions))[1]
    return np.asarray(directions[:, -max(1, min(_DISCRIMINANTS, classes - 1)) :], np.float32)


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_member = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float32)
    return np.asarray(is_member @ points / is_member.sum(axis=1, keepdims=True), np.float32)
