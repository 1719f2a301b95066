"""Read videos to train on, in VoxCeleb2's layout, where PERSON/VIDEO/ holds clips, frames, or folders of frames."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.datasets.protocols import Samples
from faceproof.errors import DatasetError, Failure, MediaError, warn
from faceproof.media.discovery import find_media, has_video_name
from faceproof.media.inputs import LazyImage
from faceproof.media.opening import change_key
from faceproof.media.video import Video
from faceproof.storage.files import PathLike

_FRAMES_PER_CLIP = 5  # Hörmann, section 6.4.1


@dataclass(frozen=True)
class _Frame(LazyImage):
    path: str
    number: int

    def pixels(self) -> np.ndarray:
        frames = _spread_frames(self.path, change_key(self.path))
        if self.number >= len(frames):
            raise MediaError(f"{self.path} has only {len(frames)} frames.")
        return frames[self.number]

    def digest(self) -> bytes:
        return hashlib.sha256(b"%d %b" % (self.number, change_key(self.path))).digest()

    @property
    def shared_paths(self) -> list[str]:
        """The files that a cluster's workers must see."""
        return [self.path]


@lru_cache(1)
def _spread_frames(path: str, _: bytes) -> list[np.ndarray]:
    """Decode a clip once for all its frames. The second argument makes the cache notice a changed file."""
    video = Video(path)
    return [frame.image for frame in islice(video.frames(video.duration / _FRAMES_PER_CLIP), _FRAMES_PER_CLIP)]


def read_videos(folder: PathLike) -> Samples:
    """Return a sample for each frame. Its identity is its utterance, PERSON/VIDEO/UTTERANCE, or a clip's own path."""
    paths, utterances, strays = [], [], []
    contents: list[str | LazyImage] = []
    for path in find_media(folder):
        parts = Path(path).relative_to(folder).parts
        if len(parts) < 3 and not has_video_name(path):
            strays.append(path)
            continue
        frames = [_Frame(path, number) for number in range(_FRAMES_PER_CLIP)] if has_video_name(path) else [path]
        contents += frames
        paths += [path] * len(frames)
        utterances += ["/".join(parts[:3])] * len(frames)
    if not paths:
        raise DatasetError(
            f"{folder} holds no videos. Expected PERSON/VIDEO/ with clips or frames. For stills, set clips.real=false."
        )
    if strays:
        warn(f"{len(strays):,} photos lie in no video's folder and are left out, such as {strays[0]}.")
    return Samples(paths, utterances, str(folder), contents=[*contents])


class Clips(Crops):
    """Groups crops of frames into a row for each video, which reads as its first frame.

    `utterances` holds the identities from `read_videos`. Without them, each crop is a still photo with its own row.
    """

    def __init__(self, frames: Crops, utterances: list[str] | None = None) -> None:
        self.frames = frames
        self.name = frames.name
        self.failures = frames.failures
        self.are_stills = not utterances
        self.people = frames.people
        self._starts = np.arange(len(frames) + 1)  # Row i holds the frames from _starts[i] up to _starts[i + 1].
        if utterances:
            names = [name.split("/") for name in dict.fromkeys(utterances)]
            people, videos = (
                np.unique(["/".join(name[:depth]) for name in names], return_inverse=True)[1][frames.people]
                for depth in (1, 2)
            )
            self._starts = np.r_[0, np.flatnonzero(np.diff(videos)) + 1, len(frames)]
            self.people = people[self._starts[:-1]]
        self.fingerprint = hashlib.sha256(frames.fingerprint.encode() + self._starts.tobytes()).hexdigest()

    def read(self, row: int) -> Crop | Failure:
        return self.frames.read(int(self._starts[row]))

    def draw(self, row: int, count: int, rng: np.random.Generator) -> list[Crop]:
        """Draw up to `count` random frames of a video, from different utterances as far as there are enough."""
        rows = rng.permutation(np.arange(*self._starts[row : row + 2]))
        firsts = np.unique(self.frames.people[rows], return_index=True)[1]
        chosen = np.resize(np.r_[rows[np.sort(firsts)], np.delete(rows, firsts)], count)
        return [crop for crop in map(self.frames.read, chosen.tolist()) if isinstance(crop, Crop)]
