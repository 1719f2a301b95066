"""The results of enrolling and of searching."""

from dataclasses import dataclass, field, replace

import numpy as np

from faceproof.errors import Failure
from faceproof.geometry.faces import Face


@dataclass(frozen=True)
class Person:
    """An enrolled person.

    Attributes:
        name: The name as it was first enrolled.
        faces: The number of faces that are stored for this person.
        id: The person's number in the gallery. It stays when they are renamed, and nobody else ever gets it.
    """

    name: str
    faces: int
    id: int = field(default=0, compare=False, repr=False)


@dataclass(frozen=True)
class StoredFace:
    """One of the faces of an enrolled person.

    Attributes:
        id: The face's number in its gallery. No other face ever gets it.
        name: The person's name.
        path: The absolute path of the photo or video. Where none was recorded, it is the source as it was given.
        box: The face's (x1, y1, x2, y2) in pixels, or None if that was not recorded.
        time: In a video, the time of `box` in seconds.
        has_crop: Whether the gallery keeps a picture of the face.
    """

    id: int
    name: str
    path: str
    box: tuple[float, ...] | None
    time: float | None
    has_crop: bool


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A photo or video whose face was stored.

    Attributes:
        name: The person under whom it was stored.
        path: The file, or a description of a source that is no file.
        face: The face that was stored, which is the most prominent or the boxed one. It is None if no detector ran.
        faces_seen: The number of faces in the photo, or the most in any frame of the video.
        quality: How well the face is expected to be recognised, from 0 to 1.
        warning: A message if the quality is poor, if the face does not match the person's others, or if it matches
            someone else.
        inpainted: Whether the model saw invented pixels.
        id: The face's number in the gallery.
        doubted: Whether the `warning` says that the name may be wrong.
    """

    name: str
    path: str
    face: Face | None
    faces_seen: int
    quality: float = 1.0
    warning: str | None = None
    inpainted: bool = False
    id: int = 0
    doubted: bool = False

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        box = self.face.to_dict()["box"] if self.face else None
        assessment = {"quality": round(self.quality, 3), "warning": self.warning, "inpainted": self.inpainted}
        face = {"id": self.id, "name": self.name, "path": self.path, "box": box, "faces_seen": self.faces_seen}
        return face | assessment | {"doubted": self.doubted}


@dataclass(frozen=True, eq=False)
class Enrolment:
    """What became of each source that was given to `Gallery.add` or `Gallery.add_folders`.

    Attributes:
        added: The sources that were stored.
        skipped: The paths of those that were stored already, under the same name.
        failed: Those that could not be read, show no face, are enrolled under another name, or were refused by
            `strict` or by a check.
    """

    added: list[Enrolled] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        added = [enrolled.to_dict() for enrolled in self.added]
        return {"added": added, "skipped": self.skipped, "failed": [failure.to_dict() for failure in self.failed]}


@dataclass(frozen=True)
class Candidate:
    """An enrolled person who resembles the face that was searched for.

    Attributes:
        name: The person's name.
        similarity: The cosine similarity, from -1 to 1, of the person's best face.
        threshold: The similarity that a match needs. Each pair of faces has its own, unless a flat one is used.
    """

    name: str
    similarity: float
    threshold: float

    @property
    def match(self) -> bool:
        """Whether the similarity reaches the threshold."""
        return self.similarity >= self.threshold

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        return vars(self) | {"match": self.match}


@dataclass(frozen=True)
class Doubt:
    """A stored face that may be under the wrong name.

    Attributes:
        face: The face.
        own: If it does not match the person's other faces, the comparison with the nearest of them.
        other: If it matches someone else, that person.
        reason: The same as a sentence.
    """

    face: StoredFace
    own: Candidate | None
    other: Candidate | None
    reason: str

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        own, other = (candidate and candidate.to_dict() for candidate in (self.own, self.other))
        return vars(self.face) | {"own": own, "other": other, "reason": self.reason}


@dataclass(frozen=True, eq=False)
class Identification:
    """The answer for one face of a photo, or for one person of a video.

    Attributes:
        name: The best candidate's name if that candidate matches, and None for a stranger.
        candidates: The most similar enrolled people. Those who match come first, and then the more similar.
        fpir: The share of strangers who would get a name. It is None for a threshold that no calibration covers.
        extrapolated: Whether that rate lies beyond those that the model's calibration measured.
        face: The detection; in a video, the best view. It is None if no detector ran.
        time: In a video, the time of `face` in seconds.
        times: In a video, the start and end of each appearance in seconds.
        track: With `tracks=True`, the time and box (x1, y1, x2, y2) in each sampled frame, as an array (N, 5).
        inpainted: Whether the model saw invented pixels, which may have decided the name.
        veto: The reason if the gallery's `check` refused the face. It then has no name and no candidates.
        portrait: With `portraits=True`, the JPEG file of a crop of `face`. It can be enrolled as a photo.
    """

    name: str | None
    candidates: list[Candidate]
    fpir: float | None
    extrapolated: bool
    face: Face | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False)
    times: tuple[tuple[float, float], ...] = ()
    track: np.ndarray | None = field(default=None, repr=False)
    inpainted: bool = False
    veto: str | None = None
    portrait: bytes | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        decision = {"name": self.name, "candidates": [candidate.to_dict() for candidate in self.candidates]}
        rate = {"fpir": self.fpir, "extrapolated": self.extrapolated, "inpainted": self.inpainted, "veto": self.veto}
        when = {"time": self.time, "times": self.times} if self.times else {}
        return decision | rate | (self.face.to_dict() if self.face else {}) | when


@dataclass(frozen=True, eq=False)
class Identified:
    """Everyone in one photo or video.

    Attributes:
        path: The file, or a description of a source that is no file.
        faces: An answer for each face of a photo, the most prominent first, or for each person of a video, in the
            order in which they appear.
    """

    path: str
    faces: list[Identification]


def join_by_name(people: list[Identification], gap: float) -> list[Identification]:
    """Join the entries of a video that have the same name, as a turn of the head can break a person's track.

    Appearances that are at most `gap` seconds apart become one. The result is in order of time.
    """
    joined: dict[object, Identification] = {}
    for index, person in enumerate(people):
        key = index if person.name is None else person.name
        if (first := joined.get(key)) is None:
            joined[key] = person
            continue
        times: list[tuple[float, float]] = []
        for start, end in sorted(first.times + person.times):
            if times and start - times[-1][1] <= gap:
                times[-1] = (times[-1][0], max(end, times[-1][1]))
            else:
                times.append((start, end))
        tracks = [track for track in (first.track, person.track) if track is not None]
        track = np.concatenate(tracks) if tracks else None
        joined[key] = replace(first, times=tuple(times), track=track, inpainted=first.inpainted or person.inpainted)
    return sorted(joined.values(), key=lambda person: person.times[0][0])
