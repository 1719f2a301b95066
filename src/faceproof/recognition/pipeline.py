"""Pixels to subjects: detect, align and embed, for a batch of images."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

import numpy as np

from faceproof.errors import FaceproofWarning, MediaError, UsageError
from faceproof.geometry.alignment import TEMPLATES, Template, align, alignment_matrix, named_template, refit
from faceproof.geometry.faces import Face
from faceproof.recognition.completion import Completer, Completion
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.subjects import Subject
from faceproof.runtime.engines import Network
from faceproof.runtime.models import Model

# "first": the most prominent face, as fast as can be. "counted": the same face, and how many others there are.
Which = Literal["first", "counted", "all"]

_BLANK_RANGE = 8  # grey levels
_MAX_CROP_ASPECT = 1.25
_SURE_SCORE = 0.99
_LOOSE_CROP = 1.5  # times wider than the template


@dataclass(frozen=True)
class Pipeline:
    model: Model
    finder: FaceFinder
    aligned: bool | str = False  # the images are crops already; as text, their template
    completer: Completer | None = None

    @property
    def settings(self) -> str | None:
        """All that results depend on, as a key to store them by. None for a user's code, which may change unseen."""
        if not isinstance(self.model.network, Network) or self.finder.is_custom:
            return None
        spec = self.model.spec
        parts = (
            spec.fingerprint,
            spec.calibration,
            self.finder.checksum or self.finder.name,
            self.finder.min_face,
            self.aligned,
            *([self.completer.checksum] if self.completer else []),
        )
        return hashlib.sha256(repr((version("faceproof"), self.model.network.in_int8, *parts)).encode()).hexdigest()[
            :16
        ]

    @property
    def detector_name(self) -> str:
        return "none" if self.aligned or self.model.spec.input == "photo" else self.finder.name

    def subjects(self, images: Sequence[np.ndarray], which: Which, *, turns: bool = True) -> list[list[Subject]]:
        """For each RGB image its subjects, the most prominent first; none if it shows no face."""
        if self.model.spec.input == "photo":
            vectors = [None if _is_blank(image) else self.model.embed_photo(self._mended(image)) for image in images]
            return [[] if vector is None else [Subject(vector)] for vector in vectors]
        found = self.crops(images, which, turns=turns)
        embeddings = iter(self.model.embed_crops(self.completed([crop for crops, _ in found for crop, _ in crops])))
        return [[Subject(next(embeddings), face, seen) for _, face in crops] for crops, seen in found]

    def completed(self, crops: list[np.ndarray]) -> list[np.ndarray]:
        return self.completer.crops(crops, self.model.spec.alignment) if self.completer else crops

    def completion(self, image: np.ndarray, mask: np.ndarray | None = None, name: str = "") -> Completion | None:
        """Of every face in the image; None if it shows none."""
        assert self.completer
        if self.aligned:
            self._doubt_alignment(image)
            done = None if _is_blank(image) else self.completer.photo(image, self._template_of(image), mask)
        else:
            (faces,) = self.finder.find([image])
            done = self.completer.photo(image, faces, mask) if faces else None
        if done and mask is not None and (left := np.count_nonzero(mask & (done.mask == 0))):
            warnings.warn(
                f"{left:,} pixels of the mask for {name} lie beside the faces, and stay.", FaceproofWarning, 1
            )
        return done

    def crops(
        self, images: Sequence[np.ndarray], which: Which, *, turns: bool = True, template: Template | None = None
    ) -> list[tuple[list[tuple[np.ndarray, Face | None]], int]]:
        """For each image its aligned crops with their faces, and the number of faces seen."""
        template = template or self.model.spec.alignment
        if self.aligned:
            self._doubt_alignment(images[0])
            return [
                ([], 0) if _is_blank(image) else ([(refit(image, self._template_of(image), template), None)], 1)
                for image in images
            ]
        found = self.finder.find(images, prominent_only=which == "first", turns=turns)
        limit = None if which == "all" else 1
        return [
            ([(align(image, face.landmarks, template), face) for face in faces[:limit]], len(faces))
            for image, faces in zip(images, found, strict=True)
        ]

    def template(self, name: str | None, size: int | None) -> Template:
        """A named template or the model's own, at its own size or at another."""
        template = self.model.spec.alignment if name is None else named_template(name)
        if size is not None and not 16 <= size <= 2048:
            raise UsageError(f"A crop has 16 to 2048 pixels a side, not {size}.")
        return template.resized(size or template.size)

    def check(self, height: int, width: int, name: str) -> None:
        """Refuse an image that cannot be what the settings say it is."""
        if self.aligned and max(height, width) > _MAX_CROP_ASPECT * min(height, width):
            raise MediaError(f"{name} is {width}×{height}, but an aligned crop is square. Leave out --aligned.")

    def _mended(self, image: np.ndarray) -> np.ndarray:
        return completion.image if self.completer and (completion := self.completion(image)) else image

    def _doubt_alignment(self, crop: np.ndarray) -> None:
        """Whole photos that are taken for crops all look alike to a model. One look per batch shows the mistake."""
        faces = [] if self.finder.is_custom else self.finder.find([crop], prominent_only=True, turns=False)[0]
        if faces and faces[0].score > _SURE_SCORE:
            matrix = alignment_matrix(faces[0].landmarks, self.model.spec.alignment.resized(crop.shape[1]))
            if np.hypot(*matrix[0, :2]) > _LOOSE_CROP:
                message = (
                    "Some inputs look like whole photos and not aligned crops, so strangers may match. "
                    "Leave out --aligned."
                )
                warnings.warn(message, FaceproofWarning, stacklevel=1)

    def _template_of(self, crop: np.ndarray) -> Template:
        height, width = crop.shape[:2]
        own = self.model.spec.alignment
        if isinstance(self.aligned, str):
            own = named_template(self.aligned)
        elif height == width == TEMPLATES["arcface"].size != own.size and self.model.spec.template != "arcface":
            own = TEMPLATES["arcface"]
            message = "Crops of 112 px are taken to follow the ArcFace template. Name theirs with --crop-template."
            warnings.warn(message, FaceproofWarning, stacklevel=1)
        return own


def _is_blank(image: np.ndarray) -> bool:
    return bool((image.max(axis=(0, 1)) - image.min(axis=(0, 1)) < _BLANK_RANGE).all())
