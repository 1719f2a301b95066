"""Estimate how well a face will be recognised, from a few plain measures of its crop and without a network.

Each measure does harm once it passes a knee. `tools/fit_quality.py` fits the knees and weights to how far the built-in
model's embedding moves on degraded photos of the London Set.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from faceproof.geometry.alignment import TEMPLATES, Template, align, similarity_transform, transform_points, warp
from faceproof.geometry.faces import Face

POOR_QUALITY = 0.5
# Each fault has a knee, and a weight for the square of the amount by which its measure exceeds the knee.
FAULTS = {
    "blurred": (-1.19, 2.5),
    "noisy": (0.24, 0.81),
    "too dark": (-3.51, 0.1),
    "too bright": (0.03, 1.61),
    "covered": (0.17, 1.71),
    "turned": (0.15, 1.91),
}
# The measures see only the inner face, from the brows to below the mouth.
_INNER_SIDE = 72
_INNER_LANDMARKS = (TEMPLATES["dlib"].landmarks - (20, 22)) * _INNER_SIDE / 110
_PROFILE_DEVIATION = 1.0
_SMALL_FACE = 48  # This is the side of the box in pixels.


@dataclass(frozen=True)
class Quality:
    """`score` runs from 0 to 1, and `fault` names what lowers it most."""

    score: float
    fault: str


def assess_quality(crop: np.ndarray, template: Template, face: Face | None) -> Quality:
    """Assess an RGB uint8 crop that follows `template`. The detected `face`, if there is one, adds pose and size."""
    knees, weights = np.array(list(FAULTS.values())).T
    harms = weights * (fault_measures(crop, template, face) - knees).clip(min=0) ** 2
    fault = list(FAULTS)[harms.argmax()]
    if fault == "blurred" and face is not None and face.area < _SMALL_FACE**2:
        fault = "too small"
    return Quality(float(1 / (1 + harms.sum())), fault)


def with_quality(image: np.ndarray, faces: list[Face]) -> list[Face]:
    """Return the faces of an RGB image with their `quality` filled in."""
    template = TEMPLATES["dlib"]
    return [
        replace(face, quality=assess_quality(align(image, face.landmarks, template), template, face).score)
        for face in faces
    ]


def fault_measures(crop: np.ndarray, template: Template, face: Face | None) -> np.ndarray:
    """Return a measure for each of `FAULTS`, in their order, which rises with the fault."""
    inner = warp(crop, _matrix_to_inner_face(template), _INNER_SIDE)
    grey = cv2.cvtColor(inner, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (_structure_tensor(cv2.GaussianBlur(grey, (0, 0), sigma)) for sigma in (0.8, 2.4))
    # Motion leaves the edges along its direction sharp, so the most blurred direction counts.
    sharpness = np.linalg.eigvals(np.linalg.solve(coarse, fine)).real.min()
    noise = np.median(np.abs(cv2.Sobel(grey, -1, 2, 2))[::2, ::2]) / np.sqrt(np.trace(coarse))
    contrast = cv2.meanStdDev(grey)[1][0, 0]
    overexposed = np.mean(grey > 245)
    # An occlusion shows as cells whose colour differs from the skin's.
    colours = cv2.resize(inner, (12, 12), interpolation=cv2.INTER_AREA)[:, 1:-1].reshape(-1, 3) + 16.0
    hues = colours / colours.sum(axis=1, keepdims=True)
    hue_spread = np.abs(hues - np.median(hues, axis=0)).sum(axis=1).clip(max=0.3).mean()
    return np.array(
        [-np.log(sharpness), np.log1p(noise), -np.log1p(contrast), overexposed, 10 * hue_spread, _pose_deviation(face)]
    )


def is_profile(face: Face | None) -> bool:
    return _pose_deviation(face) > _PROFILE_DEVIATION


@lru_cache(8)
def _matrix_to_inner_face(template: Template) -> np.ndarray:
    return similarity_transform(template.landmarks, _INNER_LANDMARKS)


def _structure_tensor(grey: np.ndarray) -> np.ndarray:
    gradients = np.array([cv2.Sobel(grey, -1, *order, ksize=1).ravel() for order in ((1, 0), (0, 1))])
    return gradients @ gradients.T / grey.size + 0.01 * np.eye(2)


def _pose_deviation(face: Face | None) -> float:
    """Return the landmarks' mean distance from those of a frontal face, in tenths of the inner face's side."""
    if face is None:
        return 0
    fitted = transform_points(face.landmarks, similarity_transform(face.landmarks, _INNER_LANDMARKS))
    return float(10 * np.linalg.norm(fitted - _INNER_LANDMARKS, axis=1).mean() / _INNER_SIDE)
