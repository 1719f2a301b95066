"""Pictures without people, for the detectors to learn what is no face.

Heaps of overlapping shapes have the edges and scales of natural pictures. Mirrored, they show the pairs of spots that
detectors take for eyes.
"""

from pathlib import Path

import cv2
import numpy as np

import faceproof as fp
from faceproof.degrade.materials import material
from faceproof.media.images import write_image
from faceproof.parallel.progress import progress

COUNT, SIDE = 1000, 256


def photo_corner(photos: list[Path], rng: np.random.Generator) -> np.ndarray:
    """Tile a corner of a portrait, which shows real hair, clothes or scenery."""
    photo = np.rot90(fp.read_image(photos[rng.integers(len(photos))]), rng.integers(4))
    corner = photo[: len(photo) // 5, : len(photo) // 4]
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.6, 2))
    return cv2.warpAffine(np.ascontiguousarray(corner), matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)


def fractal_noise(rng: np.random.Generator, roughness: float) -> np.ndarray:
    """Return noise (SIDE, SIDE) of unit variance, in which each finer octave has this share of the last's strength."""
    octaves = (rng.standard_normal((cells, cells), np.float32) for cells in (4, 8, 16, 32, 64, 128))
    noise = sum(
        roughness**index * cv2.resize(octave, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        for index, octave in enumerate(octaves)
    )
    return noise / noise.std()


def heap(textures: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Drop ellipses and triangles of these textures onto each other, the large ones first."""
    picture, smallest = textures[0].copy(), np.exp(rng.uniform(1, 3.3))
    for radius in np.sort(smallest / np.sqrt(rng.uniform(0.01, 1, int(3000 / smallest))))[::-1]:
        shape, centre = np.zeros((SIDE, SIDE), np.uint8), rng.uniform(0, SIDE, 2)
        if rng.random() < 0.75:
            cv2.ellipse(
                shape, (centre.tolist(), (2 * radius, rng.uniform(0.3, 2) * radius), rng.uniform(0, 180)), 1, -1
            )
        else:
            cv2.fillConvexPoly(shape, (centre + rng.normal(0, radius, (3, 2))).astype(np.int32), 1)
        cv2.copyTo(textures[rng.integers(len(textures))], shape, picture)
    return picture


def marble(rng: np.random.Generator) -> np.ndarray:
    """Colour noise by its height, with a few colours that blend into each other."""
    count = rng.integers(2, 9)
    colours = (rng.uniform(0, 255, (count, 1, 1)) * rng.normal(1, 0.2, 3) * rng.normal(1, 0.1, (count, 1, 3))).clip(
        0, 255
    )
    heights = (128 + 50 * fractal_noise(rng, rng.uniform(0.5, 1.2))).clip(0, 255).astype(np.uint8)
    return cv2.resize(colours.astype(np.uint8), (1, 256))[heights, 0]


def background(number: int, photos: list[Path]) -> np.ndarray:
    rng = np.random.default_rng(number)
    makers = (lambda: material(SIDE, rng), lambda: photo_corner(photos, rng), lambda: marble(rng))
    textures = [makers[rng.integers(len(makers))]() for _ in range(rng.integers(2, 7))]
    picture = heap(textures, rng) if rng.random() < 0.65 else textures[0]
    if rng.random() < 0.4:  # Mirror a part of it, as in fabrics and ornaments.
        tile = picture[: rng.integers(24, 128), : rng.integers(16, 96)]
        picture = cv2.copyMakeBorder(tile, 0, SIDE - len(tile), 0, SIDE - tile.shape[1], cv2.BORDER_REFLECT)
    grid = np.dstack(np.meshgrid(*[np.arange(SIDE, dtype=np.float32)] * 2))
    bends = rng.uniform(0, 7) * np.dstack([fractal_noise(rng, 0.4) for _ in range(2)])
    picture = cv2.remap(
        picture, (grid + bends).astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    light = np.exp(rng.uniform(0, 0.45) * fractal_noise(rng, rng.uniform(0.4, 1)))
    return cv2.GaussianBlur((picture * light[..., None]).clip(0, 255).astype(np.uint8), (0, 0), rng.uniform(0.3, 1.3))


def write_backgrounds(photos: list[Path], out: Path) -> None:
    for number in progress(range(COUNT), "Backgrounds"):
        if not (file := out / f"{number:04}.jpg").exists():
            write_image(file, background(number, photos))
