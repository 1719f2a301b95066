"""The thesis's augmentation (Hörmann, section 3.5.1), and the audit's degradations."""

from functools import reduce

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.training.recipe import Augment


def augmented(crop: Crop, settings: Augment, rng: np.random.Generator) -> np.ndarray:
    """RGB uint8 pixels. The flip comes last, so that the landmarks hold until then."""
    flip, brighten, stretch, saturate, degrade = rng.random(5)
    pixels = crop.pixels
    if settings.degradations and degrade < settings.degraded:
        weights = np.cumsum([choice.weight for choice in settings.degradations])
        choice = settings.degradations[int(weights.searchsorted(rng.random() * weights[-1]))]
        pixels = choice.at(*rng.random(2).tolist())(pixels, crop.landmarks, seed=int(rng.integers(2**63)))
    brightness = rng.uniform(-settings.brightness, settings.brightness) if brighten < settings.colour else 0
    contrast = rng.uniform(*settings.contrast) if stretch < settings.colour else 1
    saturation = rng.uniform(*settings.saturation) if saturate < settings.colour else 1
    pixels = recoloured(pixels, brightness, contrast, saturation)
    return cv2.flip(pixels, 1) if flip < settings.flip else pixels


def recoloured(pixels: np.ndarray, brightness: float, contrast: float, saturation: float) -> np.ndarray:
    """Add a share of the full range, stretch each channel about its mean, and scale the saturation of HSV."""
    if (brightness, contrast) != (0, 1):
        means = np.array(cv2.mean(pixels)[:3])
        pixels = cv2.transform(pixels, np.c_[contrast * np.eye(3), (1 - contrast) * means + 255 * brightness])
    if saturation != 1:  # HSV's saturation scales each channel's distance from the largest
        value = reduce(cv2.max, cv2.split(pixels))
        pixels = cv2.addWeighted(pixels, saturation, cv2.merge([value] * 3), 1 - saturation, 0)
    return pixels
