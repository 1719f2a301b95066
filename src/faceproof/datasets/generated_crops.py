"""Generated people as crops to train on, with no files in between."""

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.datasets.pictures import in_chunks, picture_store
from faceproof.errors import ConfigError
from faceproof.geometry.alignment import Template, alignment_matrix, transform_points, warp
from faceproof.parallel.workers import Workers
from faceproof.storage.records import numbered_keys
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.scene import stream

GENERATED = "generated people"
MAX_KEPT_BYTES = 4 * 2**30
# Landmarks get noise of this share of their extent, as a network that saw only exact ones would fail behind a detector.
_JITTER = 0.025


class GeneratedCrops(Crops):
    """Crops are rendered when they are read, unless `keep` has cached them. The pixels are the same either way."""

    def __init__(self, faces: GeneratedFaces, template: Template) -> None:
        if not len(faces[0].landmarks):
            raise ConfigError(f"{faces.config.model} names no eyes, nose tip and mouth corners to align its faces by.")
        self.name = GENERATED
        self.fingerprint = faces.fingerprint
        self.people = np.arange(len(faces)) // faces.config.images_each
        self._faces = faces
        self._template = template
        self._store = picture_store(Crop, faces.fingerprint, template)

    def read(self, row: int) -> Crop:
        if len(self._store.rows):
            return self._store[row]
        face, template = self._faces[row], self._template
        rng = stream(self._faces.config.seed, *divmod(row, self._faces.config.images_each), "jitter")
        jittered = face.landmarks + rng.normal(0, _JITTER * np.ptp(face.landmarks, axis=0).max(), (5, 2))
        matrix = alignment_matrix(jittered, template)
        pixels = warp(face.image, matrix, template.size, border=template.border)
        return Crop(pixels, transform_points(face.landmarks, matrix))

    def keep(self, workers: Workers) -> None:
        """Render all crops into the cache, if they are few. That is twice as fast, as each head is built only once."""
        crop_bytes = 3 * self._template.size**2
        if len(self) * crop_bytes <= MAX_KEPT_BYTES:
            self._store.fill(numbered_keys(len(self)), in_chunks(self.read, "Rendering", workers), crop_bytes)
