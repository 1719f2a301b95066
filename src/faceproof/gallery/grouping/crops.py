"""Cut the grouped faces out of their photos and videos."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceproof.errors import Failure
from faceproof.gallery.grouping.results import GroupedFace
from faceproof.geometry.faces import Face
from faceproof.media.inputs import NamedSource, Source
from faceproof.media.video import Video
from faceproof.parallel.workers import Workers
from faceproof.recognition.jobs import MediaJob
from faceproof.recognition.portraits import portrait_jpeg
from faceproof.storage.files import write_bytes


def write_face_crops(faces: list[GroupedFace], landmarks: np.ndarray, out: Path, workers: Workers) -> list[Failure]:
    """Write each face to its `crop` under `out`, and return the files that can no longer be read."""
    rows_by_path = defaultdict(list)
    for row, face in enumerate(faces):
        rows_by_path[face.path].append(row)
    requests = (
        _CropRequest(path, path, b"", [faces[row] for row in rows], landmarks[rows])
        for path, rows in rows_by_path.items()
    )
    results = _CropJob(out).run(requests, "Writing", workers, len(rows_by_path))
    return [result for result in results if isinstance(result, Failure)]


@dataclass(frozen=True, eq=False)
class _CropRequest(NamedSource):
    """A file, and the faces to cut out of it."""

    faces: list[GroupedFace]
    landmarks: np.ndarray


@dataclass(frozen=True)
class _CropJob(MediaJob[None]):
    output_folder: Path  # A cluster's workers must share it.

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[None]:
        for source, image in zip(sources, images, strict=True):
            self._write(source, image, None)
        return [None] * len(sources)

    def video(self, source: Source, video: Video) -> None:
        assert isinstance(source, _CropRequest)
        for time in sorted({face.time or 0 for face in source.faces}):
            self._write(source, video.frame_at(time).image, time)

    def _write(self, source: Source, image: np.ndarray, time: float | None) -> None:
        assert isinstance(source, _CropRequest)
        for face, landmarks in zip(source.faces, source.landmarks, strict=True):
            if face.time == time:
                found = None if face.x1 is None else Face(np.array([face.x1, face.y1, face.x2, face.y2]), landmarks)
                write_bytes(self.output_folder / face.crop, portrait_jpeg(image, found))
