"""Vary crops at random: by the augmentation of Hörmann's thesis (section 3.5.1), and by the audit's degradations."""

from functools import reduce

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.degrade.conditions import Degradation
from faceproof.synth.config import Condition
from faceproof.training.recipe import Augment


def augmented(crop: Crop, settings: Augment, rng: np.random.Generator) -> np.ndarray:
    """Return the degraded, recoloured and flipped RGB uint8 pixels. The flip comes last, as it moves the landmarks."""
    pixels = colour_jittered(degraded(crop, settings, rng), settings, rng)
    return cv2.flip(pixels, 1) if rng.random() < settings.flip else pixels


def degraded(crop: Crop, settings: Augment, rng: np.random.Generator) -> np.ndarray:
    is_degraded = settings.degradations and rng.random() < settings.degraded
    conditions = [draw_condition(settings, rng)] if is_degraded else []
    pixels = crop.pixels
    for degradation, seed in draw_levels(conditions + draw_afterwards(settings, rng), rng):
        pixels = degradation(pixels, crop.landmarks, seed=seed)
    return pixels


def draw_condition(settings: Augment, rng: np.random.Generator) -> Condition:
    weights = np.cumsum([choice.weight for choice in settings.degradations])
    return settings.degradations[int(weights.searchsorted(rng.random() * weights[-1]))]


def draw_afterwards(settings: Augment, rng: np.random.Generator) -> list[Condition]:
    return [condition for condition in settings.afterwards if rng.random() < condition.share]


def draw_levels(conditions: list[Condition], rng: np.random.Generator) -> list[tuple[Degradation, int]]:
    """Draw a level and a region for each condition, and a seed to apply it with."""
    return [(condition.at(*rng.random(2).tolist()), int(rng.integers(2**63))) for condition in conditions]


def colour_jittered(pixels: np.ndarray, settings: Augment, rng: np.random.Generator) -> np.ndarray:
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
