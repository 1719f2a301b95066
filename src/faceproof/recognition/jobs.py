"""Jobs over chunks of files, as workers run them. Each gives one result or one failure for each source."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from faceproof.errors import ITEM_ERRORS, FaceproofError, Failure, NoFaceError, UsageError
from faceproof.geometry.faces import Face
from faceproof.media.discovery import has_video_name
from faceproof.media.images import Source, describe
from faceproof.media.sources import open_media
from faceproof.media.video import Frame, Video
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.recognition.aggregation import GROUP
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.pipeline import Found, Pipeline, Which
from faceproof.recognition.portraits import recorded_face
from faceproof.recognition.quality import judged_faces
from faceproof.recognition.tracking import Tracker

Result = TypeVar("Result")

DEFAULT_EVERY = 0.5  # seconds between the frames that are searched, where nobody may be missed

_CHUNK = 16
_LONG_SECONDS, _MOMENTS = 10, 10
_BATCH_PIXELS = 4_000_000


@dataclass(frozen=True)
class Scan:
    """The people in one photo or video, the most prominent first."""

    path: str
    subjects: list[FaceTemplate]


@dataclass(frozen=True)
class Detections:
    """The faces in one photo or video, the most prominent first; in a video frame by frame, with `times`."""

    path: str
    faces: list[Face]
    times: list[float] | None = None

    def to_dict(self) -> dict[str, object]:
        faces = [face.to_dict() for face in self.faces]
        if self.times:
            faces = [face | {"time": time} for face, time in zip(faces, self.times, strict=True)]
        return {"path": self.path, "faces": faces}


class MediaJob(ABC, Generic[Result]):
    """Reads each source, gathers photos into batches of bounded size, and keeps one item's fault to that item."""

    @property
    def chunk_size(self) -> int:
        return _CHUNK

    def run(
        self, sources: Iterable[Source], label: str, workers: Workers, total: int | None = None
    ) -> Iterator[Result | Failure]:
        chunks = chunked(sources, self.chunk_size, lambda source: _CHUNK if has_video_name(source) else 1)
        total = len(sources) if isinstance(sources, Sequence) else total
        return progress(map_chunks(self, chunks, workers=workers), label, total=total)

    def __call__(self, sources: list[Source]) -> list[Result | Failure]:
        results: dict[int, Result | Failure] = {}

        def photos() -> Iterator[tuple[int, np.ndarray]]:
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

        for batch in chunked(photos(), _BATCH_PIXELS, lambda photo: photo[1].size / 3):
            indices = [index for index, _ in batch]
            done = self._photos_or_failures([sources[index] for index in indices], [image for _, image in batch])
            results.update(zip(indices, done, strict=True))
            batch.clear()  # frees the pixels before the next large photo is read
        return [results[index] for index in range(len(sources))]

    def _photos_or_failures(self, sources: list[Source], images: list[np.ndarray]) -> Sequence[Result | Failure]:
        try:
            return self.photos(sources, images)
        except ITEM_ERRORS as error:
            if len(sources) == 1:
                return [item_failure(sources[0], error)]
        return [self._photos_or_failures([one], [image])[0] for one, image in zip(sources, images, strict=True)]

    def check(self, source: Source, image: np.ndarray) -> None:
        """Raise an item's error for a photo that this job cannot use."""

    @abstractmethod
    def photos(self, sources: list[Source], images: list[np.ndarray]) -> Sequence[Result | Failure]: ...

    @abstractmethod
    def video(self, source: Source, video: Video) -> Result | Failure: ...


@dataclass(frozen=True)
class DetectJob(MediaJob[Detections]):
    finder: FaceFinder
    every: float = DEFAULT_EVERY

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Detections]:
        found = zip(sources, images, self.finder.find(images), strict=True)
        return [Detections(describe(source), judged_faces(image, faces)) for source, image, faces in found]

    def video(self, source: Source, video: Video) -> Detections:
        faces: list[Face] = []
        times: list[float] = []
        finder = self.finder.for_video()
        for frames in frame_batches(video, self.every):
            found = finder.find([frame.image for frame in frames])
            for frame, in_frame in zip(frames, found, strict=True):
                faces += judged_faces(frame.image, in_frame)
                times += [frame.time] * len(in_frame)
        return Detections(video.name, faces, times)


class PipelineJob(MediaJob[Result]):
    pipeline: Pipeline

    def check(self, source: Source, image: np.ndarray) -> None:
        self.pipeline.check(image.shape[0], image.shape[1], describe(source))


