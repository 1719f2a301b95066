"""A 3D morphable model: linear spaces of shape, colour and expression over one mesh."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from faceproof.parallel.compiled import compiled

# These are in a detector's order. In the Basel Face Model's names, "left" is the person's left: the image's right.
FIVE_LANDMARKS = (
    "right.eye.pupil.center",
    "left.eye.pupil.center",
    "center.nose.tip",
    "right.lips.corner",
    "left.lips.corner",
)
SEXES = ("female", "male")
SKIN_GLOSS = (0.07, 30)  # the strength of a highlight, and its exponent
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
        """Return the values (N, 3) at the vertices for up to `rank` coefficients."""
        values = self.mean.copy()
        weights = (coefficients * self.scales[: len(coefficients)]).astype(np.float32)
        _add_weighted_rows(values.reshape(-1), self.basis, weights, self._nonzero_blocks)
        return values if self.refine is None else self.refine @ values

    @cached_property
    def _nonzero_blocks(self) -> np.ndarray:
        """Mark the blocks of each row that are not all zero, because an expression moves only a part of the head."""
        return np.logical_or.reduceat(self.basis != 0, np.arange(0, self.basis.shape[1], _BLOCK), axis=1)


@compiled
def _add_weighted_rows(total: np.ndarray, rows: np.ndarray, weights: np.ndarray, nonzero_blocks: np.ndarray) -> None:
    """Add weights @ rows to `total`. BLAS is avoided because its last bits depend on the number of threads."""
    for index in np.flatnonzero(weights):
        weight, row = weights[index], rows[index]
        for block in np.flatnonzero(nonzero_blocks[index]):
            sums, values = total[block * _BLOCK :][:_BLOCK], row[block * _BLOCK :]
            for column in range(len(sums)):
                sums[column] += weight * np.float32(values[column])


@dataclass(frozen=True, eq=False)
class Population:
    """The joint distribution of shape and colour coefficients, concatenated, among people of each sex."""

    means: np.ndarray  # (2, K), at the age of 25 and the middle skin tone
    roots: np.ndarray  # (2, K, K): symmetric square roots of the covariance at a fixed age and tone
    per_year: np.ndarray  # (2, K)
    per_tone: np.ndarray  # (K,), from the lightest skin to the darkest
    contrast: np.ndarray  # (2,): factors on the variation of colour, for the lightest and the darkest skin


@dataclass(frozen=True, eq=False)
class HeadModel:
    """A mesh with its spaces of shape (in mm), albedo and expression. Basel models have no population or scalp."""

    name: str
    triangles: np.ndarray  # (T, 3) uint32
    shape: LinearSpace
    colour: LinearSpace
    gloss: np.ndarray  # (N, 2), as in `Mesh`
    landmarks: dict[str, int]  # vertices by name
    expression: LinearSpace | None = None  # its instance is added to the shape
    expression_units: tuple[str, ...] = ()  # the names of its coefficients, where each is one action of the face
    population: Population | None = None
    scalp: np.ndarray | None = None  # (azimuths, polar angles): vertices in a grid, on which hair is grown

    @cached_property
    def reference(self) -> np.ndarray:
        """The vertices (N, 3) of the mean head."""
        return self.shape.instance(np.zeros(0))
