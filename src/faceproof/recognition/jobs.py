"""Jobs over chunks of files, as workers run them. A job gives one result or one failure for each source."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from faceproof.errors import ITEM_ERRORS, FaceproofError, Failure, MediaError, NoFaceError, UsageError
from faceproof.geometry.faces import Face
from faceproof.media.discovery import Sources, as_sources, expand, has_video_name
from faceproof.media.inputs import Source, describe
from faceproof.media.opening import open_media
from faceproof.media.video import Frame, Video
from faceproof.parallel.progress import progress
from faceproof.parallel.read_ahead import read_ahead
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.recognition.aligner import AlignedFace, Aligner, FaceSelection
from faceproof.recognition.boxes import BoxedPhoto, face_in_box
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.pooling.aggregator import GROUP_SIZE
from faceproof.recognition.pooling.tracking import Tracker
from faceproof.recognition.portraits import portrait_jpeg, recorded_face
from faceproof.recognition.quality import with_quality
from faceproof.storage.files import PathLike

Result = TypeVar("Result")
Paths = PathLike | Iterable[PathLike]

DEFAULT_EVERY = 0.5  # This many seconds lie between searched frames where nobody may be missed.

_CHUNK_SIZE = 16
_BATCH_PIXELS = 4_000_000
_FRAMES_AHEAD = 3
_LONG_VIDEO_SECONDS = 10
_BURSTS = 10  # An aggregator reads a long video in this many bursts of consecutive frames.


@dataclass(frozen=True)
class Scan:
    """The people in one photo or video, the most prominent first."""

    path: str
    people: list[FaceTemplate]


@dataclass(frozen=True)
class Detections:
    """The faces in one photo or video.

    Attributes:
        path: The file, or a description of a source that has no name.
        faces: The faces, the most prominent first. Those of a video are listed frame by frame.
        times: For a video, the time of each face's frame in seconds. For a photo it is None.
    """

    path: str
    faces: list[Face]
    times: list[float] | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the object that `faceproof detect --json` prints."""
        faces = [face.to_dict() for face in self.faces]
        if self.times:
            faces = [face | {"time": time} for face, time in zip(faces, self.times, strict=True)]
        return {"path": self.path, "faces": faces}


class MediaJob(ABC, Generic[Result]):
    """Reads each source, gathers photos into batches of bounded size, and confines an item's error to that item."""

    @property
    def chunk_size(self) -> int:
        return _CHUNK_SIZE

    def run(
        self, sources: Iterable[Source], label: str, workers: Workers, total: int | None = None
    ) -> Iterator[Result | Failure]:
        """Yield the results in the order of the sources, with `label` on the progress bar."""
        # A video weighs as much as a whole chunk of photos.
        chunks = chunked(sources, self.chunk_size, lambda source: _CHUNK_SIZE if has_video_name(source) else 1)
        total = len(sources) if isinstance(sources, Sequence) else total
        return progress(map_chunks(self, chunks, workers=workers, total=total), label, total=total)

    def __call__(self, sources: list[Source]) -> list[Result | Failure]:
        results: dict[int, Result | Failure] = {}

        def read_photos() -> Iterator[tuple[int, np.ndarray]]:
            """Yield each photo with its index. Videos and unreadable files get their result on the way."""
            for index, source in enumerate(sources):
                try:
                    media = open_media(source)
                    if isinstance(media, Video):
                        results[index] = self.video(source, media)
                    else:
                        self.check(source, media)
                        yield index, media
                except ITEM_ERRORS as error:
                    results[index] = item_failure(source, error)

        for batch in chunked(read_photos(), _BATCH_PIXELS, lambda photo: photo[1].size / 3):
            indices = [index for index, _ in batch]
            outcomes = self._photos_or_failures([sources[index] for index in indices], [image for _, image in batch])
            results.update(zip(indices, outcomes, strict=True))
            batch.clear()  # This frees the pixels before the next large photo is read.
        return [results[index] for index in range(len(sources))]

    def _photos_or_failures(self, sources: list[Source], images: list[np.ndarray]) -> Sequence[Result | Failure]:
        """If a batch fails, its photos are tried one by one, to find the one at fault."""
        try:
            return self.photos(sources, images)
        except ITEM_ERRORS as error:
            if len(sources) == 1:
                return [item_failure(sources[0], error)]
        return [self._photos_or_failures([source], [image])[0] for source, image in zip(sources, images, strict=True)]

    def check(self, source: Source, image: np.ndarray) -> None:
        """Raise one of `ITEM_ERRORS` for a photo that this job cannot use."""

    @abstractmethod
    def photos(self, sources: list[Source], images: list[np.ndarray]) -> Sequence[Result | Failure]:
        """Return a result for each RGB uint8 image (H, W, 3) of a batch."""

    @abstractmethod
    def video(self, source: Source, video: Video) -> Result | Failure:
        """Return the result for one video."""


