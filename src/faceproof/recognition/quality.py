"""How well a face will be recognised, from a few plain measures of its crop. It needs no network.

Each measure adds harm beyond a knee. `tools/fit_quality.py` fits knees and weights to how far the built-in model's
embedding moves on degraded photos of the London Set.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from faceproof.geometry.alignment import TEMPLATES, Template, align, moved, similarity_transform, warp
from faceproof.geometry.faces import Face

POOR = 0.5
# For each fault: the knee, and the weight of the square of what lies beyond it.
FAULTS = {
    "blurred": (-1.19, 2.5),
    "noisy": (0.24, 0.81),
    "too dark": (-3.51, 0.1),
    "too bright": (0.03, 1.61),
    "covered": (0.17, 1.71),
    "turned": (0.15, 1.91),
}
_SIDE = 72
_INNER = (TEMPLATES["dlib"].landmarks - (20, 22)) * _SIDE / 110  # from the brows to below the mouth
_PROFILE = 1.0  # of `_turn`
_SMALL_FACE = 48  # pixels across the box


@dataclass(frozen=True)
class Quality:
    """`score` runs from 0 to 1, and `fault` names what lowers it most."""

    score: float
    fault: str


def judge(crop: np.ndarray, template: Template, face: Face | None) -> Quality:
    knees, weights = np.array(list(FAULTS.values())).T
    harms = weights * (measures(crop, template, face) - knees).clip(min=0) ** 2
    fault = list(FAULTS)[harms.argmax()]
    is_small = fault == "blurred" and face is not None and face.area < _SMALL_FACE**2
    return Quality(float(1 / (1 + harms.sum())), "too small" if is_small else fault)


def judged_faces(image: np.ndarray, faces: list[Face]) -> list[Face]:
    template = TEMPLATES["dlib"]
    return [
        replace(face, quality=judge(align(image, face.landmarks, template), template, face).score) for face in faces
    ]


def measures(crop: np.ndarray, template: Template, face: Face | None) -> np.ndarray:
    """One for each of `FAULTS`, which rises with it."""
    inner = warp(crop, _to_inner(template), _SIDE)
    grey = cv2.cvtColor(inner, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (_slopes(cv2.GaussianBlur(grey, (0, 0), deviation)) for deviation in (0.8, 2.4))
    # Motion leaves the edges along it sharp, so the most blurred direction counts.
    sharpness = np.linalg.eigvals(np.linalg.solve(coarse, fine)).real.min()
    grain = np.median(np.abs(cv2.Sobel(grey, -1, 2, 2))[::2, ::2]) / np.sqrt(np.trace(coarse))
    colours = cv2.resize(inner, (12, 12), interpolation=cv2.INTER_AREA)[:, 1:-1].reshape(-1, 3) + 16.0
    hues = colours / colours.sum(axis=1, keepdims=True)
    foreign = np.abs(hues - np.median(hues, axis=0)).sum(axis=1).clip(max=0.3).mean()
    contrast = cv2.meanStdDev(grey)[1][0, 0]
    return np.array(
        [-np.log(sharpness), np.log1p(grain), -np.log1p(contrast), np.mean(grey > 245), 10 * foreign, _turn(face)]
    )


@lru_cache(8)
def _to_inner(template: Template) -> np.ndarray:
    return similarity_transform(template.landmarks, _INNER)


def _slopes(grey: np.ndarray) -> np.ndarray:
    """The structure tensor (2, 2)."""
    slopes = np.array([cv2.Sobel(grey, -1, *order, ksize=1).ravel() for order in ((1, 0), (0, 1))])
    return slopes @ slopes.T / grey.size + 0.01 * np.eye(2)


def is_profile(face: Face | None) -> bool:
    return _turn(face) > _PROFILE


def _turn(face: Face | None) -> float:
    """How far the landmarks are from a frontal face's, as a share of the crop."""
    if face is None:
        return 0
    matrix = similarity_transform(face.landmarks, _INNER)
    return float(10 * np.linalg.norm(moved(face.landmarks, matrix) - _INNER, axis=1).mean() / _SIDE)
