"""The job that shows each photo to a model in several ways: clean, or degraded before or after alignment."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import cv2
import numpy as np

from faceproof.datasets.rendered import RenderedImage
from faceproof.datasets.tables import Samples
from faceproof.degrade.conditions import Degradation
from faceproof.degrade.frame import SIDE, FaceFrame
from faceproof.errors import Failure, InferenceError, MediaError
from faceproof.geometry.alignment import TEMPLATES, align, alignment_matrix, moved
from faceproof.geometry.faces import Face
from faceproof.media.images import NamedSource, Source
from faceproof.media.video import Video
from faceproof.parallel.workers import chunked
from faceproof.recognition.aligner import AlignedFace
from faceproof.recognition.jobs import MediaJob, ScanJob, no_face
from faceproof.recognition.pipeline import Pipeline
from faceproof.storage.journal import Outcome

_BATCH = 16
_PICTURES_PER_CHUNK = 128
# A photo is degraded and searched dozens of times, so it is first cut to the face's surroundings and to a sane size.
_SURROUNDINGS = 3  # face crops a side
_MAX_SCALE = 1.5  # pixels per pixel of the 160 px frame


class SceneChange(Protocol):
    @property
    def changes(self) -> dict[str, Any]:
        """The keys of a generated person's scene that are set anew before it is rendered."""


@dataclass(frozen=True)
class View:
    """A sample as it is, degraded before detection or after alignment, or, if it is generated, staged anew."""

    degradation: Degradation | SceneChange | None = None
    on_crop: bool = False


CLEAN = View()


@dataclass(frozen=True, eq=False)
class Item(NamedSource):
    key: str  # what its randomness follows from
    landmarks: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Located:
    photo: np.ndarray
    landmarks: np.ndarray
    crop: np.ndarray
    crop_landmarks: np.ndarray
    face: Face | None = None  # if it was detected


