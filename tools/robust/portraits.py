"""Set UTKFace's crops into heads from the London Set and the generator.

The crops end at the brow and the cheeks. In a head, networks see a face's usual surroundings and not a black frame.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import faceproof as fp
from faceproof.geometry.alignment import similarity_transform
from faceproof.media.images import write_image
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import chunked, map_chunks

SIDE, CROP = 320, 160
CORNER = np.array([80, 92])
# Where UTKFace's alignment puts the landmarks.
LANDMARKS = np.array([[47.0, 44], [111, 44], [79, 84], [50, 112], [108, 112]]) + CORNER
CHEEKS = np.s_[CORNER[1] + 55 : CORNER[1] + 100, CORNER[0] + 35 : CORNER[0] + 125]
FEATHER, GENERATED_HEADS = 10, 600


def heads(london: list[Path], textures: Path) -> list[np.ndarray]:
    recognizer, pose = fp.Recognizer(), {"yaw": {"normal": (0, 7)}, "pitch": 0}
    found = [(fp.read_image(path), recognizer.detect(path)[0].landmarks) for path in london if "front" in str(path)]
    for seed, background in enumerate(({}, {"folder": str(textures)})):
        settings = {"identities": GENERATED_HEADS // 2, "per_identity": 1, "pose": pose, "background": background}
        found += [(face.image, face.landmarks) for face in fp.GeneratedFaces(seed=6000 + seed, **settings)]
    return [
        cv2.warpAffine(image, similarity_transform(points, LANDMARKS), (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
        for image, points in found
    ]


@dataclass(frozen=True)
class PortraitJob:
    """Blends each face into the head, of four drawn at random, whose skin colour is nearest to its own."""

    heads: list[np.ndarray]
    out: Path

    def __call__(self, faces: list[tuple[int, Path]]) -> list[None]:
        x, y = CORNER
        alpha = np.zeros((SIDE, SIDE), np.float32)
        alpha[y - 6 : y + CROP + 2, x - 4 : x + CROP + 4] = 1
        alpha = cv2.GaussianBlur(alpha, (0, 0), FEATHER / 2)
        skins = np.array([cv2.mean(head[CHEEKS])[:3] for head in self.heads])
        for number, path in faces:
            face = cv2.copyMakeBorder(fp.read_image(path), y, SIDE - CROP - y, x, SIDE - CROP - x, cv2.BORDER_REPLICATE)
            gains = cv2.mean(face[CHEEKS])[:3] / skins
            candidates = np.random.default_rng(number).integers(len(skins), size=4)
            chosen = candidates[np.abs(np.log(gains[candidates] + 0.01)).sum(axis=1).argmin()]
            head = cv2.transform(self.heads[chosen], np.diag(gains[chosen]))
            write_image(self.out / f"{path.stem}.jpg", cv2.blendLinear(face, head, alpha, 1 - alpha))
        return [None] * len(faces)


def write_portraits(faces: list[Path], heads: list[np.ndarray], out: Path) -> None:
    missing = [(number, path) for number, path in enumerate(faces) if not (out / f"{path.stem}.jpg").exists()]
    for _ in progress(
        map_chunks(PortraitJob(heads, out), chunked(missing, 200), workers=None), "Portraits", total=len(missing)
    ):
        pass
