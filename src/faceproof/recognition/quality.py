"""Estimate how well a face will be recognised, from a few plain measures of its crop and without a network.

Each measure does harm once it passes a knee. `tools/fit_quality.py` fits the knees and weights to how far embeddings
move on degraded photos of the London Set and FairFace. `benchmarks/quality.py` checks that groups are treated alike.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from faceproof.geometry.alignment import TEMPLATES, Template, align, similarity_transform, transform_points, warp
from faceproof.geometry.faces import Face

POOR_QUALITY = 0.5
# Each fault has a knee, and a weight for the square of the amount by which its measure exceeds the knee.
FAULTS = {
    "blurred": (-1.19, 2.56),
    "noisy": (0.29, 1.08),
    "too dark": (-3.34, 0.18),
    "too bright": (0.0, 1.24),
    "covered": (0.07, 0.51),
    "turned": (0.28, 2.86),
}
# The measures see only the inner face, from the brows to below the mouth.
_INNER_SIDE = 72
_INNER_LANDMARKS = (TEMPLATES["dlib"].landmarks - (20, 22)) * _INNER_SIDE / 110
PROFILE_DEVIATION = 1.0
_SMALL_FACE = 48  # This is the side of the box in pixels.

_Tensor = tuple[float, float, float]  # These are the xx, xy and yy of a symmetric matrix.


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
    noise = _median(np.abs(cv2.Sobel(grey, -1, 2, 2)[::2, ::2]).ravel()) / math.sqrt(coarse[0] + coarse[2])
    contrast = cv2.meanStdDev(grey)[1][0, 0]
    overexposed = np.count_nonzero(grey > 245) / grey.size
    blur = -math.log(_least_ratio(fine, coarse))
    return np.array(
        [blur, math.log1p(noise), -math.log1p(contrast), overexposed, _foreign_colour(inner), _pose_deviation(face)]
    )


def is_profile(face: Face | None) -> bool:
    return _pose_deviation(face) > PROFILE_DEVIATION


@lru_cache(8)
def _matrix_to_inner_face(template: Template) -> np.ndarray:
    return similarity_transform(template.landmarks, _INNER_LANDMARKS)


def _structure_tensor(grey: np.ndarray) -> _Tensor:
    x, y = (cv2.Sobel(grey, -1, *order, ksize=1).ravel() for order in ((1, 0), (0, 1)))
    return float(x @ x) / grey.size + 0.01, float(x @ y) / grey.size, float(y @ y) / grey.size + 0.01


def _least_ratio(fine: _Tensor, coarse: _Tensor) -> float:
    """Return the least ratio of two structure tensors in any direction, as motion leaves edges along its own sharp.

    That is the smaller root of det(fine - ratio * coarse) = 0.
    """
    fine_det, coarse_det = (xx * yy - xy**2 for xx, xy, yy in (fine, coarse))
    mixed = (fine[0] * coarse[2] + fine[2] * coarse[0]) / 2 - fine[1] * coarse[1]
    return (mixed - math.sqrt(max(mixed**2 - fine_det * coarse_det, 0))) / coarse_det


def _foreign_colour(inner: np.ndarray) -> float:
    """Return how much of the face has another hue than its skin, or is patchier in colour than skin is.

    Highlights, teeth and the whites of the eyes differ more from dark skin than from light skin, but mostly in
    saturation. So tints are scaled to the face's own, and differences that most bare faces show are ignored.
    """
    # The sides are left out, as a turned face has its background there.
    cells = cv2.resize(inner, (12, 12), interpolation=cv2.INTER_AREA)[:, 2:-2] + 16.0
    sums = cells.sum(axis=2, keepdims=True)
    tints = (cells - sums / 3).reshape(-1, 3)
    strengths = np.linalg.norm(tints, axis=1, keepdims=True)
    hues = tints / (strengths + strengths.mean() + 8)  # The constant keeps the noise of a grey photo from counting.
    other_hue = (np.linalg.norm(hues - _median(hues), axis=1) - 0.15).clip(0, 0.3).mean()
    shares = cells / sums
    patchiness = np.abs(shares - cv2.GaussianBlur(shares, (0, 0), 1, borderType=cv2.BORDER_REFLECT)).mean()
    return float(10 * other_hue + 210 * max(patchiness - 0.01, 0))


def _median(values: np.ndarray) -> np.ndarray:
    """Return the median along the first axis. On small arrays, this is several times faster than `np.median`."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _pose_deviation(face: Face | None) -> float:
    """Return the landmarks' mean distance from those of a frontal face, in tenths of the inner face's side."""
    if face is None:
        return 0
    fitted = transform_points(face.landmarks, similarity_transform(face.landmarks, _INNER_LANDMARKS))
    return float(10 * np.linalg.norm(fitted - _INNER_LANDMARKS, axis=1).mean() / _INNER_SIDE)
