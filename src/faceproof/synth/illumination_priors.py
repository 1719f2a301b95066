"""Illumination priors: our own of a lamp in a room, or the Basel Illumination Prior's folder."""

import math

import numpy as np

from faceproof.synth import config
from faceproof.synth.basel.parameters import read_illuminations
from faceproof.synth.light import ambient, angles_of, distant_lamp, dominant_direction, gradient, towards

_WARM = np.array([1, 0.1, -1.2])
_ARC_TILT = math.radians(60)


class Lighting:
    def __init__(self, settings: config.Light) -> None:
        self._settings = settings
        self.examples = None if settings.folder is None else read_illuminations(settings.folder)
        if self.examples is not None:
            self._mean = self.examples.mean(axis=0)
            _, spreads, axes = np.linalg.svd((self.examples - self._mean).reshape(-1, 27), full_matrices=False)
            self._root = (axes.T * spreads / math.sqrt(max(len(self.examples) - 1, 1))) @ axes

    def draw(self, azimuth: float | None, rng: np.random.Generator) -> tuple[float, float, np.ndarray, np.ndarray]:
        """Azimuth, elevation, the lamp's colour and the harmonics."""
        settings, lamp = self._settings, np.zeros(3)
        parts = (settings.azimuth, settings.elevation, settings.contrast, settings.brightness)
        drawn, elevation, contrast, brightness = (part.at(rng.random()) for part in parts)
        azimuth = drawn if azimuth is None else azimuth
        if self.examples is not None:
            harmonics = self._from_examples(self.examples, rng)
            azimuth, elevation = angles_of(dominant_direction(harmonics))
        elif settings.kind == "lamp":
            warmth, cooler, sky, *fill = settings.variety * rng.normal(size=6).clip(-2, 2)
            lamp = brightness * contrast * (1 + 0.04 * warmth * _WARM)
            room = brightness * (1 - contrast) * (1 + (0.02 * warmth - 0.015 * cooler) * _WARM)
            # The sky from above, and what the walls throw back from anywhere.
            harmonics = gradient(0.93 * room, room * 0.06 * (settings.variety + sky), np.array([0.0, 1, 0]))
            bounce = np.add(fill, (0, 0, 1))
            harmonics += distant_lamp(0.12 * room, bounce / (np.linalg.norm(bounce) + 1e-9))
            harmonics = harmonics if settings.variety else ambient(room)
        else:
            direction = towards(azimuth, elevation)
            if settings.kind == "arc":
                turn, reach = math.radians(azimuth), math.sin(_ARC_TILT)
                direction = np.array([-reach * math.sin(turn), reach * math.cos(turn), math.cos(_ARC_TILT)])
            harmonics, elevation = brightness * gradient(1 - contrast, contrast, direction), angles_of(direction)[1]
        if settings.energy and harmonics.any():
            harmonics = harmonics * math.sqrt(settings.energy / np.sum(harmonics**2))
        if settings.grey:
            harmonics, lamp = (values.mean(axis=-1, keepdims=True) * np.ones(3) for values in (harmonics, lamp))
        if added := settings.added:
            direction = np.array(added.direction) / (np.linalg.norm(added.direction) + 1e-12)
            harmonics = harmonics + ambient(np.array(added.ambient)) + distant_lamp(np.array(added.diffuse), direction)
        return azimuth, elevation, lamp, harmonics

    def _from_examples(self, examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self._settings.fitted:
            return examples[rng.integers(len(examples))]
        return self._mean + np.sum(self._root * rng.normal(size=27), axis=1).reshape(9, 3)
