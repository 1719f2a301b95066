"""The job that pools each sample's frames: real ones, or ones that are simulated from a still."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np

from faceproof.datasets.frame_clips import Frames, evenly_spaced
from faceproof.datasets.protocols import Samples
from faceproof.degrade.conditions import Degradation
from faceproof.degrade.jitter import jittered_crop
from faceproof.errors import ITEM_ERRORS, Failure
from faceproof.evaluation.views import Item, LocatedFace, Picture, View, ViewFeatures, ViewJob, item_of
from faceproof.media.inputs import Source
from faceproof.media.opening import open_media
from faceproof.media.video import Video
from faceproof.parallel.workers import chunked
from faceproof.recognition.aligner import AlignedFace
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import frame_batches, item_failure, no_face
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.pooling.aggregator import GROUP_SIZE
from faceproof.recognition.pooling.methods import Pooling
from faceproof.recognition.pooling.near_duplicates import near_duplicate_groups
from faceproof.recognition.pooling.tracking import Tracker

PLAIN_MEAN = "plain_mean"  # This is the thesis's baseline, which keeps the frames of strangers.
_MAX_GROUPS = 4  # A real clip is cut to this many groups of frames, as in table 6.3.

# A frame's number, and its degradation, or "stranger" if someone else takes its place, or None if it is clean.
_FrameKey = tuple[int, Degradation | Literal["stranger"] | None]


@dataclass(frozen=True)
class ClipView(View):
    """A clip that is pooled by the method `pool`.

    In each group of ten frames, the last `degraded` frames get the degradation, and the `strangers` frames after the
    first show someone else.
    """

    pool: str = PLAIN_MEAN
    degraded: int = 0
    strangers: int = 0

    def degradation_of(self, frame: int) -> Degradation | None:
        is_degraded = frame % GROUP_SIZE >= GROUP_SIZE - self.degraded
        return self.degradation if is_degraded and isinstance(self.degradation, Degradation) else None

    def shows_stranger(self, frame: int) -> bool:
        return 0 < frame % GROUP_SIZE <= self.strangers


@dataclass(frozen=True)
class ClipJob(ViewJob):
    """Pools each item's frames under each view.

    With `samples`, from which strangers are taken, a still becomes a simulated clip. Without, frames stay as they are.
    """

    pipeline: Pipeline
    poolings: dict[str, Pooling] = field(default_factory=dict)
    samples: Samples | None = None

    @property
    def chunk_size(self) -> int:
        return 4

    def __call__(self, sources: list[Source]) -> list[ViewFeatures | Failure]:
        return [self._result(source) for source in sources if isinstance(source, Item)]

    def render(self, item: Item, face: LocatedFace, views: Sequence[View]) -> Iterator[Picture]:
        """Show the first group of frames: as an aggregator fuses it, or else by its last frame."""
        frames = self._clean_frames(item)[:GROUP_SIZE]
        for view in map(_as_clip_view, views):
            crops = [self._crop(item, frame, index, view.degradation_of(index)) for index, frame in enumerate(frames)]
            shown = crops[-1]
            if aggregator := self.poolings[view.pool].aggregator:
                shown = aggregator([crops[index] for index in max(near_duplicate_groups(crops), key=len)])
            yield Picture(shown, face.crop_landmarks, is_aligned=True)

    def _result(self, item: Item) -> ViewFeatures | Failure:
        try:
            frames = self._clean_frames(item)
            return self._pool_views(item, frames) if frames else no_face(item)
        except ITEM_ERRORS as error:
            return item_failure(item, error)

    def _clean_frames(self, item: Item) -> list[LocatedFace]:
        if isinstance(item.source, Frames):
            frames = []
            for row in range(len(item.source.samples)):
                with suppress(*ITEM_ERRORS):  # An unreadable frame counts as one without a face.
                    frames += self._faces_in_file(item_of(item.source.samples, row))
        else:
            frames = self._faces_in_file(item)
        if self.samples is None or not frames:
            return frames
        if len(frames) > 1:
            return [frames[number] for number in evenly_spaced(np.arange(len(frames)), GROUP_SIZE * _MAX_GROUPS)]
        still = frames[0]
        rng = self._rng(item)
        crops = [jittered_crop(still.crop, np.eye(2, 3), len(still.crop), rng) for _ in range(GROUP_SIZE)]
        return [replace(still, crop=crop) for crop in crops]

    def _crop(self, item: Item, frame: LocatedFace, number: int, degradation: Degradation | None) -> np.ndarray:
        if degradation is None:
            return frame.crop
        return degradation(frame.crop, frame.crop_landmarks, seed=self.seed, item=f"{item.key}/{number}")

    def _pool_views(self, item: Item, frames: list[LocatedFace]) -> ViewFeatures:
        """Views share their frames, so each frame is degraded and embedded only once."""
        views = list(map(_as_clip_view, self.views))
        stranger = self._stranger_frames(item) if any(view.strangers for view in views) else []
        templates: dict[_FrameKey, FaceTemplate] = {}

        @cache
        def aligned(key: _FrameKey) -> AlignedFace:
            number, change = key
            if isinstance(change, str):
                return AlignedFace(stranger[number % len(stranger)].crop, frames[number].face)
            return AlignedFace(self._crop(item, frames[number], number, change), frames[number].face)

        def embed(keys: list[_FrameKey], pooling: Pooling) -> list[FaceTemplate]:
            pipeline = replace(self.pipeline, pooling=pooling)
            return [faces[0] for faces in pipeline.embed_aligned([[aligned(key)] for key in keys], as_clip=True)]

        means, weights = [], []
        for view in views:
            pooling = self.poolings[view.pool]
            keys: list[_FrameKey] = [
                (number, "stranger" if stranger and view.shows_stranger(number) else view.degradation_of(number))
                for number in range(len(frames))
            ]
            if pooling.aggregator:
                faces = [face for group in chunked(keys, GROUP_SIZE) for face in embed(group, pooling)]
            else:
                missing = [key for key in keys if key not in templates]
                templates.update(zip(missing, embed(missing, pooling), strict=True))
                faces = [templates[key] for key in keys]
            person = pooling(faces) if view.pool == PLAIN_MEAN else self._main_person(faces, pooling)
            means.append(person.mean)
            weights.append(pooling.weight_in_set(person))
        return ViewFeatures(np.array(means, np.float32), np.array(weights, np.float32))

    def _main_person(self, faces: list[FaceTemplate], pooling: Pooling) -> FaceTemplate:
        """Track the faces as in a video file, which drops those of strangers. That needs a calibration."""
        calibration = self.pipeline.model.spec.calibration
        if calibration is None:
            return pooling(faces)
        tracker = Tracker(calibration, None, pooling)
        for number, face in enumerate(faces):
            tracker.add(number, number, 1, [face])
        return tracker.people()[0]

    def _faces_in_file(self, item: Item) -> list[LocatedFace]:
        """Locate the face in a photo, or in each sampled frame of a video. Only the crops are kept, to save memory."""
        media = open_media(item)
        if isinstance(media, Video):
            batches = ([frame.image for frame in frames] for frames in frame_batches(media, np.inf))
            return [face for images in batches for face in self._faces_in_images(item, images)]
        return self._faces_in_images(item, [media])

    def _faces_in_images(self, item: Item, images: list[np.ndarray]) -> list[LocatedFace]:
        self.check(item, images[0])
        return [replace(face, photo=face.crop) for face in self.locate([item] * len(images), images) if face]

    def _stranger_frames(self, item: Item) -> list[LocatedFace]:
        """Return the frames of someone else, who is chosen by the seed."""
        assert self.samples
        people = self.samples.people()
        others = np.flatnonzero(people != people[self.samples.paths.index(item.name)])
        for row in self._rng(item).permutation(others):
            with suppress(*ITEM_ERRORS):
                if frames := self._clean_frames(item_of(self.samples, int(row))):
                    return frames
        return []

    def _rng(self, item: Item) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(hashlib.sha256(ascii((self.seed, item.key)).encode()).digest()))


def _as_clip_view(view: View) -> ClipView:
    return view if isinstance(view, ClipView) else ClipView()
