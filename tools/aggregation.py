"""How well each pooling does on clips that are simulated from any stills. The validation split chooses the defaults."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import faceproof as fp
from faceproof.datasets.tables import Samples
from faceproof.degrade.clips import shaken
from faceproof.evaluation.clips import ClipView
from faceproof.evaluation.embedding import Embedder
from faceproof.media.video import Frame, write_video
from faceproof.storage.journal import Journal

BLUR = fp.Degradation("motion_blur", 19)
CLIPS = {
    "clean": {},
    "9 blurred": {"degradation": BLUR, "degraded": 9},
    "10 blurred": {"degradation": BLUR, "degraded": 10},
    "10 a little blurred": {"degradation": fp.Degradation("motion_blur", 9), "degraded": 10},
    "7 covered": {"degradation": fp.Degradation("sticker", 0.1), "degraded": 7},
    "10 noisy": {"degradation": fp.Degradation("noise", 25), "degraded": 10},
    "2 strangers": {"strangers": 2},
}


def distances(recognizer: fp.Recognizer, paths: list, pools: list[str], clips: dict = CLIPS) -> dict:
    """For each pooling and kind of clip: 1,000 times the mean cosine distance from the still's own embedding."""
    samples, embed = Samples(list(map(str, paths)), root=str(paths[0].parent)), Embedder(recognizer, Journal(None))
    views = [ClipView(pool=pool, **clip) for pool in pools for clip in clips.values()]
    stills, vectors = embed(samples).vectors[0], embed(samples, views).vectors
    found = stills.any(axis=1)
    likeness = (vectors[:, found] * stills[found]).sum(axis=2) / np.linalg.norm(vectors[:, found], axis=2)
    table = 1000 * (1 - likeness.mean(axis=1, dtype=float)).reshape(len(pools), -1)
    return {pool: dict(zip(clips, row, strict=True)) for pool, row in zip(pools, table, strict=True)}


def write_blurred(file: Path, frames: list[np.ndarray], landmarks: np.ndarray, blurred: int, number: int) -> Path:
    """As H.264. Of each ten frames, so many are blurred, each at its own angle; the sharp ones' place varies."""
    shown = (
        BLUR(frame, landmarks, item=f"{number}/{at}") if (at + number) % 10 < blurred else frame
        for at, frame in enumerate(frames)
    )
    write_video(file, (Frame(at / 25, frame) for at, frame in enumerate(shown)))
    return file


def mean_vector(recognizer: fp.Recognizer, source) -> np.ndarray:
    """As `verify` scores it: the unit vector times its coherence. Zero without a face."""
    table = recognizer.embed_many([source])
    return table.embeddings[0] * table.coherence[0] if len(table) else np.zeros(128, np.float32)


@dataclass(frozen=True)
class Filmed:
    """For each recogniser: the vector of a still, then of its video file in which nine of ten frames are blurred."""

    recognizers: list[fp.Recognizer]

    def __call__(self, item):
        number, path = item
        photo, rng = fp.read_image(path), np.random.default_rng(number)
        if not (faces := self.recognizers[0].detect(photo)):
            return np.zeros((len(self.recognizers), 2, 128))
        frames = [shaken(photo, np.eye(2, 3), len(photo), rng) for _ in range(10)]
        with tempfile.TemporaryDirectory() as folder:
            file = write_blurred(Path(folder, "clip.mp4"), frames, faces[0].landmarks, 9, number)
            return np.array([[mean_vector(one, source) for source in (photo, file)] for one in self.recognizers])
