"""Fit the mixture that summarises a cohort. `runtime/normalisation.py` says how it is used."""

import numpy as np

from faceproof.runtime.normalisation import Mixture

UNALTERED = -1  # This is the condition of a face that was not degraded.

_MAX_COMPONENTS, _FACES_PER_COMPONENT = 96, 200
_MIN_FACES = 30  # No component stands for fewer, so that none describes one person.
_AXIS_NUMBERS = 2048  # A component's axes hold about this many numbers: 4 axes of 512, or 16 of 128.
_MAX_LOOKS, _FACES_PER_LOOK, _LOOK_DIMENSIONS = 24, 250, 16
_DISCRIMINANTS = 48
_ITERATIONS = 20


def fit_mixture(vectors: np.ndarray, conditions: np.ndarray) -> Mixture:
    """Summarise unit vectors (N, D), each of which has the number of its degradation, or `UNALTERED`.

    Clustering the embeddings themselves would follow identity, and blur the conditions. So they are clustered in the
    directions that best tell apart the conditions and the broad kinds of looks.
    """
    centre, is_unaltered = vectors.mean(axis=0), conditions == UNALTERED
    classes = conditions.copy()
    classes[is_unaltered] = conditions.max() + 1 + looks(vectors[is_unaltered])
    directions = _discriminants(vectors, classes)
    projected = (vectors - centre) @ directions
    count = int(np.clip(len(vectors) // _FACES_PER_COMPONENT, 1, _MAX_COMPONENTS))
    centres, labels = _k_means(projected, count)
    variance = np.mean((projected - centres[labels]) ** 2)
    logits = centres @ directions.T / variance
    logit_offsets = -logits @ centre - (centres**2).sum(axis=1) / 2 / variance

    dimensions = vectors.shape[1]
    axis_count = max(1, min(_AXIS_NUMBERS // dimensions, dimensions // 4, _MIN_FACES // 2 + 1))
    means, axes, residuals = [], [], []
    for label in range(len(centres)):
        members = vectors[labels == label]
        variances, vectors_of_axes = np.linalg.eigh(np.cov(members.T))
        means.append(members.mean(axis=0))
        axes.append((vectors_of_axes[:, -axis_count:] * np.sqrt(variances[-axis_count:].clip(min=0))).T)
        residuals.append(max(variances[:-axis_count].mean(), 1e-12))
    weights = np.vstack([centre, logits, *means, *axes]).astype(np.float32)
    offsets = np.zeros(len(weights), np.float32)
    offsets[1 : 1 + len(centres)] = logit_offsets
    return Mixture(weights, offsets, np.array(residuals, np.float32))


def looks(vectors: np.ndarray) -> np.ndarray:
    """Sort unaltered faces (N, D) into broad groups that the model finds alike. No label is used."""
    centred = vectors - vectors.mean(axis=0)
    main_axes = np.linalg.eigh(centred.T @ centred)[1][:, -_LOOK_DIMENSIONS:]
    return _k_means(centred @ main_axes, int(np.clip(len(vectors) // _FACES_PER_LOOK, 1, _MAX_LOOKS)))[1]


def _discriminants(vectors: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the directions (D, n) of a linear discriminant analysis, along which a class has a variance of about 1."""
    from scipy.linalg import eigh

    _, classes = np.unique(classes, return_inverse=True)
    own_means = _means(vectors, classes)[classes]
    within, dimensions = np.cov((vectors - own_means).T), vectors.shape[1]
    shrinkage = (0.01 + dimensions / len(vectors)) * np.trace(within) / dimensions + 1e-12
    directions = eigh(np.cov(own_means.T), within + shrinkage * np.eye(dimensions))[1]
    return np.asarray(directions[:, -max(1, min(_DISCRIMINANTS, classes.max())) :], np.float32)


def _k_means(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `count` centres and each point's. Unlike a library's, it gives up clusters that are too small."""
    centres = points[np.random.default_rng(0).permutation(len(points))[:count]]

    def nearest() -> np.ndarray:
        return np.asarray((points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1))

    for _ in range(_ITERATIONS):
        _, labels = np.unique(nearest(), return_inverse=True)
        centres = _means(points, labels)
    sizes = np.bincount(nearest(), minlength=len(centres))
    centres = centres[sizes >= min(_MIN_FACES, sizes.max())]
    return centres, nearest()


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_member = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float32)
    return np.asarray(is_member @ points / is_member.sum(axis=1, keepdims=True), np.float32)
