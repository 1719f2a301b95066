"""Random textures for occluders: a colour, perhaps a pattern, and shading.

No two are alike, so that a network learns to ignore anything that is not a face.
"""

import math

import cv2
import numpy as np

_SKIN = np.array([[235, 195, 175], [95, 60, 45]])  # the colours of hands, from light to dark
_PALE_BLUE = (150, 195, 225)


def material(side: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random RGB uint8 texture (side, side, 3)."""
    colours = np.array([_random_colour(rng) for _ in range(3)], np.float32)
    y, x = np.ogrid[:side, :side]
    angle, period = rng.uniform(0, math.pi), math.exp(rng.uniform(math.log(3), math.log(50)))
    along, across = ((x * math.cos(a) + y * math.sin(a)).astype(np.float32) / period for a in (angle, angle + 1.57))
    pattern = rng.choice(["plain", "stripes", "checks", "spots", "clouds"], p=[0.5, 0.08, 0.08, 0.17, 0.17])
    if pattern == "clouds":
        mix = cv2.merge([_noise(side, period, rng) for _ in colours]) * rng.uniform(0.1, 0.5)
        picture = cv2.transform(mix, np.c_[(colours - colours.mean(axis=0)).T, colours[0]])
    elif pattern == "spots":
        picture = colours.take(np.digitize(_noise(side, period, rng), np.sort(rng.normal(0.5, 1, 2))), axis=0)
    else:
        stripe_width = rng.uniform(0.1, 0.6)
        colour_index = np.zeros((side, side), int)
        if pattern != "plain":
            colour_index += along % 1 < stripe_width
        if pattern == "checks":
            colour_index += across % 1 < 0.5
        picture = colours.take(colour_index, axis=0)
    light = 1 + rng.uniform(0, 0.2) * _noise(side, 70, rng) + rng.uniform(0, 0.08) * _noise(side, (60, 7), rng)
    return cv2.multiply(picture, cv2.merge([light] * 3), dtype=cv2.CV_8U)


def _random_colour(rng: np.random.Generator) -> np.ndarray:
    grey, random_rgb, skin = rng.uniform(0, 255), rng.uniform(0, 255, 3), rng.dirichlet([1, 1]) @ _SKIN
    choices = [random_rgb, (random_rgb + grey) / 2, (grey,) * 3, (230,) * 3, (25,) * 3, _PALE_BLUE, skin]
    return (np.array(choices)[rng.integers(len(choices))] + rng.normal(0, 8, 3)).clip(0, 255)


def _noise(side: int, grain: float | tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Return smooth noise of about unit variance. `grain` is the size of its bumps, or their width and height."""
    cells = np.ceil(side / np.broadcast_to(grain, 2)[::-1]).astype(int) + 1
    return cv2.resize(rng.standard_normal(cells, np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
