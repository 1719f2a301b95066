"""A face template is all that is known of one person from a photo, a video or a set."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from faceproof.geometry.faces import Face

_MAX_GROUPS = 10


@dataclass(frozen=True, eq=False)
class FusedGroup:
    """A crop that was embedded, and the crops of the frames that an aggregator fused into it."""

    crop: np.ndarray
    frames: list[np.ndarray]
    quality: float


@dataclass(frozen=True, eq=False)
class FaceTemplate:
    """One person's embedding, and where it came from.

    Attributes:
        embedding: A float32 unit vector (D,).
        face: The detection; in a video, the best one. It is None for a set, for an input that was a crop already, and
            for a model that takes whole photos.
        faces_seen: The number of faces in the photo, or the most in any frame.
        count: The number of faces that were pooled.
        coherence: The length of the pooled mean before it was scaled to 1. Pooling removes noise, which raises the
            similarity of strangers too. A dot product times the coherence of both sides is the mean similarity of
            single faces, for which thresholds are calibrated.
        time: In a video, the time of `face` in seconds.
        times: In a video, the start and end of each appearance in seconds.
        track: If it was asked for, the time and box (x1, y1, x2, y2) in each sampled frame, as an array (N, 5).
        quality: From 0 to 1. It is 1 where it was not assessed.
        fault: What lowers the quality most, such as "blurred".
        norm: The length of the model's output before it was scaled to 1.
        thumbnail: A tiny copy of the crop, by which near duplicates are recognised.
        groups: If they were asked for, the best crops that were embedded.
        inpainted: Whether the model saw invented pixels in any of the faces.
        veto: The reason if a user's check refused any of the faces.
        portrait: If it was asked for, the JPEG file of a crop of `face` that people can look at.
    """

    embedding: np.ndarray
    face: Face | None = None
    faces_seen: int = 1
    count: int = 1
    coherence: float = 1.0
    time: float | None = None
    times: tuple[tuple[float, float], ...] = ()
    track: np.ndarray | None = None
    quality: float = 1.0
    fault: str = ""
    norm: float = 1.0
    thumbnail: np.ndarray | None = None
    groups: tuple[FusedGroup, ...] = ()
    inpainted: bool = False
    veto: str | None = None
    portrait: bytes | None = None

    @property
    def mean(self) -> np.ndarray:
        """The mean of the pooled unit vectors, which is shorter than 1 unless they are all equal."""
        return self.embedding * np.float32(self.coherence)


def with_mean(template: FaceTemplate, mean: np.ndarray, count: int) -> FaceTemplate:
    """Return the template with the embedding and the coherence that follow from the mean of `count` unit vectors."""
    length = max(float(np.linalg.norm(mean)), 1e-6)
    return replace(template, embedding=(mean / length).astype(np.float32), coherence=min(length, 1.0), count=count)


def best_groups(groups: Iterable[FusedGroup]) -> tuple[FusedGroup, ...]:
    """Keep a bounded number of distinct groups, the best first, so that memory does not grow with a video's length."""
    return tuple(sorted(dict.fromkeys(groups), key=lambda group: -group.quality)[:_MAX_GROUPS])