@dataclass(frozen=True)
class ViewJob(MediaJob[np.ndarray]):
    """For each item, a row per view: the features' length, then the unit vector."""

    cuts_photos: ClassVar[bool] = True  # Whether a photo is cut to the face's surroundings before it is degraded.

    pipeline: Pipeline
    views: tuple[View, ...]
    seed: int
    mirror: bool

    @property
    def chunk_size(self) -> int:
        return max(1, min(super().chunk_size, _PICTURES_PER_CHUNK // len(self.views)))

    def check(self, source: Source, image: np.ndarray) -> None:
        if isinstance(source, Item) and source.landmarks is None:
            self.pipeline.aligner.check(image, source.name)

    def video(self, source: Source, video: Video) -> Outcome:
        if self.views != (CLEAN,):
            raise MediaError(f"{video.name} is a video, and only photos can be degraded.")
        scan = ScanJob(self.pipeline, "first").video(source, video)
        return scan if isinstance(scan, Failure) else np.r_[1, scan.people[0].mean][None].astype(np.float32)

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Outcome]:
        items = [source for source in sources if isinstance(source, Item)]
        faces = self.locate(items, images)
        pictures = (
            (index, picture, is_crop)
            for index, (item, face) in enumerate(zip(items, faces, strict=True))
            if face is not None
            for picture, _, is_crop in self.render(item, face, self.views)
        )
        features: list[list[np.ndarray | None]] = [[] for _ in items]
        for batch in chunked(pictures, _BATCH):
            for (index, _, _), vector in zip(batch, self._features([one[1:] for one in batch]), strict=True):
                features[index].append(vector)
        return [
            _rows(own) if any(one is not None for one in own) else no_face(item)
            for item, own in zip(items, features, strict=True)
        ]

    def locate(self, items: list[Item], images: list[np.ndarray]) -> list[Located | None]:
        """Where each clean photo's face is, and its crop."""
        template = self.pipeline.aligner.template
        located: list[Located | None] = []
        for item, image, aligned in zip(items, images, self._align_unknown(items, images), strict=True):
            crop, face = (aligned.crop, aligned.face) if aligned else (None, None)
            landmarks = item.landmarks if face is None else face.landmarks
            if landmarks is not None and np.ptp(landmarks, axis=0).any():
                matrix = alignment_matrix(landmarks, template)
                crop = align(image, landmarks, template) if crop is None else crop
                located.append(Located(image, landmarks, crop, moved(landmarks, matrix), face))
            else:
                located.append(None if crop is None else Located(crop, template.landmarks, crop, template.landmarks))
        return located

    def render(self, item: Item, face: Located, views: Sequence[View]) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        """Each view's picture, the clean face's landmarks in it, and whether it goes to the model as it is."""
        nearby = None
        for view in views:
            if view.degradation is None:
                yield face.crop, face.crop_landmarks, True
            elif not isinstance(view.degradation, Degradation):
                assert isinstance(item.source, RenderedImage)
                yield *item.source.render_with(view.degradation.changes), False
            elif self._degrades_crop(view):
                crop = view.degradation(face.crop, face.crop_landmarks, seed=self.seed, item=item.key)
                yield crop, face.crop_landmarks, True
            else:
                photo, landmarks = nearby = nearby or _surroundings(face.photo, face.landmarks, cut=self.cuts_photos)
                yield view.degradation(photo, landmarks, seed=self.seed, item=item.key), landmarks, False

    def _degrades_crop(self, view: View) -> bool:
        return view.on_crop or bool(self.pipeline.aligner.aligned)

    def _align_unknown(self, items: list[Item], images: list[np.ndarray]) -> list[AlignedFace | None]:
        """The most prominent face of each image whose item brings no landmarks."""
        unknown = [index for index, item in enumerate(items) if item.landmarks is None]
        found = self.pipeline.aligner.align([images[index] for index in unknown])
        aligned = {index: faces[0] for index, faces in zip(unknown, found, strict=True) if faces}
        return [aligned.get(index) for index in range(len(items))]

    def _features(self, pictures: list[tuple[np.ndarray, bool]]) -> list[np.ndarray | None]:
        """None for a picture in which no face is found. A fault on one degraded picture is a miss like any other."""
        try:
            return self._features_or_error(pictures)
        except InferenceError:
            if self.views == (CLEAN,):
                raise
        return [None] if len(pictures) == 1 else [self._features([picture])[0] for picture in pictures]

    def _features_or_error(self, pictures: list[tuple[np.ndarray, bool]]) -> list[np.ndarray | None]:
        model, sides = self.pipeline.model, (1, -1) if self.mirror else (1,)
        photos = [picture for picture, is_crop in pictures if not is_crop]
        found = (faces[0].crop if faces else None for faces in self.pipeline.aligner.align(photos))
        crops = [picture if is_crop else next(found) for picture, is_crop in pictures]
        present = self.pipeline.inpaint([crop for crop in crops if crop is not None])
        features = iter(np.sum([model.features([crop[:, ::side] for crop in present]) for side in sides], axis=0))
        return [None if crop is None else next(features) for crop in crops]


class WholePhotoViewJob(ViewJob):
    """For a model that takes whole photos. Our detector only tells a degradation where the face is."""

    cuts_photos = False

    def locate(self, items: list[Item], images: list[np.ndarray]) -> list[Located | None]:
        found = [None] * len(items) if self.views == (CLEAN,) else self._align_unknown(items, images)
        located: list[Located | None] = []
        for item, image, aligned in zip(items, images, found, strict=True):
            landmarks = aligned.face.landmarks if aligned and aligned.face else item.landmarks
            if (
                landmarks is None
            ):  # The model may see a face where our detector does not: take one that fills the frame.
                template, side = self.pipeline.aligner.aligned, min(image.shape[:2])
                landmarks = TEMPLATES[template if isinstance(template, str) else "arcface"].resized(side).landmarks
                landmarks = landmarks + (np.array(image.shape[1::-1]) - side) / 2
            located.append(Located(image, landmarks, image, landmarks))
        return located

    def _degrades_crop(self, view: View) -> bool:
        return False

    def _features_or_error(self, pictures: list[tuple[np.ndarray, bool]]) -> list[np.ndarray | None]:
        sides = (1, -1) if self.mirror else (1,)
        seen = [self.pipeline.embed_images([picture[:, ::side] for side in sides]) for picture, _ in pictures]
        return [np.sum([own[0].embedding for own in both if own], axis=0) if both[0] else None for both in seen]


def item_of(samples: Samples, row: int) -> Item:
    source = samples.paths[row] if samples.contents is None else samples.contents[row]
    landmarks = None if samples.landmarks is None else samples.landmarks[row]
    detail = ascii(samples.key(row)).encode() + (b"" if landmarks is None else landmarks.tobytes())
    return Item(samples.paths[row], source, detail, samples.key(row), landmarks)


def _rows(features: list[np.ndarray | None]) -> np.ndarray:
    rows = np.zeros((len(features), 1 + max(len(one) for one in features if one is not None)), np.float32)
    for row, vector in zip(rows, features, strict=True):
        if vector is not None and (norm := np.linalg.norm(vector)):
            row[0], row[1:] = norm, vector / norm
    return rows


def _surroundings(photo: np.ndarray, landmarks: np.ndarray, *, cut: bool) -> tuple[np.ndarray, np.ndarray]:
    """A whole pipeline may depend on the framing, so its photos are shrunk but not `cut`."""
    scale = FaceFrame.of(landmarks).scale
    centre, reach = landmarks.mean(axis=0), _SURROUNDINGS * SIDE * scale / 2 if cut else np.inf
    limit = np.array(photo.shape[1::-1])
    low = np.clip(centre - reach, 0, limit - 1).astype(int)
    high = np.clip(centre + reach, low + 1, limit).astype(int)
    photo, landmarks = photo[low[1] : high[1], low[0] : high[0]], landmarks - low
    if scale <= _MAX_SCALE:
        return photo, landmarks
    size = [math.ceil(side * _MAX_SCALE / scale) for side in high - low]
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA), (landmarks + 0.5) * size / (high - low) - 0.5
