"""The job that shows each photo to a model in several ways: clean, or degraded before or after alignment."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from faceproof.datasets.protocols import Samples
from faceproof.datasets.rendered import RenderedImage
from faceproof.degrade.conditions import Degradation
from faceproof.degrade.face_frame import SIDE, FaceFrame
from faceproof.errors import Failure, InferenceError, MediaError
from faceproof.geometry.alignment import TEMPLATES, align, alignment_matrix, transform_points
from faceproof.geometry.faces import Face
from faceproof.media.inputs import NamedSource, Source
from faceproof.media.video import Video
from faceproof.parallel.workers import chunked
from faceproof.recognition.aligner import AlignedFace
from faceproof.recognition.jobs import MediaJob, ScanJob, no_face
from faceproof.recognition.pipeline import Pipeline

_BATCH = 16
_PICTURES_PER_CHUNK = 128
# A photo is degraded and searched dozens of times, so it is first cut to the face's surroundings and to a sane size.
_SURROUNDINGS = 3  # The side of the cut, in sides of a face's crop.
_MAX_SCALE = 1.5  # The photo's pixels for each pixel of the 160 px face frame.


class SceneChange(Protocol):
    @property
    def changes(self) -> dict[str, Any]:
        """The values that replace those of a generated person's scene before it is rendered."""


@dataclass(frozen=True)
class View:
    """One way to show a sample: clean, degraded, or, if it is generated, rendered with a changed scene.

    A degradation is applied to the photo before detection, or with `on_crop` to the aligned crop. Those in
    `afterwards` are applied in their order to what it gives.
    """

    degradation: Degradation | SceneChange | None = None
    on_crop: bool = False
    afterwards: tuple[Degradation, ...] = field(default=(), kw_only=True)

    def for_item(self, key: str) -> "View":
        return self


@dataclass(frozen=True)
class OneOf(View):
    """Shows each sample in one of these views, which follows from the sample's key."""

    views: tuple[View, ...] = ()

    def index(self, key: str) -> int:
        return zlib.crc32(key.encode(errors="backslashreplace")) % len(self.views)

    def for_item(self, key: str) -> View:
        return self.views[self.index(key)]


CLEAN = View()


@dataclass(frozen=True, eq=False)
class Item(NamedSource):
    """One row of a sample table, as a job receives it."""

    key: str  # It seeds the item's degradations.
    landmarks: np.ndarray | None  # The data set's own, if it has any.


@dataclass(frozen=True, eq=False)
class LocatedFace:
    """A clean photo and its aligned crop, each with the face's landmarks (5, 2) in its own pixels."""

    photo: np.ndarray
    landmarks: np.ndarray
    crop: np.ndarray
    crop_landmarks: np.ndarray
    face: Face | None = None  # The detection, if the detector was run.


class Picture(NamedTuple):
    """What one view shows of a sample."""

    pixels: np.ndarray
    landmarks: np.ndarray  # Where the clean face's landmarks lie in it.
    is_aligned: bool  # Whether it goes to the model as it is, or must be searched for a face first.


@dataclass(frozen=True, eq=False)
class ViewFeatures:
    """One sample's float32 embedding under each view. Both arrays are zero for a view that shows no face."""

    vectors: np.ndarray  # (views, D): unit vectors. For a video or a clip, the mean of its faces' unit vectors.
    norms: np.ndarray  # (views,): the length of the model's output. For a clip, its weight in a set.


