"""The job that pools each sample's frames: real ones, or ones that are simulated from a still."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from faceproof.datasets.clips import Frames, spread
from faceproof.datasets.tables import Samples
from faceproof.degrade.clips import shaken
from faceproof.degrade.conditions import Degradation
from faceproof.errors import ITEM_ERRORS
from faceproof.evaluation.views import Item, Located, View, ViewJob, item_of
from faceproof.media.images import Source
from faceproof.media.sources import open_media
from faceproof.media.video import Video
from faceproof.parallel.workers import chunked
from faceproof.recognition.aligner import AlignedFace
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import frame_batches, item_failure, no_face
from faceproof.recognition.pipeline import CropPipeline
from faceproof.recognition.pooling.aggregator import GROUP_SIZE
from faceproof.recognition.pooling.methods import Pooling
from faceproof.recognition.pooling.near_duplicates import near_duplicate_groups
from faceproof.recognition.pooling.tracking import Tracker
from faceproof.storage.journal import Outcome

PLAIN_MEAN = "plain_mean"  # the thesis's baseline, which keeps the frames of strangers
_GROUPS = 4  # of a real clip, as in table 6.3


@dataclass(frozen=True)
class ClipView(View):
    """Of each ten frames, the last so many are `degraded`, and the second and third may be a stranger's."""

    pool: str = PLAIN_MEAN
    degraded: int = 0
    strangers: int = 0


@dataclass(frozen=True)
class ClipJob(ViewJob):
    """A row per view: the pooled face's weight in a set, then its mean vector.

    With `samples` to take strangers from, stills are simulated as clips. Without, frames are taken as they are.
    """

    pipeline: CropPipeline
    poolings: dict[str, Pooling] = field(default_factory=dict)
    samples: Samples | None = None

    @property
    def chunk_size(self) -> int:
        return 4

    def __call__(self, sources: list[Source]) -> list[Outcome]:
        return [self._outcome(source) for source in sources if isinstance(source, Item)]

    def render(self, item: Item, face: Located, views: Sequence[View]) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        """What an aggregator makes of the first shot; for other methods, the last frame."""
        clean = self.clean_frames(item)[:GROUP_SIZE]
        for view in map(_as_clip_view, views):
            crops = [
                self.frame(item, clean[at], at, view.degradation) if _is_hit(view, at) else clean[at].crop
                for at in range(len(clean))
            ]
            aggregator = self.poolings[view.pool].aggregator
            shown = (
                aggregator([crops[at] for at in max(near_duplicate_groups(crops), key=len)])
                if aggregator
                else crops[-1]
            )
            yield shown, face.crop_landmarks, True

    def clean_frames(self, item: Item) -> list[Located]:
        if isinstance(item.source, Frames):
            frames, found = item.source.samples, []
            for row in range(len(frames)):
                with suppress(*ITEM_ERRORS):  # counts as a frame without a face
                    found += self._faces(item_of(frames, row))
        else:
            found = self._faces(item)
        if self.samples is None or not found:
            return found
        if len(found) > 1:
            return [found[at] for at in spread(np.arange(len(found)), GROUP_SIZE * _GROUPS)]
        return self._simulated(item, found[0])

    def frame(self, item: Item, clean: Located, at: int, fault: object) -> np.ndarray:
        assert isinstance(fault, Degradation)
        return fault(clean.crop, clean.crop_landmarks, seed=self.seed, item=f"{item.key}/{at}")

    def _outcome(self, item: Item) -> Outcome:
        try:
            if not (clean := self.clean_frames(item)):
                return no_face(item)
            return self._pooled(item, clean)
        except ITEM_ERRORS as error:
            return item_failure(item, error)

    def _pooled(self, item: Item, clean: list[Located]) -> np.ndarray:
        """Views share their frames, and each frame is embedded once."""
        views, known = list(map(_as_clip_view, self.views)), dict[tuple[int, object], FaceTemplate]()
        other = self._stranger(item) if any(view.strangers for view in views) else []

        @cache
        def crop(at: int, fault: object) -> np.ndarray:
            if fault == "stranger":
                return other[at % len(other)].crop
            return clean[at].crop if fault is None else self.frame(item, clean[at], at, fault)

        def embedded(keys: list[tuple[int, object]], pooling: Pooling) -> list[FaceTemplate]:
            found = [[AlignedFace(crop(*key), clean[key[0]].face)] for key in keys]
            return [own[0] for own in replace(self.pipeline, pooling=pooling).embed_aligned(found, as_clip=True)]

        rows = []
        for view in views:
            pooling, keys = self.poolings[view.pool], list[tuple[int, object]]()
            for at in range(len(clean)):
                is_other = other and 0 < at % GROUP_SIZE <= view.strangers
                keys.append((at, "stranger" if is_other else view.degradation if _is_hit(view, at) else None))
            if pooling.aggregator:
                faces = [face for group in chunked(keys, GROUP_SIZE) for face in embedded(group, pooling)]
            else:
                new = [key for key in keys if key not in known]
                known |= zip(new, embedded(new, pooling), strict=True)
                faces = [known[key] for key in keys]
            subject = self._followed(faces, pooling, drops=view.pool != PLAIN_MEAN)
            rows.append(np.r_[pooling.weight_in_set(subject), subject.mean])
        return np.array(rows, np.float32)

    def _followed(self, faces: list[FaceTemplate], pooling: Pooling, *, drops: bool) -> FaceTemplate:
        """As in a video file."""
        if not drops or (calibration := self.pipeline.model.spec.calibration) is None:
            return pooling(faces)
        tracker = Tracker(calibration, None, pooling)
        for at, face in enumerate(faces):
            tracker.add(at, at, 1, [face])
        return tracker.people()[0]

    def _faces(self, item: Item) -> list[Located]:
        """Of a photo or a video file, without the whole pictures."""
        media, found = open_media(item), []
        for images in (
            ([at.image for at in some] for some in frame_batches(media, np.inf))
            if isinstance(media, Video)
            else [[media]]
        ):
            self.check(item, images[0])
            found += [replace(one, photo=one.crop) for one in self.locate([item] * len(images), images) if one]
        return found

    def _simulated(self, item: Item, face: Located) -> list[Located]:
        size, rng = len(face.crop), np.random.default_rng(_number(self.seed, item))
        return [replace(face, crop=shaken(face.crop, np.eye(2, 3), size, rng)) for _ in range(GROUP_SIZE)]

    def _stranger(self, item: Item) -> list[Located]:
        """The frames of someone else, who is chosen by the seed."""
        assert self.samples
        people, own = self.samples.people(), self.samples.paths.index(item.name)
        for row in np.random.default_rng(_number(self.seed, item)).permutation(np.flatnonzero(people != people[own])):
            with suppress(*ITEM_ERRORS):
                if frames := self.clean_frames(item_of(self.samples, int(row))):
                    return frames
        return []


def _as_clip_view(view: View) -> ClipView:
    return view if isinstance(view, ClipView) else ClipView()


def _is_hit(view: ClipView, frame: int) -> bool:
    return view.degradation is not None and frame % GROUP_SIZE >= GROUP_SIZE - view.degraded


def _number(seed: int, item: Item) -> int:
    return int.from_bytes(hashlib.sha256(ascii((seed, item.key)).encode()).digest())
