"""Turn a data set of single frames into one with a sample for each video."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from faceproof.datasets.protocols import Protocol, Samples, Sets
from faceproof.media.images import read_image
from faceproof.media.inputs import LazyImage
from faceproof.media.opening import change_key
from faceproof.media.video import SHORT_CLIP_FRAMES
from faceproof.metrics.labels import rows_by_label


@dataclass(frozen=True, eq=False)
class Frames(LazyImage):
    """A video that is stored as a file for each frame. Read as a picture, it gives its first frame."""

    samples: Samples

    def pixels(self) -> np.ndarray:
        return read_image(self.samples.paths[0])

    def digest(self) -> bytes:
        landmarks = self.samples.landmarks
        keys = [*map(change_key, self.samples.paths), b"" if landmarks is None else landmarks.tobytes()]
        return hashlib.sha256(b"\0".join(keys)).digest()

    @property
    def shared_paths(self) -> list[str]:
        """The files that a cluster's workers must see."""
        return list(self.samples.paths[:1])


def as_clips(protocol: Protocol) -> Protocol:
    """Make each medium of the protocol's sets one sample, with at most as many frames as a video file would give."""
    if protocol.sets is None:
        return protocol
    samples, sets = protocol.samples, protocol.sets
    media = rows_by_label(sets.media)
    firsts = np.array([rows[0] for rows in media])
    contents = [
        Frames(samples.take(evenly_spaced(rows))) if len(rows) > 1 else samples.paths[rows[0]] for rows in media
    ]
    clips = replace(samples.take(firsts), contents=[*contents])
    return replace(protocol, samples=clips, sets=Sets(sets.of_sample[firsts], np.arange(len(media))))


def evenly_spaced(rows: np.ndarray, most: int = SHORT_CLIP_FRAMES) -> np.ndarray:
    """Pick up to `most` of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]
