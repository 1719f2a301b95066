"""Crops with a margin around the face, and the random ways in which a task cuts its final crop from them."""

import cv2
import numpy as np

from faceproof.geometry.alignment import Template
from faceproof.runtime.spec import ModelSpec

_MARGIN = 0.18  # The surroundings on each side, as a share of the crop's size.


def with_surroundings(template: Template) -> ModelSpec:
    """Return the spec of crops that have a margin around the template, from which `framing` cuts the final crop."""
    margin = round(_MARGIN * template.size)
    return spec_of_points(template.landmarks + margin, template.size + 2 * margin)


def spec_of_points(landmarks: np.ndarray, size: int) -> ModelSpec:
    """Return the spec of crops of `size` pixels a side that have their five landmarks (5, 2) at these points."""
    return ModelSpec.model_validate({"template": tuple(map(tuple, landmarks.round(2).tolist())), "size": size})


def framing(side: int, size: int, reframed: float, rng: np.random.Generator) -> np.ndarray:
    """Return the affine matrix (2, 3) that cuts a crop of `size` pixels from one of `side` pixels with surroundings.

    It cuts the template itself or, with the probability `reframed`, what other templates and poor landmarks would.
    """
    if rng.random() >= reframed:
        return np.c_[np.eye(2), np.full(2, (size - side) / 2)]
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 4), rng.uniform(0.78, 1.05))
    shift = np.array([rng.normal(0, 0.02), rng.uniform(-0.02, 0.13)]) * size
    return np.c_[matrix[:, :2], matrix[:, 2] + (size - side) / 2 + shift]
