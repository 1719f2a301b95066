"""Follow faces through a stream of frames, and name each track as soon as its best frames match someone.

Each search gives a stranger another chance of a name. So a track's searches share its error rate: the k-th gets
3 / ((k + 2)(k + 3)) of it, and these shares sum to 1 however many there are. To make them last, a track is searched
again only when it has half as many views more, or when its face has come to look different.
"""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from faceproof.errors import ITEM_ERRORS, warn
from faceproof.gallery.matcher import Matcher
from faceproof.media.streams import Stream, stream_frames
from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import DEFAULT_FMR, check_rate, lowest_rate
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.pooling.tracking import Tracker
from faceproof.recognition.quality import POOR_QUALITY

DEFAULT_WATCH_EVERY = 0.1

_RECENT_VIEWS, _POOLED_VIEWS = 25, 8  # The best few of a track's recent views are pooled.
_MORE_VIEWS = 1.5
_CHANGE = 0.25  # A face looks different once it has gone this share of the way from itself to the threshold.
_POOR_VIEWS_TO_ENTER = 3  # A single poor detection is often no face.
_ABSENT_SECONDS, _ABSENT_FRAMES = 1.0, 25  # A track ends after either, but never after only one frame.


@dataclass(frozen=True)
class WatchEvent:
    """Something that happened in front of a camera.

    Attributes:
        event: "enter" when a face appears, "identified" when it gets a name, or "leave" when it is gone.
        track: The number of this visit, from 1. Whoever comes back gets a new one.
        name: The person's name, or None while it is not known.
        time: The seconds since the first frame, or the time that your own frame had. For "leave" it is the last time
            at which the face was seen.
        box: The face's (x1, y1, x2, y2) in pixels at that time. It is None if no detector ran.
        similarity: The cosine similarity with which the name was given.
        veto: The reason if the gallery's `check` has refused any view of this track. The track then has no name.
    """

    event: str
    track: int
    name: str | None
    time: float
    box: tuple[float, ...] | None
    similarity: float | None = None
    veto: str | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the object that `faceproof watch --json` prints."""
        return vars(self).copy()


@dataclass
class _Visit:
    last: FaceTemplate
    last_seen: float = 0.0
    absent_frames: int = 0
    number: int = 0  # It is 0 until the track has entered.
    recent: deque[FaceTemplate] = field(default_factory=lambda: deque(maxlen=_RECENT_VIEWS))
    views: int = 0
    searches: int = 0
    searched: FaceTemplate | None = None  # This is the pooled face of the last search.
    views_when_searched: int = 0  # The track had this many views at that search.
    name: str | None = None
    similarity: float | None = None
    veto: str | None = None

    def event(self, kind: str) -> WatchEvent:
        box = tuple(np.round(self.last.face.box.astype(float), 2).tolist()) if self.last.face else None
        return WatchEvent(kind, self.number, self.name, round(self.last_seen, 3), box, self.similarity, self.veto)


def search_share(search: int) -> float:
    """Return the share of a track's error rate that its search with this number, from 1, may spend."""
    return 3 / ((search + 2) * (search + 3))


class Watcher:
    """Turns the faces of each frame into events. Its memory grows only with the faces that are in view."""

    def __init__(self, matcher: Matcher, backend: Backend, fpir: float, threshold: float | None) -> None:
        flat_threshold = backend.operating_point(DEFAULT_FMR, threshold).threshold
        check_rate(fpir)
        matcher.search([], 1, fpir * search_share(1), threshold, backend)  # This refuses a wrong call at once.
        self._matcher, self._backend, self._fpir, self._threshold = matcher, backend, fpir, threshold
        self._unchanged_similarity = 1 - _CHANGE * (1 - flat_threshold)
        self._tracker = Tracker(backend.model.spec.calibration, threshold, backend.pooling, is_dense=True)
        self._visits: dict[int, _Visit] = {}
        self._numbers = count(1)

    def add(self, time: float, faces: list[FaceTemplate]) -> Iterator[WatchEvent]:
        """Take the faces of the next frame, and yield what follows from them."""
        for track, visit in list(self._visits.items()):
            is_long_gone = visit.absent_frames and time - visit.last_seen > _ABSENT_SECONDS
            if is_long_gone or visit.absent_frames >= _ABSENT_FRAMES:
                yield from self._leave(track)
            visit.absent_frames += 1
        for track, face in zip(self._tracker.add(time, time, 0, faces), faces, strict=True):
            visit = self._visits.setdefault(track, _Visit(face))
            visit.last, visit.last_seen, visit.absent_frames = face, time, 0
            if face.veto and not visit.veto:
                visit.name, visit.similarity, visit.veto = None, None, face.veto
            if self._backend.may_be_no_face(face):
                continue
            visit.recent.append(face)
            visit.views += 1
            if not visit.number and (face.quality >= POOR_QUALITY or visit.views >= _POOR_VIEWS_TO_ENTER):
                visit.number = next(self._numbers)
                yield visit.event("enter")
            if visit.number and not visit.name and not visit.veto and self._search(visit):
                yield visit.event("identified")

    def finish(self) -> Iterator[WatchEvent]:
        """End the tracks that are left when the frames end."""
        for track in list(self._visits):
            yield from self._leave(track)

    def _leave(self, track: int) -> Iterator[WatchEvent]:
        self._tracker.end(track)
        if (visit := self._visits.pop(track)).number:
            yield visit.event("leave")

    def _search(self, visit: _Visit) -> bool:
        """Search the gallery if that is due, and return whether the track got a name."""
        pooled = self._backend.pooling(sorted(visit.recent, key=lambda view: -view.quality)[:_POOLED_VIEWS])
        is_unchanged = visit.searched and pooled.embedding @ visit.searched.embedding > self._unchanged_similarity
        if is_unchanged and visit.views < _MORE_VIEWS * visit.views_when_searched:
            return False
        rate, calibration = self._fpir * search_share(visit.searches + 1), self._backend.model.spec.calibration
        enrolled = len(self._matcher.store.contents.get().faces.people)
        if self._threshold is None and calibration and rate < lowest_rate(calibration, enrolled):
            return False  # The calibration knows no threshold that strict, so the track stays unknown.
        visit.searches, visit.searched, visit.views_when_searched = visit.searches + 1, pooled, visit.views
        (found,) = self._matcher.search([pooled], 1, rate, self._threshold, self._backend)
        if found.name:
            visit.name, visit.similarity = found.name, round(found.candidates[0].similarity, 4)
        return bool(found.name)


def watch(
    matcher: Matcher, source: Stream, fpir: float, threshold: float | None, every: float
) -> Generator[WatchEvent, None, None]:
    backend = matcher.detecting_backend()
    watcher = Watcher(matcher, backend, fpir, threshold)
    backend.warm_up()
    pipeline = replace(backend.pipeline, aligner=backend.aligner.for_video()).with_check(matcher.check)

    def events() -> Generator[WatchEvent, None, None]:
        with closing(stream_frames(source, every)) as frames:
            for time, image in frames:
                yield from watcher.add(time, [] if image is None else _faces(pipeline, image))
        yield from watcher.finish()

    return events()


def _faces(pipeline: Pipeline, image: np.ndarray) -> list[FaceTemplate]:
    pipeline.aligner.check(image, "A frame")
    try:
        return pipeline.embed_images([image], "all")[0]
    except ITEM_ERRORS as error:
        warn(f"A frame was passed over: {error}")
        return []