@dataclass(frozen=True)
class ViewJob(MediaJob[ViewFeatures]):
    """Embeds each `Item` under each view."""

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

    def video(self, source: Source, video: Video) -> ViewFeatures | Failure:
        if self.views != (CLEAN,):
            raise MediaError(f"{video.name} is a video, and only photos can be degraded.")
        scan = ScanJob(self.pipeline, "first").video(source, video)
        if isinstance(scan, Failure):
            return scan
        return ViewFeatures(scan.people[0].mean[None].astype(np.float32), np.ones(1, np.float32))

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[ViewFeatures | Failure]:
        items = [source for source in sources if isinstance(source, Item)]
        faces = self.locate(items, images)
        pictures = (
            (index, picture)
            for index, (item, face) in enumerate(zip(items, faces, strict=True))
            if face is not None
            for picture in self.render(item, face, self.views)
        )
        features: list[list[np.ndarray | None]] = [[] for _ in items]
        for batch in chunked(pictures, _BATCH):
            for (index, _), vector in zip(batch, self._features([picture for _, picture in batch]), strict=True):
                features[index].append(vector)
        return [
            _normalised(vectors) if any(vector is not None for vector in vectors) else no_face(item)
            for item, vectors in zip(items, features, strict=True)
        ]

    def locate(self, items: list[Item], images: list[np.ndarray]) -> list[LocatedFace | None]:
        """Find and align the face of each clean photo. A photo without one gives None."""
        template = self.pipeline.aligner.template
        located: list[LocatedFace | None] = []
        for item, image, aligned in zip(items, images, self._align_unknown(items, images), strict=True):
            crop, face = (aligned.crop, aligned.face) if aligned else (None, None)
            landmarks = item.landmarks if face is None else face.landmarks
            if landmarks is not None and np.ptp(landmarks, axis=0).any():
                matrix = alignment_matrix(landmarks, template)
                crop = align(image, landmarks, template) if crop is None else crop
                located.append(LocatedFace(image, landmarks, crop, transform_points(landmarks, matrix), face))
            elif crop is not None:
                located.append(LocatedFace(crop, template.landmarks, crop, template.landmarks))
            else:
                located.append(None)
        return located

    def render(self, item: Item, face: LocatedFace, views: Sequence[View]) -> Iterator[Picture]:
        takes_crops = self.pipeline.takes_crops
        surroundings = None
        for view in (view.for_item(item.key) for view in views):
            degradations = view.afterwards
            if isinstance(view.degradation, Degradation):
                degradations = (view.degradation, *degradations)
            if view.degradation is not None and not isinstance(view.degradation, Degradation):
                assert isinstance(item.source, RenderedImage)
                picture = Picture(*item.source.render_with(view.degradation.changes), is_aligned=False)
            elif not degradations or (takes_crops and (view.on_crop or self.pipeline.aligner.aligned)):
                picture = Picture(face.crop, face.crop_landmarks, is_aligned=True)
            else:
                surroundings = surroundings or _surroundings(face.photo, face.landmarks, cut=takes_crops)
                picture = Picture(*surroundings, is_aligned=False)
            for degrade in degradations:
                pixels = degrade(picture.pixels, picture.landmarks, seed=self.seed, item=item.key)
                picture = picture._replace(pixels=pixels)
            yield picture

    def _align_unknown(self, items: list[Item], images: list[np.ndarray]) -> list[AlignedFace | None]:
        """Align the most prominent face of each image whose item brings no landmarks."""
        unknown = [index for index, item in enumerate(items) if item.landmarks is None]
        found = self.pipeline.aligner.align([images[index] for index in unknown])
        aligned = {index: faces[0] for index, faces in zip(unknown, found, strict=True) if faces}
        return [aligned.get(index) for index in range(len(items))]

    def _features(self, pictures: list[Picture]) -> list[np.ndarray | None]:
        """Give None for a picture without a face. A model's error on one degraded picture counts as such a miss."""
        try:
            return self._features_or_error(pictures)
        except InferenceError:
            if self.views == (CLEAN,):
                raise
        return [None] if len(pictures) == 1 else [self._features([picture])[0] for picture in pictures]

    def _features_or_error(self, pictures: list[Picture]) -> list[np.ndarray | None]:
        photos = [picture.pixels for picture in pictures if not picture.is_aligned]
        found = (faces[0].crop if faces else None for faces in self.pipeline.aligner.align(photos))
        crops = [picture.pixels if picture.is_aligned else next(found) for picture in pictures]
        present = self.pipeline.inpaint([crop for crop in crops if crop is not None])
        features = self.pipeline.model.features(present)
        if self.mirror:
            features = features + self.pipeline.model.features([crop[:, ::-1] for crop in present])
        in_order = iter(features)
        return [None if crop is None else next(in_order) for crop in crops]


class WholePhotoViewJob(ViewJob):
    """The job for a model that takes whole photos. Our detector only tells a degradation where the face is."""

    def locate(self, items: list[Item], images: list[np.ndarray]) -> list[LocatedFace | None]:
        found = [None] * len(items) if self.views == (CLEAN,) else self._align_unknown(items, images)
        located: list[LocatedFace | None] = []
        for item, image, aligned in zip(items, images, found, strict=True):
            landmarks = aligned.face.landmarks if aligned and aligned.face else item.landmarks
            if landmarks is None:  # The model may see a face where we do not, so assume one that fills the frame.
                template = self.pipeline.aligner.aligned
                side = min(image.shape[:2])
                landmarks = TEMPLATES[template if isinstance(template, str) else "arcface"].resized(side).landmarks
                landmarks = landmarks + (np.array(image.shape[1::-1]) - side) / 2
            located.append(LocatedFace(image, landmarks, image, landmarks))
        return located

    def _features_or_error(self, pictures: list[Picture]) -> list[np.ndarray | None]:
        return [self._photo_features(picture.pixels) for picture in pictures]

    def _photo_features(self, photo: np.ndarray) -> np.ndarray | None:
        found = self.pipeline.embed_images([photo, photo[:, ::-1]] if self.mirror else [photo])
        return np.sum([faces[0].embedding for faces in found if faces], axis=0) if found[0] else None


def item_of(samples: Samples, row: int) -> Item:
    source = samples.paths[row] if samples.contents is None else samples.contents[row]
    landmarks = None if samples.landmarks is None else samples.landmarks[row]
    detail = ascii(samples.key(row)).encode() + (b"" if landmarks is None else landmarks.tobytes())
    return Item(samples.paths[row], source, detail, samples.key(row), landmarks)


def _normalised(features: list[np.ndarray | None]) -> ViewFeatures:
    dimensions = max(len(vector) for vector in features if vector is not None)
    result = ViewFeatures(np.zeros((len(features), dimensions), np.float32), np.zeros(len(features), np.float32))
    for view, vector in enumerate(features):
        if vector is not None and (norm := np.linalg.norm(vector)):
            result.vectors[view] = vector / norm
            result.norms[view] = norm
    return result


def _surroundings(photo: np.ndarray, landmarks: np.ndarray, *, cut: bool) -> tuple[np.ndarray, np.ndarray]:
    """Shrink a photo with a large face, and `cut` it too, unless the model may depend on the framing."""
    scale = FaceFrame.of(landmarks).scale
    centre = landmarks.mean(axis=0)
    reach = _SURROUNDINGS * SIDE * scale / 2 if cut else np.inf
    limit = np.array(photo.shape[1::-1])
    low = np.clip(centre - reach, 0, limit - 1).astype(int)
    high = np.clip(centre + reach, low + 1, limit).astype(int)
    photo, landmarks = photo[low[1] : high[1], low[0] : high[0]], landmarks - low
    if scale <= _MAX_SCALE:
        return photo, landmarks
    size = [math.ceil(side * _MAX_SCALE / scale) for side in high - low]
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA), (landmarks + 0.5) * size / (high - low) - 0.5
