"""Find and embed the faces of many files, into arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import Failure
from faceproof.geometry.faces import Face
from faceproof.media.opening import change_key
from faceproof.parallel.workers import Workers, chunked
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import ScanJob
from faceproof.storage.journal import Journal

_MAX_SPANS = 8  # Further appearances in a video are joined to the last one.
_FILES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class FoundFaces:
    """N faces, or people in videos. A box, landmarks or a time that a face lacks are NaN."""

    means: np.ndarray  # (N, D), in float16 to halve the memory. All else is float32.
    boxes: np.ndarray  # (N, 4)
    landmarks: np.ndarray  # (N, 5, 2)
    qualities: np.ndarray  # (N,)
    times: np.ndarray  # (N,)
    spans: np.ndarray  # (N, _MAX_SPANS, 2): the start and end of each appearance, padded by repeating the last.

    @classmethod
    def of(cls, people: list[FaceTemplate]) -> "FoundFaces":
        faces = [person.face or Face(np.full(4, np.nan), np.full((5, 2), np.nan)) for person in people]
        return cls(
            means=np.array([person.mean for person in people], np.float16),
            boxes=np.array([face.box for face in faces], np.float32),
            landmarks=np.array([face.landmarks for face in faces], np.float32),
            qualities=np.array([person.quality for person in people], np.float32),
            times=np.array([np.nan if person.time is None else person.time for person in people], np.float32),
            spans=np.array([_padded_spans(person) for person in people], np.float32),
        )

    @classmethod
    def joined(cls, parts: Sequence["FoundFaces"]) -> "FoundFaces":
        columns = zip(*(vars(part).values() for part in parts if len(part.means)), strict=True)
        return cls(*(list(map(np.concatenate, columns)) or vars(cls.of([])).values()))

    def __getitem__(self, rows: slice | list[int]) -> "FoundFaces":
        return FoundFaces(*(column[rows] for column in vars(self).values()))


def scan(
    job: ScanJob, files: list[str], workers: Workers, journal: Journal, failed: list[Failure]
) -> tuple[list[str], FoundFaces]:
    """Return the file of each face, and the faces. The files that give none are added to `failed`."""

    def compute(missing: Sequence[str]) -> Iterator[FoundFaces | Failure]:
        for result in job.run(missing, "Finding faces", workers):
            yield result if isinstance(result, Failure) else FoundFaces.of(result.people)

    key = job.pipeline.settings_key
    settings = (key, job.selection, job.every, job.threshold) if key else None
    results = zip(files, journal.results(FoundFaces, settings, files, map(change_key, files), compute), strict=True)
    paths, parts = [], []
    for chunk in chunked(results, _FILES_AT_ONCE):  # Small arrays for all files would take twice the memory.
        failed += [result for _, result in chunk if isinstance(result, Failure)]
        found = [(path, result) for path, result in chunk if isinstance(result, FoundFaces)]
        paths += [path for path, faces in found for _ in faces.means]
        parts.append(FoundFaces.joined([faces for _, faces in found]))
    return paths, FoundFaces.joined(parts)


def _padded_spans(person: FaceTemplate) -> np.ndarray:
    spans = np.array(person.times or [(0, 0)])
    padded = spans[np.arange(_MAX_SPANS).clip(max=len(spans) - 1)]
    padded[-1, 1] = spans[-1, 1]
    return padded
