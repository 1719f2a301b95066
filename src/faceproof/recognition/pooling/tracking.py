"""Sort the faces in a video's frames into people."""

import math
from array import array
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from faceproof.errors import warn
from faceproof.geometry.faces import overlap
from faceproof.recognition.face_templates import FaceTemplate, FusedGroup, best_groups, with_mean
from faceproof.recognition.pooling.methods import DEGRADED_COPY_FMR, Pooling, is_degraded_copy
from faceproof.recognition.quality import POOR_QUALITY
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration

# Joining two people is worse than splitting one, so appearance alone must be convincing. A face in the place of an
# earlier one needs less similarity, but still some: after a cut, someone else stands in the same place.
_FMR_ANYWHERE = 1e-4
_FMR_IN_PLACE = 3e-3
_IN_PLACE_OVERLAP = 0.3
_BRIDGED_SECONDS = 0.5  # A shorter absence is a missed detection, and not a new appearance.
_HELD_SECONDS = 0.25  # A frame that is shown for longer is a span of time, and not a moment.


@dataclass
class _Track:
    embedding_sum: np.ndarray  # This sum and that of the qualities are weighted.
    best: FaceTemplate
    last: FaceTemplate
    weight_sum: float = 0.0
    quality_sum: float = 0.0
    norm_sum: float = 0.0
    groups: tuple[FusedGroup, ...] = ()
    count: int = 0
    prominence: float = 0.0  # The seconds for which this was the most prominent face, weighted by its area.
    inpainted: bool = False
    veto: str | None = None
    last_frame: int = -1
    times: list[tuple[float, float]] = field(default_factory=list)
    boxes: array = field(default_factory=lambda: array("d"))

    @property
    def mean(self) -> np.ndarray:
        return self.embedding_sum / self.weight_sum


