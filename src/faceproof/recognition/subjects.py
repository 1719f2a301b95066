"""What is known of one person from a photo, a video or a set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faceproof.geometry.faces import Face
from faceproof.runtime.calibration import Calibration

# A photo is taken for someone else's only if it is as far from the rest of its set as 99 in 100 strangers are.
_STRANGER_FMR = 0.01


@dataclass(frozen=True, eq=False)
class Subject:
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

    @property
    def mean(self) -> np.ndarray:
        return self.embedding * np.float32(self.coherence)


def with_mean(subject: Subject, mean: np.ndarray, count: int) -> Subject:
    length = max(float(np.linalg.norm(mean)), 1e-6)
    return replace(subject, embedding=(mean / length).astype(np.float32), coherence=min(length, 1.0), count=count)


def pool(subjects: Sequence[Subject]) -> Subject:
    """The mean, in which each photo or video counts once."""
    if len(subjects) == 1:
        return subjects[0]
    mean = np.mean([subject.mean for subject in subjects], axis=0)
    whole = Subject(mean, faces_seen=max(subject.faces_seen for subject in subjects))
    return with_mean(whole, mean, sum(subject.count for subject in subjects))


def strangers(subjects: Sequence[Subject], calibration: Calibration | None) -> np.ndarray:
    """Which members of a set show someone else than most do. None, where no majority or no threshold tells."""
    nobody = np.zeros(len(subjects), bool)
    if len(subjects) < 3 or calibration is None:
        return nobody
    means = np.array([subject.mean for subject in subjects])
    typical = int(np.argmax(means @ means.sum(axis=0) - (means**2).sum(axis=1)))
    apart = means @ means[typical] < calibration.threshold_at(_STRANGER_FMR)
    apart[typical] = False
    return apart if 2 * apart.sum() < len(subjects) else nobody
