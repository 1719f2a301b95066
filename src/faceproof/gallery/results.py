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
    """

    name: str
    faces: int


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A photo or video whose face was stored.

    Attributes:
        name: The person under whom it was stored.
        path: The file, or a description of a source that is no file.
        face: The face that was stored, which is the most prominent one. It is None if no detector ran.
        faces_seen: The number of faces in the photo, or the most in any frame of the video.
        quality: How well the face is expected to be recognised, from 0 to 1.
        warning: If the quality is poor, a message that says why.
        inpainted: Whether the model saw invented pixels.
    """

    name: str
    path: str
    face: Face | None
    faces_seen: int
    quality: float = 1.0
    warning: str | None = None
    inpainted: bool = False

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        box = self.face.to_dict()["box"] if self.face else None
        assessment = {"quality": round(self.quality, 3), "warning": self.warning, "inpainted": self.inpainted}
        return {"name": self.name, "path": self.path, "box": box, "faces_seen": self.faces_seen} | assessment


@dataclass(frozen=True, eq=False)
class Enrolment:
    """What became of each source that was given to `Gallery.add` or `Gallery.add_folders`.

    Attributes:
        added: The sources that were stored.
        skipped: The paths of those that were stored already, under the same name.
        failed: Those that could not be read, show no face, or are enrolled under another name.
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

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        decision = {"name": self.name, "candidates": [candidate.to_dict() for candidate in self.candidates]}
        rate = {"fpir": self.fpir, "extrapolated": self.extrapolated, "inpainted": self.inpainted}
        when = {"time": self.time, "times": self.times} if self.times else {}
        return decision | rate | (self.face.to_dict() if self.face else {}) | when


@dataclass(frozen=True, eq=False)
class Identified:
    """Everyone in one photo or video.

    Attributes:
        path: The file, or a description of a source that is no file.
        faces: An answer for each face or person, the most prominent first.
    """

    path: str
    faces: list[Identification]


def join_by_name(people: list[Identification], gap: float) -> list[Identification]:
    """Join the entries of a video that have the same name, as a turn of the head can break a person's track.

    Appearances that are at most `gap` seconds apart become one.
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
    return list(joined.values())
