"""What enrolling and searching give back."""

from dataclasses import dataclass, field, replace

import numpy as np

from faceproof.errors import Failure
from faceproof.geometry.faces import Face


@dataclass(frozen=True, eq=False)
class Enrolled:
    """A photo or video that was stored. With `faces_seen` above 1, `face` is the most prominent of them."""

    name: str
    path: str
    face: Face | None
    faces_seen: int
    quality: float = 1.0
    warning: str | None = None  # if it is a poor face to enrol
    inpainted: bool = False  # Whether the model saw invented pixels.

    def to_dict(self) -> dict[str, object]:
        box = self.face.to_dict()["box"] if self.face else None
        judged = {"quality": round(self.quality, 3), "warning": self.warning, "inpainted": self.inpainted}
        return {"name": self.name, "path": self.path, "box": box, "faces_seen": self.faces_seen} | judged


@dataclass(frozen=True, eq=False)
class Enrolment:
    """Each source is in one of the three lists. `skipped` were stored before."""

    added: list[Enrolled] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        added, failed = [one.to_dict() for one in self.added], [one.to_dict() for one in self.failed]
        return {"added": added, "skipped": self.skipped, "failed": failed}


@dataclass(frozen=True)
class Candidate:
    """An enrolled person's best face against the query. `threshold` differs between candidates only for videos."""

    name: str
    similarity: float
    threshold: float

    @property
    def match(self) -> bool:
        return self.similarity >= self.threshold

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"match": self.match}


@dataclass(frozen=True, eq=False)
class Identification:
    """Who one face of a photo, or one person of a video, is. `name` is None for a stranger.

    In a video, `times` holds the start and end in seconds of each appearance, and `face` is the view at `time`.
    """

    name: str | None
    candidates: list[Candidate]
    fpir: float | None
    extrapolated: bool
    face: Face | None = field(default=None, repr=False)
    time: float | None = field(default=None, repr=False)
    times: tuple[tuple[float, float], ...] = ()
    track: np.ndarray | None = field(default=None, repr=False)
    inpainted: bool = False  # Whether the model saw invented pixels, which may have decided the name.

    def to_dict(self) -> dict[str, object]:
        decision = {"name": self.name, "candidates": [candidate.to_dict() for candidate in self.candidates]}
        rate = {"fpir": self.fpir, "extrapolated": self.extrapolated, "inpainted": self.inpainted}
        when = {"time": self.time, "times": self.times} if self.times else {}
        return decision | rate | (self.face.to_dict() if self.face else {}) | when


@dataclass(frozen=True, eq=False)
class Identified:
    """Everyone in one photo or video, the most prominent first."""

    path: str
    faces: list[Identification]


def join_by_name(people: list[Identification], gap: float) -> list[Identification]:
    """One entry for each known person of a video, though a turn of the head may have broken their track."""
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
        tracks = [one.track for one in (first, person) if one.track is not None]
        track = np.concatenate(tracks) if tracks else None
        joined[key] = replace(first, times=tuple(times), track=track, inpainted=first.inpainted or person.inpainted)
    return list(joined.values())
