"""Generated people as crops to train on, with no files in between."""

from typing import Any

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import ConfigError
from faceproof.geometry.alignment import Template, alignment_matrix, warp
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import chunked, map_chunks
from faceproof.synth.faces import GeneratedFaces
from faceproof.synth.scene import stream

GENERATED = "generated people"
MAX_KEPT_BYTES = 4 * 2**30
_JITTER = 0.025  # of the landmarks' extent: a network that saw only exact ones would fail behind a detector
_CHUNK = 50


class GeneratedCrops(Crops):
    """Rendered when they are read, unless `keep` has rendered them all. The pixels are the same either way."""

    def __init__(self, faces: GeneratedFaces, template: Template) -> None:
        if not len(faces[0].landmarks):
            raise ConfigError(f"{faces.config.model} names no eyes, nose tip and mouth corners to align its faces by.")
        self.name, self.fingerprint, self._faces, self._template = GENERATED, faces.fingerprint, faces, template
        self.people = np.arange(len(faces)) // faces.config.images_each
        self._kept: list[Crop] = []

    def read(self, row: int) -> Crop:
        if self._kept:
            return self._kept[row]
        face, template = self._faces[row], self._template
        rng = stream(self._faces.config.seed, *divmod(row, self._faces.config.images_each), "jitter")
        found = face.landmarks + rng.normal(0, _JITTER * np.ptp(face.landmarks, axis=0).max(), (5, 2))
        matrix = alignment_matrix(found, template)
        pixels = warp(face.image, matrix, template.size, border=template.border)
        return Crop(pixels, np.c_[face.landmarks, np.ones(5)] @ matrix.T)

    def keep(self, workers: int | None) -> None:
        """Render all into memory, if they fit. In order that is twice as fast, as each head is built only once."""
        if len(self) * 3 * self._template.size**2 <= MAX_KEPT_BYTES:
            crops = map_chunks(self._read_many, chunked(range(len(self)), _CHUNK), workers=workers)
            self._kept = list(progress(crops, "Rendering", total=len(self), unit="face"))

    def _read_many(self, rows: list[int]) -> list[Crop]:
        return [self.read(row) for row in rows]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": []}
