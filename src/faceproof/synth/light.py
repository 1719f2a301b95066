"""Light: three bands of spherical harmonics per colour, and one directed lamp."""

import math
from dataclasses import dataclass, field

import numpy as np

# The basis functions are in the Basel order: 1, y, z, x, xy, yz, 3z² - 1, xz, x² - y².
_NORMS = np.sqrt(np.array([1 / 4, 3 / 4, 3 / 4, 3 / 4, 15 / 4, 15 / 4, 5 / 16, 15 / 4, 15 / 16]) / math.pi)
_LAMBERT = math.pi * np.array([1, 2 / 3, 2 / 3, 2 / 3, 1 / 4, 1 / 4, 1 / 4, 1 / 4, 1 / 4])
IRRADIANCE = _NORMS * _LAMBERT  # turns coefficients into factors of those polynomials of the normal

Colour = float | np.ndarray


@dataclass(frozen=True, eq=False)
class Light:
    """A light in the camera's space. As in the original generator, a pixel is albedo × irradiance, with no gamma."""

    harmonics: np.ndarray  # (9, 3)
    lamp: np.ndarray = field(default_factory=lambda: np.zeros(3))  # RGB
    direction: np.ndarray = field(default_factory=lambda: np.array([0.0, 0, 1]))  # towards the lamp

    def with_lamp(self) -> "Light":
        """Return a similar light that can cast shadows. Without a lamp, the dominant direction becomes one."""
        if self.lamp.any():
            return self
        direction = dominant_direction(self.harmonics)
        unit = distant_lamp(1, direction)
        # The lamp is fitted to the first band, and limited so that the remaining ambient light is not negative.
        first_band = unit[1:4, 0] @ self.harmonics[1:4] / np.sum(unit[1:4, 0] ** 2)
        lamp = np.minimum(first_band, self.harmonics[0] / unit[0]).clip(0)
        return Light(self.harmonics - unit * lamp, lamp, direction)

    def as_harmonics(self) -> np.ndarray:
        """Return harmonics (9, 3) that include the lamp."""
        return self.harmonics + distant_lamp(self.lamp, self.direction)


def towards(azimuth: float, elevation: float) -> np.ndarray:
    """Return a unit vector. In degrees from the camera's axis, azimuth goes to the image's right and elevation up."""
    across, up = math.radians(azimuth), math.radians(elevation)
    return np.array([math.sin(across) * math.cos(up), math.sin(up), math.cos(across) * math.cos(up)])


def angles_of(direction: np.ndarray) -> tuple[float, float]:
    """Return a direction's azimuth and elevation in degrees."""
    x, y, z = direction
    return math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z)))


def ambient(colour: Colour) -> np.ndarray:
    """Return the harmonics (9, 3) of a light that is the same from all sides."""
    return gradient(colour, 0, np.zeros(3))


def gradient(base: Colour, slope: Colour, direction: np.ndarray) -> np.ndarray:
    """Return harmonics that give base + slope × (normal · direction): the original's "ambient and diffuse"."""
    harmonics = np.zeros((9, 3))
    harmonics[0], harmonics[1:4] = base, direction[[1, 2, 0], None] * slope
    return harmonics / IRRADIANCE[:, None]


def distant_lamp(colour: Colour, direction: np.ndarray) -> np.ndarray:
    """Return the harmonics that come closest to colour × max(0, normal · direction)."""
    x, y, z = direction
    basis = _NORMS * (1, y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y)
    return basis[:, None] * np.broadcast_to(colour, 3)


def dominant_direction(harmonics: np.ndarray) -> np.ndarray:
    direction = harmonics[[3, 1, 2]].mean(axis=1)
    length = np.linalg.norm(direction)
    return direction / length if length > 1e-9 else np.array([0.0, 0, 1])
