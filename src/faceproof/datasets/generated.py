"""Present generated people as a sample table, whose pictures are rendered when they are read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from faceproof.datasets.protocols import Protocol, Samples
from faceproof.datasets.rendered import RenderedImage
from faceproof.geometry.alignment import TEMPLATES
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generated_face import identity_name

# Portraits vary as much as two visits to a photo booth, so that a genuine pair is not one picture twice.
_PORTRAITS: dict[str, Any] = {
    "pose": {"yaw": {"uniform": (-8, 8)}, "pitch": {"uniform": (-6, 6)}, "roll": {"uniform": (-4, 4)}},
    "light": {"azimuth": {"uniform": (-30, 30)}, "contrast": {"uniform": (0.25, 0.45)}},
    "expression": {"names": ("neutral", "smile"), "strength": {"uniform": (0.1, 0.5)}},
}
_FRAMED_SHARE = 0.6  # the share of the picture's side that the crop of a re-rendered face spans


@dataclass(frozen=True, eq=False)
class _Render(RenderedImage):
    faces: GeneratedFaces
    index: int

    def pixels(self) -> np.ndarray:
        return self.faces[self.index].image

    def digest(self) -> bytes:
        return hashlib.sha256(f"{self.faces.fingerprint} {self.index}".encode()).digest()

    def render_with(self, changes: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        face = self.faces.face_of(self.faces.scene(self.index).model_copy(update=changes))
        frame = TEMPLATES["dlib"].resized(round(_FRAMED_SHARE * len(face.image))).landmarks
        centre = 0.3 * np.array(face.image.shape[1::-1]) / 2 + 0.7 * face.landmarks.mean(axis=0)
        return face.image, frame - frame.mean(axis=0) + centre


def generated_samples(faces: GeneratedFaces) -> Samples:
    config = faces.config
    people = [identity_name(config, config.seed, index // config.images_each) for index in range(len(faces))]
    paths = [f"{person}/{index % config.images_each}" for index, person in enumerate(people)]
    return Samples(paths, people, contents=[_Render(faces, index) for index in range(len(faces))], generated=True)


def portrait_pairs(people: int, seed: int) -> Protocol:
    """Return a protocol with two nearly frontal portraits of each of so many generated people."""
    faces = GeneratedFaces(identities=people, per_identity=2, seed=seed, **_PORTRAITS)
    return Protocol("generated people", "generated people", generated_samples(faces))
