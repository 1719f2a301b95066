"""What is known of one person from a photo, a video or a set."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from faceproof.geometry.faces import Face

_VIEWS = 10


@dataclass(frozen=True, eq=False)
class Portrait:
    """The crop that was embedded, and the frames' crops that were aggregated into it."""

    crop: np.ndarray
    frames: list[np.ndarray]
    quality: float


@dataclass(frozen=True, eq=False)
class FaceTemplate:
    """One person's unit vector, and where it came from.

    Pooling removes noise, which raises the similarity of strangers too. `coherence` is the length that the mean
    had before it was scaled to 1: a dot product times both sides' coherence is the mean similarity of single faces,
    for which thresholds are calibrated.
    """

    embedding: np.ndarray
    face: Face | None = None  # None for aligned crops and whole pipelines; in a video, the best view
    faces_seen: int = 1  # in that photo or frame
    count: int = 1  # faces pooled
    coherence: float = 1.0
    time: float | None = None  # of `face`, in a video
    times: tuple[tuple[float, float], ...] = ()  # from and to, of each appearance in a video
    track: np.ndarray | None = None  # (N, 5): time and box in each sampled frame, if asked for
    quality: float = 1.0  # from 0 to 1, where it was judged
    fault: str = ""  # what lowers it most
    norm: float = 1.0  # of the features
    thumbnail: np.ndarray | None = None
    views: tuple[Portrait, ...] = ()  # the best, if asked for
    inpainted: bool = False  # Whether the model saw invented pixels in any of the faces.

    @property
    def mean(self) -> np.ndarray:
        return self.embedding * np.float32(self.coherence)


def with_mean(subject: FaceTemplate, mean: np.ndarray, count: int) -> FaceTemplate:
    length = max(float(np.linalg.norm(mean)), 1e-6)
    return replace(subject, embedding=(mean / length).astype(np.float32), coherence=min(length, 1.0), count=count)


def best_views(views: Iterable[Portrait]) -> tuple[Portrait, ...]:
    """A bounded number, so that memory does not grow with a clip's length."""
    return tuple(sorted(dict.fromkeys(views), key=lambda view: -view.quality)[:_VIEWS])
