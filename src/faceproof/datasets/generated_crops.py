"""Generated people as crops to train on, with no files in between."""

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import ConfigError
from faceproof.geometry.alignment import Template, alignment_matrix, moved, warp
from faceproof.parallel.workers import Workers
from faceproof.storage.records import Store
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.scene import stream

GENERATED = "generated people"
MAX_KEPT_BYTES = 4 * 2**30
_JITTER = 0.025  # of the landmarks' extent: a network that saw only exact ones would fail behind a detector


class GeneratedCrops(Crops):
    """Rendered when they are read, unless `keep` has rendered them all. The pixels are the same either way."""

    def __init__(self, faces: GeneratedFaces, template: Template) -> None:
        if not len(faces[0].landmarks):
            raise ConfigError(f"{faces.config.model} names no eyes, nose tip and mouth corners to align its faces by.")
        self.name, self.fingerprint, self._faces, self._template = GENERATED, faces.fingerprint, faces, template
        self.people = np.arange(len(faces)) // faces.config.images_each
        record = np.dtype([("pixels", np.uint8, (template.size, template.size, 3)), ("landmarks", float, (5, 2))])
        self._store = Store((faces.fingerprint, template), record, len(faces))

    def read(self, row: int) -> Crop:
        if self._store.is_filled:
            return Crop(*self._store[row].item())
        face, template = self._faces[row], self._template
        rng = stream(self._faces.config.seed, *divmod(row, self._faces.config.images_each), "jitter")
        found = face.landmarks + rng.normal(0, _JITTER * np.ptp(face.landmarks, axis=0).max(), (5, 2))
        matrix = alignment_matrix(found, template)
        pixels = warp(face.image, matrix, template.size, border=template.border)
        return Crop(pixels, moved(face.landmarks, matrix))

    def keep(self, workers: Workers) -> None:
        """Render all into the cache, if they are few. In order that is twice as fast, as each head is built once."""
        if len(self) * 3 * self._template.size**2 <= MAX_KEPT_BYTES:
            self._store.fill(self._records, "Rendering", workers)

    def _records(self, rows: list[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(crop.pixels, crop.landmarks) for crop in map(self.read, rows)]
