"""Sort the faces of a video's frames into people."""

import math
import warnings
from array import array
from dataclasses import dataclass, field, replace

import numpy as np

from faceproof.errors import FaceproofWarning
from faceproof.geometry.faces import overlap
from faceproof.recognition.face_templates import FaceTemplate, Portrait, best_views, with_mean
from faceproof.recognition.pooling import EXCUSED_FMR, Pooling, is_excused
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration

# To join two people is worse than to split one, so looks alone must be convincing. A face where one just was needs
# less, but still something: after a cut, someone else stands in the same place.
_FMR_BY_LOOKS = 1e-4
_FMR_IN_PLACE = 3e-3
_IN_PLACE_OVERLAP = 0.3
_BRIDGED_SECONDS = 0.5  # a shorter absence is a missed detection, not a new appearance
_HELD_SECONDS = 0.25  # A frame that is shown for longer is a span of time, and not a moment.


@dataclass
class _Track:
    total: np.ndarray  # weighted, as `quality` is
    best: FaceTemplate
    last: FaceTemplate
    weight: float = 0.0
    quality: float = 0.0
    norm: float = 0.0
    views: tuple[Portrait, ...] = ()
    count: int = 0
    presence: float = 0.0
    inpainted: bool = False
    last_frame: int = -1
    times: list[tuple[float, float]] = field(default_factory=list)
    boxes: array = field(default_factory=lambda: array("d"))


class Tracker:
    """Keeps a running mean for each person, so memory grows with the people and not with the frames.

    Without a calibration, the user's `threshold` says what is the same person. Without either, only place does.
    """

    def __init__(
        self, calibration: Calibration | None, threshold: float | None, pooling: Pooling, *, keep_boxes: bool = False
    ) -> None:
        self._by_looks, self._in_place, self._excused, self._pooling = math.inf, -math.inf, -math.inf, pooling
        if calibration is not None:
            lowest = calibration.fmr[-1] / MAX_EXTRAPOLATION
            self._by_looks = calibration.threshold_at(max(_FMR_BY_LOOKS, lowest))
            self._in_place = calibration.threshold_at(_FMR_IN_PLACE)
            self._excused = calibration.threshold_at(EXCUSED_FMR)
        elif threshold is not None:
            self._by_looks = self._in_place = self._excused = threshold
        self._keep_boxes = keep_boxes
        self._tracks: list[_Track] = []
        self._frame = -1

    def add(self, time: float, until: float, step: float, seen: list[FaceTemplate]) -> None:
        """Take the next sampled frame's faces, the most prominent first. Two of them are never one person.

        The frame is on screen from `time` to `until`, and frames are sampled every `step` seconds.
        """
        end = until if until - time > _HELD_SECONDS else time
        seconds = max(until - time, step, 1e-3)
        self._frame += 1
        if self._frame == 1 and self._by_looks == math.inf:
            message = (
                "The model is not calibrated, so faces in videos are followed by place alone, and two people who "
                "take turns in one place are taken for one. Run `faceproof calibrate`."
            )
            warnings.warn(message, FaceproofWarning, stacklevel=1)
        joined: dict[int, int] = {}
        for _, index, track in sorted(self._links(seen), reverse=True):
            if index not in joined and track not in joined.values():
                joined[index] = track
        for index, subject in enumerate(seen):
            if index not in joined:
                self._tracks.append(_Track(np.zeros(len(subject.embedding)), replace(subject, time=time), subject))
            self._extend(self._tracks[joined.get(index, -1)], (time, end), subject, seconds if index == 0 else 0)

    def people(self) -> list[FaceTemplate]:
        """Everyone seen; first whoever was the most prominent face for the longest, weighted by size."""
        return [
            replace(
                with_mean(track.best, track.total / track.weight, track.count),
                quality=track.quality / track.weight,
                norm=track.norm / track.count,
                views=track.views,
                inpainted=track.inpainted,
                times=tuple(track.times),
                track=np.array(track.boxes).reshape(-1, 5) if self._keep_boxes else None,
            )
            for track in sorted(self._tracks, key=lambda track: (-track.presence, -track.count))
        ]

    def _links(self, seen: list[FaceTemplate]) -> list[tuple[float, int, int]]:
        if not seen or not self._tracks:
            return []
        means = np.array([track.total / track.weight for track in self._tracks])
        similarities = np.array([subject.embedding for subject in seen]) @ means.T
        return [
            (similarities[index, track], index, track)
            for index, track in np.argwhere(similarities >= self._excused).tolist()
            if self._continues(seen[index], self._tracks[track], similarities[index, track])
        ]

    def _continues(self, subject: FaceTemplate, track: _Track, similarity: float) -> bool:
        if similarity >= self._by_looks:
            return True
        return self._is_in_place(subject, track) and (similarity >= self._in_place or is_excused(subject, track.last))

    def _is_in_place(self, subject: FaceTemplate, track: _Track) -> bool:
        if self._by_looks < math.inf and self._frame - track.last_frame > 2:
            return False
        if subject.face is None or track.last.face is None:
            return True
        return bool(overlap(subject.face.box, track.last.face.box[None])[0] > _IN_PLACE_OVERLAP)

    def _extend(self, track: _Track, span: tuple[float, float], subject: FaceTemplate, seconds_in_lead: float) -> None:
        time, end = span
        if track.times and (track.last_frame == self._frame - 1 or time - track.times[-1][1] <= _BRIDGED_SECONDS):
            track.times[-1] = (track.times[-1][0], end)
        else:
            track.times.append(span)
        weight = self._pooling.weight(subject)
        track.total += weight * subject.embedding
        track.weight += weight
        track.quality += weight * subject.quality
        track.norm += subject.norm
        track.views = best_views(track.views + subject.views)
        track.count += 1
        track.presence += seconds_in_lead * (subject.face.area if subject.face else 1)
        track.inpainted |= subject.inpainted
        track.last_frame, track.last = self._frame, subject
        if subject.face and track.best.face:
            if subject.face.score * subject.quality > track.best.face.score * track.best.quality:
                track.best = replace(subject, time=time, faces_seen=track.best.faces_seen)
            if self._keep_boxes:
                track.boxes.extend([time, *subject.face.box])
        if subject.faces_seen > track.best.faces_seen:
            track.best = replace(track.best, faces_seen=subject.faces_seen)
