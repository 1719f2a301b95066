"""The alignment stage: from RGB images to crops in which the landmarks lie where a template puts them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from faceproof.errors import MediaError, UsageError, warn
from faceproof.geometry.alignment import TEMPLATES, Template, align, alignment_matrix, named_template, refit
from faceproof.geometry.faces import Face
from faceproof.recognition.checks import FaceCheck
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.detection.registry import DEFAULT_DETECTOR
from faceproof.recognition.options import DetectionOptions
from faceproof.runtime.engines import Engine

# Which faces of an image are wanted. "first" is the most prominent face, found as fast as possible. "counted" is the
# same face after a full search, so that the number of faces is known too.
FaceSelection = Literal["first", "counted", "all"]

NO_DETECTOR = "none"  # Results and calibrations give this name where none of our detectors ran.

_ARCFACE = TEMPLATES["arcface"]
_BLANK_RANGE = 8  # An image is blank if no channel spans this many grey levels.
_MAX_CROP_ASPECT = 1.25
_MAX_CROP_ZOOM = 1.5  # An image that must be enlarged more than this to fit the template is no crop.


@dataclass(frozen=True, eq=False)
class AlignedFace:
    crop: np.ndarray  # RGB uint8 (size, size, 3)
    face: Face | None  # This is None if the input was a crop already.
    faces_seen: int = 1  # The number of faces that were found in the same image.
    veto: str | None = None  # This is the reason if the user's check refused the face.


@dataclass(frozen=True)
class Aligner:
    """Finds faces and warps them onto `template`. It needs no recognition model.

    If `aligned` is set, the inputs are crops already and are only fitted to `template`. It is True, or the name of
    the template that they follow.
    """

    finder: FaceFinder
    template: Template
    aligned: bool | str = False
    face_check: FaceCheck | None = None

    @classmethod
    def from_options(
        cls, options: DetectionOptions, template: Template = _ARCFACE, engine: Engine | None = None
    ) -> "Aligner":
        detector = DEFAULT_DETECTOR if options.detector is None else options.detector
        finder = FaceFinder(detector, engine or Engine(), options.min_face, options.min_score)
        return cls(finder, template, options.aligned)

    @property
    def detector_name(self) -> str:
        return NO_DETECTOR if self.aligned else self.finder.name

    def for_video(self) -> "Aligner":
        """Return an aligner for the frames of one video, which must be given in their order."""
        return replace(self, finder=self.finder.for_video())

    def align(
        self,
        images: Sequence[np.ndarray],
        selection: FaceSelection = "first",
        *,
        template: Template | None = None,
        known_faces: Sequence[Face | None] = (),
    ) -> list[list[AlignedFace]]:
        """Return the selected faces of each RGB uint8 image (H, W, 3), the most prominent first.

        The crops follow `template` if one is given. An image is not searched if `known_faces` has a face for it.
        """
        if not images:
            return []
        template = template or self.template
        if self.aligned:
            self.warn_if_whole_photo(images[0])
            return [self._fit_crop(image, template) for image in images]
        known_faces = known_faces or [None] * len(images)
        to_search = [image for image, face in zip(images, known_faces, strict=True) if face is None]
        found = iter(self.finder.find(to_search, prominent_only=selection == "first"))
        results = []
        for image, known_face in zip(images, known_faces, strict=True):
            faces = next(found) if known_face is None else [known_face]
            selected = faces if selection == "all" else faces[:1]
            crops = [align(image, face.landmarks, template, antialias=self.finder.antialias) for face in selected]
            pairs = zip(crops, selected, strict=True)
            results.append([AlignedFace(crop, face, len(faces), self.veto(image, face)) for crop, face in pairs])
        return results

    def veto(self, image: np.ndarray, face: Face | None) -> str | None:
        """Return the reason if there is a user's check and it refuses this face."""
        return self.face_check.veto(image, face) if self.face_check else None

    def output_template(self, name: str | None, size: int | None) -> Template:
        """Return the template that a user asks for. The defaults are this aligner's, and the template's own size."""
        template = self.template if name is None else named_template(name)
        if size is not None and not 16 <= size <= 2048:
            raise UsageError(f"A crop has 16 to 2048 pixels a side, not {size}.")
        return template.resized(size or template.size)

    def input_template(self, crop: np.ndarray) -> Template:
        """Return the template that an input which is a crop already is taken to follow."""
        if isinstance(self.aligned, str):
            return named_template(self.aligned)
        size = self.template.size
        has_arcface_size = crop.shape[:2] == (_ARCFACE.size, _ARCFACE.size)
        if has_arcface_size and self.template.shape != _ARCFACE.shape and self.template != _ARCFACE.resized(size):
            warn("Crops of 112 px are taken to follow the ArcFace template. Name theirs with --crop-template.")
            return _ARCFACE
        return self.template

    def check(self, image: np.ndarray, name: str) -> None:
        """Raise `MediaError` if crops are expected and the image called `name` cannot be one."""
        height, width = image.shape[:2]
        is_oblong = max(height, width) > _MAX_CROP_ASPECT * min(height, width)
        if self.aligned and is_oblong and not self.template.is_window(image):
            shape = "square" if self.template.window is None else "square or {1}×{0}".format(*self.template.window)
            raise MediaError(f"{name} is {width}×{height}, but an aligned crop is {shape}. Leave out --aligned.")

    def warn_if_whole_photo(self, crop: np.ndarray) -> None:
        """Warn if a supposed crop is a whole photo, as those all look alike to a model. One check a batch suffices."""
        if self.finder.is_custom:
            return
        (faces,) = self.finder.find([crop], prominent_only=True, turns=False)
        if not faces or faces[0].score <= self.finder.sure_score:
            return
        matrix = alignment_matrix(faces[0].landmarks, self.template.resized(self.template.squared(crop).shape[1]))
        if np.hypot(*matrix[0, :2]) > _MAX_CROP_ZOOM:
            warn(
                "Some inputs look like whole photos and not aligned crops, so strangers may match. Leave out --aligned."
            )

    def _fit_crop(self, crop: np.ndarray, template: Template) -> list[AlignedFace]:
        if is_blank(crop):
            return []
        fitted = refit(self.template.squared(crop), self.input_template(crop), template)
        return [AlignedFace(fitted, None, veto=self.veto(crop, None))]


def is_blank(image: np.ndarray) -> bool:
    return bool((image.max(axis=(0, 1)) - image.min(axis=(0, 1)) < _BLANK_RANGE).all())
