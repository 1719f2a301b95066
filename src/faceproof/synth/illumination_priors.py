"""Draw a scene's light from our own prior of a lamp in a room, or from a folder of Basel illuminations."""

import math

import numpy as np

from faceproof.synth import config
from faceproof.synth.basel.parameter_files import read_illuminations
from faceproof.synth.light import ambient, angles_of, distant_lamp, dominant_direction, gradient, towards

_WARM = np.array([1, 0.1, -1.2])  # the direction in RGB towards a warmer light
_ARC_TILT = math.radians(60)


class Lighting:
    def __init__(self, settings: config.Light) -> None:
        self._settings = settings
        self.examples = None if settings.folder is None else read_illuminations(settings.folder)
        if self.examples is not None:
            self._mean = self.examples.mean(axis=0)
            _, spreads, axes = np.linalg.svd((self.examples - self._mean).reshape(-1, 27), full_matrices=False)
            self._covariance_root = (axes.T * spreads / math.sqrt(max(len(self.examples) - 1, 1))) @ axes

    def draw(self, azimuth: float | None, rng: np.random.Generator) -> tuple[float, float, np.ndarray, np.ndarray]:
        """Return the azimuth and elevation in degrees, the lamp's RGB colour and the harmonics (9, 3).

        The azimuth is drawn too, unless it is given.
        """
        settings = self._settings
        distributions = (settings.azimuth, settings.elevation, settings.contrast, settings.brightness)
        drawn_azimuth, elevation, contrast, brightness = (value.at(rng.random()) for value in distributions)
        if azimuth is None:
            azimuth = drawn_azimuth
        lamp = np.zeros(3)
        if self.examples is not None:
            if settings.fitted:
                harmonics = self._mean + np.sum(self._covariance_root * rng.normal(size=27), axis=1).reshape(9, 3)
            else:
                harmonics = self.examples[rng.integers(len(self.examples))]
            azimuth, elevation = angles_of(dominant_direction(harmonics))
        elif settings.kind == "lamp":
            lamp, harmonics = _lamp_in_room(brightness, contrast, settings.variety, rng)
        else:
            direction = towards(azimuth, elevation)
            if settings.kind == "arc":
                angle, radius = math.radians(azimuth), math.sin(_ARC_TILT)
                direction = np.array([-radius * math.sin(angle), radius * math.cos(angle), math.cos(_ARC_TILT)])
            harmonics = brightness * gradient(1 - contrast, contrast, direction)
            _, elevation = angles_of(direction)
        if settings.energy and harmonics.any():
            harmonics = harmonics * math.sqrt(settings.energy / np.sum(harmonics**2))
        if settings.grey:
            harmonics, lamp = (values.mean(axis=-1, keepdims=True) * np.ones(3) for values in (harmonics, lamp))
        if added := settings.added:
            direction = np.array(added.direction) / (np.linalg.norm(added.direction) + 1e-12)
            harmonics = harmonics + ambient(np.array(added.ambient)) + distant_lamp(np.array(added.diffuse), direction)
        return azimuth, elevation, lamp, harmonics


def _lamp_in_room(brightness: float, contrast: float, variety: float, rng: np.random.Generator) -> tuple:
    """Return the colour of a lamp, and the harmonics of the room around it."""
    warmth, coolness, sky, *bounce = variety * rng.normal(size=6).clip(-2, 2)
    lamp = brightness * contrast * (1 + 0.04 * warmth * _WARM)
    room = brightness * (1 - contrast) * (1 + (0.02 * warmth - 0.015 * coolness) * _WARM)
    if not variety:
        return lamp, ambient(room)
    # The sky shines from above, and the walls reflect light from a random direction.
    harmonics = gradient(0.93 * room, room * 0.06 * (variety + sky), np.array([0.0, 1, 0]))
    direction = np.add(bounce, (0, 0, 1))
    return lamp, harmonics + distant_lamp(0.12 * room, direction / (np.linalg.norm(direction) + 1e-9))