@dataclass(frozen=True)
class AlignerJob(MediaJob[Result]):
    """The base of jobs that align faces and run no recognition model."""

    aligner: Aligner

    def check(self, source: Source, image: np.ndarray) -> None:
        self.aligner.check(image, describe(source))


@dataclass(frozen=True)
class DetectJob(MediaJob[Detections]):
    finder: FaceFinder
    every: float = DEFAULT_EVERY

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Detections]:
        found = zip(sources, images, self.finder.find(images), strict=True)
        return [Detections(describe(source), with_quality(image, faces)) for source, image, faces in found]

    def video(self, source: Source, video: Video) -> Detections:
        faces: list[Face] = []
        times: list[float] = []
        finder = self.finder.for_video()
        for frames in frame_batches(video, self.every):
            found = finder.find([frame.image for frame in frames])
            for frame, frame_faces in zip(frames, found, strict=True):
                faces += with_quality(frame.image, frame_faces)
                times += [frame.time] * len(frame_faces)
        return Detections(video.name, faces, times)


@dataclass(frozen=True)
class ScanJob(MediaJob[Scan]):
    """Embeds the selected faces of each photo, and tracks and pools those of each video."""

    pipeline: Pipeline
    selection: FaceSelection
    every: float = DEFAULT_EVERY
    keep_boxes: bool = False  # Whether a person in a video keeps the box of each frame.
    threshold: float | None = None  # The tracker uses it if the model has no calibration.
    with_quality: bool = True  # Whether photos are assessed. Frames always are, as pooling needs their quality.
    keep_portraits: bool = False

    def check(self, source: Source, image: np.ndarray) -> None:
        self.pipeline.aligner.check(image, describe(source))

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Scan | Failure]:
        known = self._known_faces(sources, images)
        found = self.pipeline.embed_images(images, self.selection, with_quality=self.with_quality, known_faces=known)
        if self.keep_portraits:
            found = [
                [_with_portrait(one, image) for one in people] for image, people in zip(images, found, strict=True)
            ]
        names = map(describe, sources)
        return [Scan(name, people) if people else no_face(name) for name, people in zip(names, found, strict=True)]

    def video(self, source: Source, video: Video) -> Scan | Failure:
        if isinstance(source, BoxedPhoto):
            raise MediaError(f"{video.name} is a video, and a box chooses a face in a photo.")
        people = self._track(video, self.every) if self.selection == "all" else self._main_person(video)
        if self.keep_portraits:
            people = [_with_portrait(person, video.frame_at(person.time or 0).image) for person in people]
        return Scan(video.name, people) if people else no_face(source)

    def _main_person(self, video: Video) -> list[FaceTemplate]:
        """Return a list of at most one. A sparse sample of the frames is tried first."""
        # Frames that lie far apart differ too much to be fused.
        burst = GROUP_SIZE if self.pipeline.pooling.aggregator and video.duration > _LONG_VIDEO_SECONDS else 1
        people = self._track(video, math.inf, burst)
        # In a long recording, someone may come and go between two samples.
        was_sparse = burst > 1 or video.sample_step() > self.every
        if was_sparse and (not people or people[0].count <= 2 * burst):
            people = self._track(video, self.every) or people
        return people[:1]

    def _known_faces(self, sources: list[Source], images: list[np.ndarray]) -> list[Face | None]:
        """Where only one face is wanted, a user's box or a portrait that `group` wrote says which."""
        if self.selection == "all":
            return []
        finder = self.pipeline.aligner.finder
        return [
            recorded_face(source, image)
            or (face_in_box(finder, source, image) if isinstance(source, BoxedPhoto) else None)
            for source, image in zip(sources, images, strict=True)
        ]

    def _track(self, video: Video, every: float, burst: int = 1) -> list[FaceTemplate]:
        pipeline = self.pipeline
        tracker = Tracker(pipeline.model.spec.calibration, self.threshold, pipeline.pooling, keep_boxes=self.keep_boxes)
        spans: deque[tuple[float, float]] = deque()  # These are the frames that are read but not yet embedded.

        def batches() -> Iterator[list[np.ndarray]]:
            for frames in frame_batches(video, every, burst):
                self.check(video.name, frames[0].image)
                spans.extend((frame.time, frame.until) for frame in frames)
                yield [frame.image for frame in frames]

        for faces in pipeline.embed_frames(batches(), self.selection):
            time, until = spans.popleft()
            tracker.add(time, until, _sample_step(video, every, burst) / burst, faces)
        return tracker.people()


