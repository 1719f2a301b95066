"""Pixels to subjects: detect, align and embed, for a batch of images."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import count
from typing import Literal

import numpy as np

from faceproof.errors import FaceproofWarning, MediaError, UsageError
from faceproof.geometry.alignment import TEMPLATES, Template, align, alignment_matrix, named_template, refit
from faceproof.geometry.faces import Face
from faceproof.parallel.workers import chunked
from faceproof.recognition.aggregation import GROUP
from faceproof.recognition.completion import Completer, Completion
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.face_templates import FaceTemplate, Portrait
from faceproof.recognition.gated_inpainting import GatedInpainter
from faceproof.recognition.near_duplicates import shots, thumbnail
from faceproof.recognition.pooling import Pooling
from faceproof.recognition.quality import Quality, is_profile, judge
from faceproof.runtime.engines import Network
from faceproof.runtime.models import Model

# "first": the most prominent face, as fast as can be. "counted": the same face, and how many others there are.
Which = Literal["first", "counted", "all"]
Found = tuple[list[tuple[np.ndarray, Face | None]], int]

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
    pooling: Pooling = Pooling()  # noqa: RUF009 (frozen)
    keep_views: bool = False
    retoucher: GatedInpainter | None = None  # in the place of a completer

    @property
    def settings(self) -> str | None:
        """All that results depend on, as a key to store them by. None for a user's code, which may change unseen."""
        if not isinstance(self.model.network, Network) or self.finder.is_custom:
            return None
        spec = self.model.spec
        parts = (
            spec.fingerprint,
            spec.calibration,
            self.finder.settings,
            self.aligned,
            self.pooling.name,
            *(one.checksum for one in (self.completer, self.pooling.aggregator) if one),
            *([self.completer.in_int8] if self.completer else []),
            *([self.retoucher.settings] if self.retoucher else []),
        )
        described = repr((version("faceproof"), self.model.network.in_int8, *parts))
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    @property
    def inpainter_name(self) -> str | None:
        """The network that invents pixels before the model sees a face, if one does."""
        inpainter = self.completer or self.retoucher
        return inpainter.name if inpainter else None

    @property
    def detector_name(self) -> str:
        return "none" if self.aligned or self.model.spec.input == "photo" else self.finder.name

    def subjects(
        self, images: Sequence[np.ndarray], which: Which, *, judged: bool = True, known: Sequence[Face | None] = ()
    ) -> list[list[FaceTemplate]]:
        """For each RGB image its subjects, the most prominent first; none if it shows no face."""
        if self.model.spec.input == "photo":
            return [self._in_whole_photo(image) for image in images]
        return self.embedded(self.crops(images, which, known=known), judged=judged)

    def for_video(self) -> "Pipeline":
        """A pipeline for the frames of one video, in their order."""
        return replace(self, finder=self.finder.for_video())

    def in_frames(self, batches: Iterable[Sequence[np.ndarray]], which: Which) -> Iterator[list[FaceTemplate]]:
        """`subjects` for each frame of a clip."""
        if self.model.spec.input == "photo":
            return (seen for images in batches for seen in self.subjects(images, which))
        in_video = self.for_video()
        found = (one for images in batches for one in in_video.crops(images, which))
        return (seen for group in chunked(found, GROUP) for seen in self.embedded(group, as_clip=True))

    def embedded(
        self, found: Sequence[Found], *, judged: bool = True, as_clip: bool = False
    ) -> list[list[FaceTemplate]]:
        """In a clip, an aggregator turns each shot into one crop, whose embedding all its faces share."""
        crops, faces = [crop for own, _ in found for crop, _ in own], [face for own, _ in found for _, face in own]
        moments = [at for at, (own, _) in enumerate(found) for _ in own]
        groups, shown = [[at] for at in range(len(crops))], crops
        if as_clip and crops and (aggregator := self.pooling.aggregator):
            # A profile's crop is mostly background, so it looks like any other.
            groups = shots(crops, moments, [at for at, face in enumerate(faces) if is_profile(face)])
            shown = [aggregator([crops[at] for at in group]) for group in groups]
        subjects: dict[int, FaceTemplate] = {}
        completed = self.completed(shown)
        for group, crop, seen, features in zip(groups, shown, completed, self.model.features(completed), strict=True):
            own = judge(crop, self.model.spec.alignment, faces[group[len(group) // 2]]) if judged else Quality(1, "")
            views = (Portrait(crop, [crops[at] for at in group], own.score),) if self.keep_views else ()
            norm = float(np.linalg.norm(features))
            shared = FaceTemplate((features / norm).astype(np.float32), quality=own.score, fault=own.fault, norm=norm)
            shared = replace(shared, thumbnail=thumbnail(crop) if judged else None, inpainted=_differ(crop, seen))
            for at in group:
                subjects[at] = replace(shared, face=faces[at], faces_seen=found[moments[at]][1], views=views)
        places = count()
        return [[subjects[next(places)] for _ in own] for own, _ in found]

    def completed(self, crops: list[np.ndarray]) -> list[np.ndarray]:
        filler = self.completer or self.retoucher
        return filler.crops(crops, self.model.spec.alignment) if filler else crops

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
        self,
        images: Sequence[np.ndarray],
        which: Which,
        *,
        template: Template | None = None,
        known: Sequence[Face | None] = (),
    ) -> list[Found]:
        """For each image its aligned crops with their faces, and the number of faces seen.

        An image whose face is `known` is not searched.
        """
        template = template or self.model.spec.alignment
        if self.aligned:
            self._doubt_alignment(images[0])
            return [
                ([], 0) if _is_blank(image) else ([(refit(image, self._template_of(image), template), None)], 1)
                for image in images
            ]
        known = known or [None] * len(images)
        unknown = [image for image, face in zip(images, known, strict=True) if face is None]
        searched = iter(self.finder.find(unknown, prominent_only=which == "first"))
        found = [next(searched) if face is None else [face] for face in known]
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

    def _in_whole_photo(self, image: np.ndarray) -> list[FaceTemplate]:
        if _is_blank(image):
            return []
        seen = completion.image if self.completer and (completion := self.completion(image)) else image
        vector = self.model.embed_photo(seen)
        return [] if vector is None else [FaceTemplate(vector, inpainted=_differ(image, seen))]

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


def _differ(image: np.ndarray, other: np.ndarray) -> bool:
    return image is not other and not np.array_equal(image, other)


def _is_blank(image: np.ndarray) -> bool:
    return bool((image.max(axis=(0, 1)) - image.min(axis=(0, 1)) < _BLANK_RANGE).all())