class Tracker:
    """Keeps a running mean for each person, so that memory grows with the people and not with the frames.

    Without a calibration, the user's `threshold` says who is the same person. Without either, only position does.
    With `is_dense`, frames follow so closely that a poor face, such as a profile, is followed by its position alone.
    """

    def __init__(
        self,
        calibration: Calibration | None,
        threshold: float | None,
        pooling: Pooling,
        *,
        keep_boxes: bool = False,
        is_dense: bool = False,
    ) -> None:
        # A face continues a track if it reaches the threshold that applies to it.
        self._threshold_anywhere = math.inf
        self._threshold_in_place = self._threshold_degraded = -math.inf
        if calibration is not None:
            lowest_rate = calibration.fmr[-1] / MAX_EXTRAPOLATION
            self._threshold_anywhere = calibration.threshold_at(max(_FMR_ANYWHERE, lowest_rate))
            self._threshold_in_place = calibration.threshold_at(_FMR_IN_PLACE)
            self._threshold_degraded = calibration.threshold_at(DEGRADED_COPY_FMR)
        elif threshold is not None:
            self._threshold_anywhere = self._threshold_in_place = self._threshold_degraded = threshold
        self._by_position_only = self._threshold_anywhere == math.inf
        self._pooling = pooling
        self._keep_boxes = keep_boxes
        self._is_dense = is_dense
        self._tracks: dict[int, _Track] = {}
        self._numbers = count()
        self._frame = -1

    def add(self, time: float, until: float, step: float, faces: list[FaceTemplate]) -> list[int]:
        """Take the faces of the next sampled frame, the most prominent first. Two of them are never one person.

        The frame is on screen from `time` to `until`, and frames are sampled every `step` seconds. The result is
        the number of each face's track.
        """
        end = until if until - time > _HELD_SECONDS else time
        seconds = max(until - time, step, 1e-3)
        self._frame += 1
        if self._frame == 1 and self._by_position_only:
            warn(
                "The model is not calibrated, so faces in videos are followed by place alone, and two people who "
                "take turns in one place are taken for one. Run `faceproof calibrate`."
            )
        track_of: dict[int, int] = {}
        for _, index, track in sorted(self._candidate_links(faces), reverse=True):
            if index not in track_of and track not in track_of.values():
                track_of[index] = track
        for index, face in enumerate(faces):
            if index not in track_of:
                track_of[index] = next(self._numbers)
                self._tracks[track_of[index]] = _Track(np.zeros(len(face.embedding)), replace(face, time=time), face)
            self._extend(self._tracks[track_of[index]], time, end, face, seconds if index == 0 else 0)
        return [track_of[index] for index in range(len(faces))]

    def end(self, track: int) -> None:
        """Forget a track, so that no face continues it."""
        del self._tracks[track]

    def people(self) -> list[FaceTemplate]:
        """Return a pooled template for each person. First comes whoever was prominent for the longest."""
        return [
            replace(
                with_mean(track.best, track.mean, track.count),
                quality=track.quality_sum / track.weight_sum,
                norm=track.norm_sum / track.count,
                groups=track.groups,
                inpainted=track.inpainted,
                veto=track.veto,
                times=tuple(track.times),
                track=np.array(track.boxes).reshape(-1, 5) if self._keep_boxes else None,
            )
            for track in sorted(self._tracks.values(), key=lambda track: (-track.prominence, -track.count))
        ]

    def _candidate_links(self, faces: list[FaceTemplate]) -> list[tuple[float, int, int]]:
        """Return the similarity, the face's index and the track's number wherever a face could continue a track."""
        if not faces or not self._tracks:
            return []
        numbers, means = list(self._tracks), np.array([track.mean for track in self._tracks.values()])
        similarities = np.array([face.embedding for face in faces]) @ means.T
        lowest = -math.inf if self._is_dense else self._threshold_degraded
        return [
            (similarities[index, column], index, numbers[column])
            for index, column in np.argwhere(similarities >= lowest).tolist()
            if self._continues(faces[index], self._tracks[numbers[column]], similarities[index, column])
        ]

    def _continues(self, face: FaceTemplate, track: _Track, similarity: float) -> bool:
        if similarity >= self._threshold_anywhere:
            return True
        if not self._is_in_place(face, track):
            return False
        if self._is_dense and min(face.quality, track.quality_sum / track.weight_sum) < POOR_QUALITY:
            return True
        if similarity >= self._threshold_in_place:
            return True
        return similarity >= self._threshold_degraded and is_degraded_copy(face, track.last)

    def _is_in_place(self, template: FaceTemplate, track: _Track) -> bool:
        if not self._by_position_only and self._frame - track.last_frame > 2:
            return False
        if template.face is None or track.last.face is None:
            return True
        return bool(overlap(template.face.box, track.last.face.box[None])[0] > _IN_PLACE_OVERLAP)

    def _extend(self, track: _Track, time: float, end: float, template: FaceTemplate, prominent_seconds: float) -> None:
        if track.times and (track.last_frame == self._frame - 1 or time - track.times[-1][1] <= _BRIDGED_SECONDS):
            track.times[-1] = (track.times[-1][0], end)
        else:
            track.times.append((time, end))
        weight = self._pooling.weight(template)
        track.embedding_sum += weight * template.embedding
        track.weight_sum += weight
        track.quality_sum += weight * template.quality
        track.norm_sum += template.norm
        track.groups = best_groups(track.groups + template.groups)
        track.count += 1
        track.prominence += prominent_seconds * (template.face.area if template.face else 1)
        track.inpainted |= template.inpainted
        track.veto = track.veto or template.veto
        track.last_frame, track.last = self._frame, template
        if template.face and track.best.face:
            if template.face.score * template.quality > track.best.face.score * track.best.quality:
                track.best = replace(template, time=time, faces_seen=track.best.faces_seen)
            if self._keep_boxes:
                track.boxes.extend([time, *template.face.box])
        if template.faces_seen > track.best.faces_seen:
            track.best = replace(track.best, faces_seen=template.faces_seen)