@dataclass(frozen=True)
class _AlignedScan(Scan):
    """A photo whose face is aligned, and waits to be embedded with the others of its chunk."""

    faces: list[AlignedFace]


@dataclass(frozen=True)
class FusingScanJob(ScanJob):
    """Treats the photos of each chunk as the frames of a clip, so that an aggregator can fuse them."""

    @property
    def chunk_size(self) -> int:
        return GROUP_SIZE

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Scan | Failure]:
        found = self.pipeline.aligner.align(images, self.selection, known_faces=self._known_faces(sources, images))
        named = zip(map(describe, sources), found, strict=True)
        return [_AlignedScan(name, [], faces) if faces else no_face(name) for name, faces in named]

    def __call__(self, sources: list[Source]) -> list[Scan | Failure]:
        results = super().__call__(sources)
        waiting = {index: scan for index, scan in enumerate(results) if isinstance(scan, _AlignedScan)}
        try:
            embedded = self.pipeline.embed_aligned([scan.faces for scan in waiting.values()], as_clip=True)
            for (index, scan), people in zip(waiting.items(), embedded, strict=True):
                results[index] = Scan(scan.path, people)
        except ITEM_ERRORS as error:
            for index, scan in waiting.items():
                results[index] = item_failure(scan.path, error)
        return results


def _with_portrait(template: FaceTemplate, image: np.ndarray) -> FaceTemplate:
    return replace(template, portrait=portrait_jpeg(image, template.face))


def frame_batches(video: Video, every: float, burst: int = 1) -> Iterator[list[Frame]]:
    """Yield batches of frames that lie at most `every` seconds apart, or ten bursts of `burst` consecutive frames."""
    step = _sample_step(video, every, burst)
    total = min(video.frame_count, burst * int(video.duration / step + 1.001)) if step else video.frame_count
    frames = progress(read_ahead(video.frames(step, burst), _FRAMES_AHEAD), video.name, total=total, unit="frame")
    # Each frame weighs its share of a batch, by count or by pixels, whichever is more.
    return chunked(frames, 1, lambda frame: max(1 / _CHUNK_SIZE, frame.image.size / 3 / _BATCH_PIXELS))


def _sample_step(video: Video, every: float, burst: int) -> float:
    return video.sample_step(every) if burst == 1 else video.duration / (_BURSTS - 0.5)


def expand_sources(sources: Sources) -> Iterable[Source]:
    """Replace folders by their files. A path or a list gives a list, whose length is known. A stream stays lazy."""
    given = as_sources(sources)
    return list(expand(given)) if isinstance(given, Sequence) else expand(given)


def item_failure(source: Source, error: FaceproofError) -> Failure:
    """Return a failure with a new error that names the source. The caught one's traceback would keep pixels alive."""
    name = describe(source)
    return Failure(name, type(error)(str(error) if name in str(error) else f"{name}: {error}"))


def no_face(source: Source) -> Failure:
    return Failure(describe(source), NoFaceError(f"No face was found in {describe(source)}."))


def check_every(every: float) -> float:
    if not every >= 0:
        raise UsageError(f"The time between frames must be 0 or more seconds, not {every}.")
    return every
