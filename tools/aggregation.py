"""Measure each pooling on clips that are simulated from stills. Defaults are chosen on the validation split."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import faceproof as fp
from faceproof.datasets.protocols import Samples
from faceproof.degrade.jitter import jittered_crop
from faceproof.degrade.video_compression import compressed
from faceproof.evaluation.clips import ClipView
from faceproof.evaluation.embedding import Embedder
from faceproof.media.video import Frame, write_video
from faceproof.recognition.recognizer import backend_of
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
    """Return 1,000 times the mean cosine distance from the still's embedding, by pooling and kind of clip."""
    samples, embed = Samples(list(map(str, paths)), root=str(paths[0].parent)), Embedder(recognizer, Journal(None))
    views = [ClipView(pool=pool, **clip) for pool in pools for clip in clips.values()]
    stills, vectors = embed(samples).vectors[0], embed(samples, views).vectors
    found = stills.any(axis=1)
    similarity = (vectors[:, found] * stills[found]).sum(axis=2) / np.linalg.norm(vectors[:, found], axis=2)
    table = 1000 * (1 - similarity.mean(axis=1, dtype=float)).reshape(len(pools), -1)
    return {pool: dict(zip(clips, row, strict=True)) for pool, row in zip(pools, table, strict=True)}


def write_blurred(
    file: Path, frames: list[np.ndarray], landmarks: np.ndarray, blurred: int, number: int, rate_factor: float = 0
) -> Path:
    """Write an H.264 file in which `blurred` of every ten frames are blurred. `number` varies which, and how.

    The file has the rate factor 20. With a higher one, the frames are compressed by that first.
    """
    shown = [
        BLUR(frame, landmarks, item=f"{number}/{index}") if (index + number) % 10 < blurred else frame
        for index, frame in enumerate(frames)
    ]
    shown = compressed(shown, rate_factor) if rate_factor else shown
    write_video(file, (Frame(index / 25, frame) for index, frame in enumerate(shown)))
    return file


def mean_vector(recognizer: fp.Recognizer, source) -> np.ndarray:
    """Return the vector that `verify` scores: the unit vector times its coherence, or zeros without a face."""
    table = recognizer.embed_many([source])
    return table.embeddings[0] * table.coherence[0] if len(table) else no_vector(recognizer)


def no_vector(recognizer: fp.Recognizer) -> np.ndarray:
    side = recognizer.spec.alignment.size
    return np.zeros_like(backend_of(recognizer).model.embed_crops([np.zeros((side, side, 3), np.uint8)])[0])


@dataclass(frozen=True)
class StillAndVideoJob:
    """Gives each recogniser's vectors of a still and of a video of it, in which nine of ten frames are blurred."""

    recognizers: list[fp.Recognizer]
    rate_factor: float = 0

    def __call__(self, item):
        number, path = item
        photo, rng = fp.read_image(path), np.random.default_rng(number)
        if not (faces := self.recognizers[0].detect(photo)):
            return np.array([[no_vector(model)] * 2 for model in self.recognizers])
        frames = [jittered_crop(photo, np.eye(2, 3), len(photo), rng) for _ in range(10)]
        with tempfile.TemporaryDirectory() as folder:
            file = write_blurred(Path(folder, "clip.mp4"), frames, faces[0].landmarks, 9, number, self.rate_factor)
            return np.array([[mean_vector(model, source) for source in (photo, file)] for model in self.recognizers])
