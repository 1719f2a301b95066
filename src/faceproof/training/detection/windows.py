"""MTCNN's batches: square windows, each clean and degraded, around a face, at random, and where P-Net proposes one."""

from dataclasses import dataclass

import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.geometry.faces import overlap
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.training.batches import Batch, Faces
from faceproof.training.detection.scenes import FACE, FACE_BOX, SCENE, SceneJob

_SIDES = {"pnet": 12, "rnet": 24, "onet": 48}  # The input size of each network.
_MIN_WINDOW = 20

Patches = dict[str, np.ndarray]  # The windows at the input size of each network, by the network's name.


@dataclass(frozen=True, eq=False)
class WindowBatch(Batch):
    """`pixels` holds the degraded scenes. The other arrays have a row for each window."""

    clean: Patches
    degraded: Patches
    overlaps: np.ndarray  # The intersection over union with the face, or -1 in a scene without a face.


@dataclass(frozen=True, eq=False)
class WindowJob(SceneJob):
    proposer: Mtcnn

    def batch(self, step: int, faces: Faces) -> WindowBatch:
        crops, samples, failed = self.read(faces)
        scenes, clean, corrupted, overlaps = zip(*map(self._windows, crops, self.rngs(step, faces)), strict=True)
        windows = _joined(clean), _joined(corrupted), np.concatenate(overlaps)
        return WindowBatch(np.stack(scenes), samples, failed, *windows)

    def _windows(self, crop: Crop, rng: np.random.Generator) -> tuple[np.ndarray, Patches, Patches, np.ndarray]:
        clean, corrupted, has_face = self.scene(crop, rng)
        pyramids = [Pyramid(clean), Pyramid(corrupted)]
        proposed = list(rng.permutation(self.proposer.proposals(pyramids[1], _MIN_WINDOW)))
        kinds = ("tight", "loose", "proposed", "any") if has_face else ("proposed", "proposed", "proposed", "any")
        squares = np.array([_square(kinds[index % 4], proposed, rng) for index in range(self.recipe.windows)])
        patches = [{name: pyramid.patches(squares, side) for name, side in _SIDES.items()} for pyramid in pyramids]
        overlaps = overlap(FACE_BOX, squares) if has_face else np.full(len(squares), -1.0)
        return corrupted, patches[0], patches[1], overlaps


def _joined(scenes: tuple[Patches, ...]) -> Patches:
    return {name: np.concatenate([patches[name] for patches in scenes]) for name in _SIDES}


def _square(kind: str, proposed: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draw a window as (left, top, right, bottom). If no proposal is left, it may lie anywhere."""
    if kind == "proposed" and proposed:
        return proposed.pop()
    if kind in ("tight", "loose"):
        spread = 0.05 if kind == "tight" else 0.12
        centre, side = SCENE / 2 + FACE * rng.normal(0, spread, 2), FACE * np.exp(rng.normal(0, 1.6 * spread))
    else:
        centre, side = rng.uniform(0.15, 0.85, 2) * SCENE, np.exp(rng.uniform(np.log(_MIN_WINDOW), np.log(120)))
    return np.r_[centre - side / 2, centre + side / 2]