@dataclass(frozen=True)
class ScanJob(PipelineJob[Scan]):
    pipeline: Pipeline
    which: Which
    every: float = DEFAULT_EVERY
    keep_boxes: bool = False
    threshold: float | None = None
    judged: bool = True  # False spares the photos' quality

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Scan | Failure]:
        found = self.pipeline.subjects(images, self.which, judged=self.judged, known=self._known(sources, images))
        return [Scan(describe(s), people) if people else no_face(s) for s, people in zip(sources, found, strict=True)]

    def video(self, source: Source, video: Video) -> Scan | Failure:
        if self.which == "all":
            people = self._follow(video, self.every)
        else:
            # Frames that lie far apart differ too much to be fused.
            run = GROUP if self.pipeline.pooling.aggregator and video.duration > _LONG_SECONDS else 1
            people = self._follow(video, math.inf, run)
            # In a long recording, someone may come and go between two of the 50 samples.
            if (run > 1 or video.sample_step() > self.every) and (not people or people[0].count <= 2 * run):
                people = self._follow(video, self.every) or people
            people = people[:1]
        return Scan(video.name, people) if people else no_face(source)

    def _known(self, sources: list[Source], images: list[np.ndarray]) -> list[Face | None]:
        """Where one face is wanted, a crop that `group` wrote says which."""
        return [] if self.which == "all" else list(map(recorded_face, sources, images))

    def _follow(self, video: Video, every: float, run: int = 1) -> list[FaceTemplate]:
        pipeline, times = self.pipeline, deque[tuple[float, float]]()
        tracker = Tracker(pipeline.model.spec.calibration, self.threshold, pipeline.pooling, keep_boxes=self.keep_boxes)

        def batches() -> Iterator[list[np.ndarray]]:
            for frames in frame_batches(video, every, run):
                self.check(video.name, frames[0].image)
                times.extend((frame.time, frame.until) for frame in frames)
                yield [frame.image for frame in frames]

        for seen in pipeline.in_frames(batches(), self.which):
            tracker.add(*times.popleft(), _sample_step(video, every, run) / run, seen)
        return tracker.people()


@dataclass(frozen=True)
class FramesJob(ScanJob):
    """For a set of one person, whose photos may be frames: an aggregator takes them in groups."""

    @property
    def chunk_size(self) -> int:
        return GROUP

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[Scan | Failure]:
        found = zip(sources, self.pipeline.crops(images, self.which, known=self._known(sources, images)), strict=True)
        return [_Waiting(describe(source), [], own) if own[0] else no_face(source) for source, own in found]

    def __call__(self, sources: list[Source]) -> list[Scan | Failure]:
        results = super().__call__(sources)
        found = [one.found for one in results if isinstance(one, _Waiting)]
        try:
            seen = iter(self.pipeline.embedded(found, as_clip=True))
        except ITEM_ERRORS as error:
            return [item_failure(one.path, error) if isinstance(one, _Waiting) else one for one in results]
        return [Scan(one.path, next(seen)) if isinstance(one, _Waiting) else one for one in results]


@dataclass(frozen=True)
class _Waiting(Scan):
    found: Found


def frame_batches(video: Video, every: float, run: int = 1) -> Iterator[list[Frame]]:
    """With a `run`, so many frames in a row at each of ten moments."""
    step = _sample_step(video, every, run)
    total = min(video.frame_count, run * int(video.duration / step + 1.001)) if step else video.frame_count
    frames = progress(video.frames(step, run), video.name, total=total, unit="frame")
    return chunked(frames, 1, lambda frame: max(1 / _CHUNK, frame.image.size / 3 / _BATCH_PIXELS))


def _sample_step(video: Video, every: float, run: int) -> float:
    return video.sample_step(every) if run == 1 else video.duration / (_MOMENTS - 0.5)


def item_failure(source: Source, error: FaceproofError) -> Failure:
    """A fresh error that names the source: the caught one's traceback would keep the photo's pixels alive."""
    name = describe(source)
    return Failure(name, type(error)(str(error) if name in str(error) else f"{name}: {error}"))


def no_face(source: Source) -> Failure:
    return Failure(describe(source), NoFaceError(f"No face was found in {describe(source)}."))


def check_every(every: float) -> float:
    if not every >= 0:
        raise UsageError(f"The time between frames must be 0 or more seconds, not {every}.")
    return every
