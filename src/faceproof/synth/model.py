"""A 3D morphable model: linear spaces of shape, colour and expression over one mesh."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from faceproof.parallel.compiled import compiled

# As a detector orders them. The names are the Basel Face Model's, whose left is the person's own: the image's right.
FIVE_LANDMARKS = (
    "right.eye.pupil.center",
    "left.eye.pupil.center",
    "center.nose.tip",
    "right.lips.corner",
    "left.lips.corner",
)
SEXES = ("female", "male")
SKIN_GLOSS = (0.07, 30)
_BLOCK = 512


@dataclass(frozen=True, eq=False)
class LinearSpace:
    """An instance is mean + basis × (scales × coefficients), for coefficients of about unit variance."""

    mean: np.ndarray  # (N, 3) float32
    basis: np.ndarray  # (K, 3 N), int8 or float32
    scales: np.ndarray  # (K,)
    refine: Any = None  # a sparse matrix from these vertices to the mesh's, where the space is stored coarser

    @property
    def rank(self) -> int:
        return len(self.basis)

    def instance(self, coefficients: np.ndarray) -> np.ndarray:
        """Values (N, 3) for up to `rank` coefficients."""
        values = self.mean.copy()
        weights = (coefficients * self.scales[: len(coefficients)]).astype(np.float32)
        _add_rows(values.reshape(-1), self.basis, weights, self._used)
        return values if self.refine is None else self.refine @ values

    @cached_property
    def _used(self) -> np.ndarray:
        """Which blocks of each row are not all zero: an expression leaves most of the head alone."""
        return np.logical_or.reduceat(self.basis != 0, np.arange(0, self.basis.shape[1], _BLOCK), axis=1)


@compiled
def _add_rows(total: np.ndarray, rows: np.ndarray, weights: np.ndarray, used: np.ndarray) -> None:
    """Not a library's product, whose last bits depend on the number of threads."""
    for index in np.flatnonzero(weights):
        weight, row = weights[index], rows[index]
        for block in np.flatnonzero(used[index]):
            sums, values = total[block * _BLOCK :][:_BLOCK], row[block * _BLOCK :]
            for at in range(len(sums)):
                sums[at] += weight * np.float32(values[at])


@dataclass(frozen=True, eq=False)
class Population:
    """How shape and colour coefficients, laid end to end, vary together among people of each sex."""

    means: np.ndarray  # (2, K), at the age of 25 and the middle skin tone
    roots: np.ndarray  # (2, K, K): symmetric roots of the covariance that age and tone leave
    per_year: np.ndarray  # (2, K)
    per_tone: np.ndarray  # (K,), from the lightest skin to the darkest
    contrast: np.ndarray  # (2,): colour varies in proportion to brightness; the factor at either end of the tones


@dataclass(frozen=True, eq=False)
class HeadModel:
    name: str
    triangles: np.ndarray
    shape: LinearSpace
    colour: LinearSpace
    gloss: np.ndarray
    landmarks: dict[str, int]  # vertices by name
    expression: LinearSpace | None = None  # its instance is added to the shape
    expression_units: tuple[str, ...] = ()  # the names of its coefficients, where each is one action of the face
    population: Population | None = None
    scalp: np.ndarray | None = None  # (azimuths, polar angles): vertices in a grid, on which hair is grown

    @cached_property
    def reference(self) -> np.ndarray:
        """The mean head (N, 3)."""
        return self.shape.instance(np.zeros(0))
