"""Score normalisation: how alike two strangers are expected to be, given what kind of faces they have.

A cohort of strangers' faces, unaltered and degraded, is summarised as a mixture of Gaussians. A component stands for
a condition, such as dark photos, or for people whom the model finds alike; nobody is labelled. A face is compared
with the components that the other face belongs to, and the other way round. That gives the mean and the deviation of
the similarity that two such strangers would have. A pair's score counts the deviations by which it lies above that.
"""

import base64
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from faceproof.errors import CalibrationError, ModelError, check_format

NORMALISATION_FORMAT = 1
MAX_DIMENSIONS = 2048  # The summary of longer embeddings would not fit into a spec.


@dataclass(frozen=True, eq=False)
class FaceStatistics:
    """What the K components of a cohort say of N faces. Each array is (N, K)."""

    memberships: np.ndarray  # The probability that the face belongs to the component.
    means: np.ndarray  # The mean of its similarities to that component's faces,
    variances: np.ndarray  # and their variance.

    def __getitem__(self, rows: slice | np.ndarray) -> "FaceStatistics":
        return FaceStatistics(self.memberships[rows], self.means[rows], self.variances[rows])

    def expected(self, other: "FaceStatistics", *, paired: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the deviation of strangers' similarity, for all pairs (N, M) or row by row (N,)."""

        def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.einsum("ij,ij->i", first, second) if paired else first @ second.T

        forward = 1 / np.sqrt(product(self.variances, other.memberships))
        backward = 1 / np.sqrt(product(self.memberships, other.variances))
        means = forward * product(self.means, other.memberships) + backward * product(self.memberships, other.means)
        return means / (forward + backward), 2 / (forward + backward)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The summary of a cohort, as affine functions of an embedding.

    The rows of `weights` are the cohort's mean, then each component's logit, then each component's mean, then the main
    axes of each component's covariance, scaled by their deviations.
    """

    weights: np.ndarray  # (1 + K * (2 + axes), D)
    offsets: np.ndarray  # There is one for each row.
    residuals: np.ndarray  # (K,): each component's variance along its other axes.

    def statistics(self, means: np.ndarray) -> FaceStatistics:
        """Describe faces (N, D). Each is a unit vector, or the mean of several that were pooled."""
        count, centre = len(self.residuals), self.weights[0]
        means = np.atleast_2d(np.asarray(means, np.float32))
        if means.shape[1] != len(centre):
            raise CalibrationError(
                f"The calibration is for embeddings of {len(centre)} numbers, and these have {means.shape[1]}. "
                "Calibrate this model again."
            )
        _, logits, products, axes = np.split(means @ self.weights.T + self.offsets, [1, 1 + count, 1 + 2 * count], 1)
        memberships = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(min=-30))  # Tiny floats are slow.
        variances = (axes**2).reshape(len(means), count, axes.shape[1] // count).sum(axis=2)
        variances += self.residuals * ((means - centre) ** 2).sum(axis=1, keepdims=True)
        return FaceStatistics(memberships / memberships.sum(axis=1, keepdims=True), products, variances + 1e-12)

    def encode(self) -> str:
        """Return the summary as Base64, with the weights in 8 bits. The offsets make up for that at the mean."""
        steps = np.abs(self.weights).max(axis=1).clip(min=1e-30) / 127
        levels = np.rint(self.weights / steps[:, None])
        offsets = self.offsets + (self.weights - levels * steps[:, None]) @ self.weights[0]
        numbers = np.concatenate([steps, offsets, self.residuals]).astype("<f4")
        return base64.b64encode(numbers.tobytes() + levels.astype(np.int8).tobytes()).decode()


class Normalisation(BaseModel):
    """The part of a calibration that gives each pair of faces its own threshold. It holds nobody's embedding.

    Attributes:
        format: The version of this table's format.
        curve: The `Calibration.curve_digest` that it was measured with. If that curve is edited, this is not used.
        cohort: The names of the data sets that the cohort came from.
        faces: The number of faces in the cohort, with their degraded copies.
        components: The number of components of the mixture, each of which stands for dozens of faces or more.
        axes: The number of axes that are kept of each component's covariance.
        dimensions: The length of an embedding.
        score: The normalised score that a pair needs, for each of the calibration's false match rates.
        fnmr: The false non-match rate at each of them. It is empty if there were no genuine pairs.
        summary: The mixture, as Base64.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: int = NORMALISATION_FORMAT
    curve: str
    cohort: str
    faces: int
    components: Annotated[int, Field(ge=1)]
    axes: Annotated[int, Field(ge=1)]
    dimensions: Annotated[int, Field(ge=2, le=MAX_DIMENSIONS)]
    score: tuple[float, ...]
    fnmr: tuple[float, ...] = ()
    summary: str = Field(repr=False)

    @model_validator(mode="before")
    @classmethod
    def _is_of_a_known_format(cls, values: object) -> object:
        if isinstance(values, dict):
            check_format("The calibration's normalisation", values.get("format"), NORMALISATION_FORMAT, ModelError)
        return values

    @model_validator(mode="after")
    def _has_a_whole_summary(self) -> Self:
        mixture = self.mixture
        if not (
            np.isfinite(mixture.weights).all() and np.isfinite(mixture.offsets).all() and min(mixture.residuals) > 0
        ):
            raise ValueError("the summary is damaged; calibrate again")
        return self

    @property
    def mixture(self) -> Mixture:
        return _decoded(self.summary, self.components, self.axes, self.dimensions)


@lru_cache(8)
def _decoded(summary: str, components: int, axes: int, dimensions: int) -> Mixture:
    data, rows = base64.b64decode(summary), 1 + components * (2 + axes)
    floats = 2 * rows + components
    if len(data) != 4 * floats + rows * dimensions:
        raise ValueError("the summary is cut off, or does not fit the numbers beside it; calibrate again")
    steps, offsets, residuals = np.split(np.frombuffer(data, "<f4", floats), [rows, 2 * rows])
    levels = np.frombuffer(data, np.int8, offset=4 * floats).reshape(rows, dimensions)
    return Mixture(levels * steps[:, None], offsets, residuals)
