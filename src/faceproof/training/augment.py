"""The thesis's augmentation (Hörmann, section 3.5.1), and the audit's degradations."""

from functools import reduce

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.degrade.conditions import Degradation
from faceproof.geometry.alignment import Template
from faceproof.runtime.spec import ModelSpec
from faceproof.synth.config import Condition
from faceproof.training.recipe import Augment

_MARGIN = 0.18  # of the crop, on each side


def augmented(crop: Crop, settings: Augment, rng: np.random.Generator) -> np.ndarray:
    """RGB uint8 pixels. The flip comes last, so that the landmarks hold until then."""
    pixels = in_other_colours(degraded(crop, settings, rng), settings, rng)
    return cv2.flip(pixels, 1) if rng.random() < settings.flip else pixels


def degraded(crop: Crop, settings: Augment, rng: np.random.Generator) -> np.ndarray:
    pixels, is_degraded = crop.pixels, settings.degradations and rng.random() < settings.degraded
    for degradation, seed in at_random([*([one_of(settings, rng)] if is_degraded else []), *later(settings, rng)], rng):
        pixels = degradation(pixels, crop.landmarks, seed=seed)
    return pixels


def one_of(settings: Augment, rng: np.random.Generator) -> Condition:
    weights = np.cumsum([choice.weight for choice in settings.degradations])
    return settings.degradations[int(weights.searchsorted(rng.random() * weights[-1]))]


def later(settings: Augment, rng: np.random.Generator) -> list[Condition]:
    return [condition for condition in settings.afterwards if rng.random() < condition.share]


def at_random(conditions: list[Condition], rng: np.random.Generator) -> list[tuple[Degradation, int]]:
    """Each at a level and in a region, with its seed."""
    return [(condition.at(*rng.random(2).tolist()), int(rng.integers(2**63))) for condition in conditions]


def with_surroundings(template: Template) -> ModelSpec:
    """For crops that are cut anew by `framing`."""
    margin = round(_MARGIN * template.size)
    points = (template.landmarks + margin).round(2).tolist()
    return ModelSpec(template=tuple(map(tuple, points)), size=template.size + 2 * margin)  # type: ignore[arg-type]


def framing(side: int, size: int, reframed: float, rng: np.random.Generator) -> np.ndarray:
    """To the template itself or, at the chance `reframed`, as other templates and poor landmarks would cut the face."""
    if rng.random() >= reframed:
        return np.c_[np.eye(2), np.full(2, (size - side) / 2)]
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 4), rng.uniform(0.78, 1.05))
    shift = np.array([rng.normal(0, 0.02), rng.uniform(-0.02, 0.13)]) * size
    return np.c_[matrix[:, :2], matrix[:, 2] + (size - side) / 2 + shift]


def in_other_colours(pixels: np.ndarray, settings: Augment, rng: np.random.Generator) -> np.ndarray:
    brighten, stretch, saturate = rng.random(3) < settings.colour
    brightness = rng.uniform(-settings.brightness, settings.brightness) if brighten else 0
    contrast = rng.uniform(*settings.contrast) if stretch else 1
    return recoloured(pixels, brightness, contrast, rng.uniform(*settings.saturation) if saturate else 1)


def recoloured(pixels: np.ndarray, brightness: float, contrast: float, saturation: float) -> np.ndarray:
    """Add a share of the full range, stretch each channel about its mean, and scale the saturation of HSV."""
    if (brightness, contrast) != (0, 1):
        means = np.array(cv2.mean(pixels)[:3])
        pixels = cv2.transform(pixels, np.c_[contrast * np.eye(3), (1 - contrast) * means + 255 * brightness])
    if saturation != 1:  # HSV's saturation scales each channel's distance from the largest
        value = reduce(cv2.max, cv2.split(pixels))
        pixels = cv2.addWeighted(pixels, saturation, cv2.merge([value] * 3), 1 - saturation, 0)
    return pixels
