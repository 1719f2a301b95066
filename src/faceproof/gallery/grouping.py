"""Sort unlabelled photos and videos by person, into folders of crops."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np

from faceproof.errors import Failure, NoFaceError, OutputError
from faceproof.gallery.clustering import Faces, cluster
from faceproof.geometry.faces import Face
from faceproof.media.discovery import expand
from faceproof.media.images import write_image
from faceproof.media.inputs import NamedSource, Source
from faceproof.media.opening import change_key
from faceproof.media.video import Video
from faceproof.parallel.workers import Workers
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import DEFAULT_EVERY, MediaJob, Paths, ScanJob, check_every
from faceproof.recognition.portraits import portrait_jpeg
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike, check_writable, claimed, files_under, write_bytes, write_csv
from faceproof.storage.journal import Journal
from faceproof.storage.temporary import TEMPORARY_NAME
from faceproof.storage.text_tables import read_rows

# A poorer face joins a group, but links no others. Profiles lie below it. To every model that was measured, the poor
# faces of strangers look more alike than their good ones.
_MIN_LINK_QUALITY = 0.4
_ROUNDING_SECONDS = 0.002  # Times are kept in float32.
_MAX_SPANS = 8  # Further appearances in a video are joined to the last one.
_SCRATCH, _TABLE = ".unfinished", "groups.csv"
_OWN_SCRATCH = re.compile(r"faces\.sqlite(-\w+)?|crops/groups\.csv|crops/person-\d+/[^/]+-\d+\.jpg")


@dataclass(frozen=True)
class GroupedFace:
    """A row of `groups.csv`. A person in a video counts as one face, which is their best view.

    Attributes:
        group: The name of the person's folder, such as "person-001".
        crop: The path of the crop, relative to the output folder.
        path: The photo or video.
        time: In a video, the time of the face in seconds. For a photo it is None.
        x1: The left edge of the face's box in pixels. All four edges are None if the input was a crop already.
        y1: The top edge.
        x2: The right edge.
        y2: The bottom edge.
        quality: From 0 to 1.
    """

    group: str
    crop: str
    path: str
    time: float | None
    x1: float | None
    y1: float | None
    x2: float | None
    y2: float | None
    quality: float


@dataclass(frozen=True)
class Groups:
    """The result of `group`.

    Attributes:
        faces: The rows of `groups.csv`.
        failed: The files that gave no face, each with its `path` and `error`.
    """

    faces: list[GroupedFace]
    failed: list[Failure]

    @property
    def sizes(self) -> dict[str, int]:
        """The number of faces in each group's folder, the largest group first."""
        return dict(Counter(face.group for face in self.faces))


@dataclass(frozen=True, eq=False)
class _FileFaces:
    """The N people of one file, in float32. A box, landmarks or a time that a face lacks are NaN."""

    means: np.ndarray  # (N, D)
    boxes: np.ndarray  # (N, 4)
    landmarks: np.ndarray  # (N, 5, 2)
    qualities: np.ndarray  # (N,)
    times: np.ndarray  # (N,)
    spans: np.ndarray  # (N, _MAX_SPANS, 2): the start and end of each appearance, padded by repeating the last.

    @classmethod
    def of(cls, people: list[FaceTemplate]) -> "_FileFaces":
        faces = [person.face or Face(np.full(4, np.nan), np.full((5, 2), np.nan)) for person in people]
        return cls(
            means=np.array([person.mean for person in people], np.float32),
            boxes=np.array([face.box for face in faces], np.float32),
            landmarks=np.array([face.landmarks for face in faces], np.float32),
            qualities=np.array([person.quality for person in people], np.float32),
            times=np.array([np.nan if person.time is None else person.time for person in people], np.float32),
            spans=np.array([_padded_spans(person) for person in people], np.float32),
        )


def group(
    recognizer: Recognizer, paths: Paths, out: PathLike, *, threshold: float | None = None, every: float = DEFAULT_EVERY
) -> Groups:
    """Sort the faces of unlabelled photos and videos by person, into a folder of crops for each, and `groups.csv`.

    After an interruption, the same call goes on where the last one stopped.

    Args:
        recognizer: Its model must take aligned crops.
        paths: Photos, videos, or folders of them.
        out: A new or empty folder.
        threshold: The mean similarity at which two groups are merged. By default each pair has its own, which
            follows from the model's calibration and the number of people.
        every: The seconds between the searched frames of a video.

    Returns:
        The rows of `groups.csv`, and the files that gave no face.

    Raises:
        NoFaceError: No file shows a face.
        CalibrationError: The model has no calibration, and no `threshold` is given.
        ModelError: The model takes whole photos.
        OutputError: `out` is not empty, or cannot be written.

    Example:
        >>> faceproof.group(faceproof.Recognizer(), "album", "sorted").sizes
        {'person-001': 5, 'person-002': 2}
    """
    backend = backend_of(recognizer)
    pipeline = backend.require_crops("grouping every face")
    point = backend.operating_point(DEFAULT_FMR, threshold)  # This refuses a model that has no threshold.
    job = ScanJob(pipeline, "all", check_every(every), threshold=threshold)
    folder = Path(out)
    scratch = folder / _SCRATCH
    crops = scratch / "crops"
    check_writable(folder / _TABLE)
    with claimed(folder):
        files = list({os.path.realpath(path): path for path in map(str, expand(paths))}.values())
        _check_scratch(scratch, files)
        _check_unused(folder, crops)
        with Journal(scratch / "faces.sqlite") as journal:
            found, failed = _scan(job, files, backend.workers, journal)
            people = cluster(
                _cluster_input(list(found.values())), point.calibration, threshold, flat=point.mixture is None
            )
            requests = _crop_requests(found, people)
            shutil.rmtree(crops, ignore_errors=True)
            written = _CropJob(crops, every).run(requests, "Writing", backend.workers)
            failed += [result for result in written if isinstance(result, Failure)]
            unread = {failure.path for failure in failed}
            faces = [face for request in requests if request.name not in unread for face in request.faces]
            faces.sort(key=lambda face: face.crop)
            write_csv(crops / _TABLE, [field.name for field in fields(GroupedFace)], map(astuple, faces))
            for name in [*{face.group for face in faces}, _TABLE]:
                (crops / name).rename(folder / name)
        shutil.rmtree(scratch)
    return Groups(faces, failed)


def _check_scratch(scratch: Path, inputs: list[str]) -> None:
    """The scratch folder is deleted in the end, so it must hold only what an earlier call left there."""
    files = (Path(file).relative_to(scratch) for file in files_under(scratch))
    is_ours = all(_OWN_SCRATCH.fullmatch(file.as_posix()) or TEMPORARY_NAME.fullmatch(file.name) for file in files)
    has_input = any(Path(os.path.realpath(file)).is_relative_to(scratch.resolve()) for file in inputs)
    if scratch.is_symlink() or scratch.is_file() or not is_ours or has_input:
        raise OutputError(f"{scratch} holds files of yours, and `group` needs that name. Choose a new folder.")


def _check_unused(out: Path, crops: Path) -> None:
    """Refuse a folder that is not empty, unless the last run was stopped while it moved its folders there."""
    entries = [entry for entry in out.iterdir() if not entry.name.startswith(".")]
    table = crops / _TABLE
    listed = {crop for _, (_, crop, *_) in read_rows(table, table=True)} if table.exists() else set()
    present = {Path(file).relative_to(out).as_posix() for entry in entries for file in files_under(entry)}
    if listed and present <= listed and all(re.fullmatch(r"person-\d+", entry.name) for entry in entries):
        for entry in entries:
            entry.rename(crops / entry.name)
    elif entries:
        raise OutputError(f"{out} is not empty, and its folders may hold your sorting. Choose a new folder.")


def _scan(
    job: ScanJob, files: list[str], workers: Workers, journal: Journal
) -> tuple[dict[str, _FileFaces], list[Failure]]:
    def compute(missing: Sequence[str]) -> Iterator[_FileFaces | Failure]:
        for scan in job.run(missing, "Finding faces", workers):
            yield scan if isinstance(scan, Failure) else _FileFaces.of(scan.people)

    key = job.pipeline.settings_key
    settings = (key, job.every, job.threshold) if key else None
    results = list(journal.results(_FileFaces, settings, files, map(change_key, files), compute))
    failed = [result for result in results if isinstance(result, Failure)]
    if len(failed) == len(files):
        raise NoFaceError(f"None of the {len(files)} files gave a face. {failed[0].error if failed else ''}")
    found = {path: result for path, result in zip(files, results, strict=True) if isinstance(result, _FileFaces)}
    return found, failed


def _padded_spans(person: FaceTemplate) -> np.ndarray:
    spans = np.array(person.times or [(0, 0)])
    padded = spans[np.arange(_MAX_SPANS).clip(max=len(spans) - 1)]
    padded[-1, 1] = spans[-1, 1]
    return padded


def _cluster_input(files: list[_FileFaces]) -> Faces:
    return Faces(
        np.concatenate([file.means for file in files]),
        np.concatenate([file.qualities for file in files]) >= _MIN_LINK_QUALITY,
        [(index, np.unique(spans, axis=0).tolist()) for index, file in enumerate(files) for spans in file.spans],
    )


@dataclass(frozen=True, eq=False)
class _CropRequest(NamedSource):
    """A file, and the faces to cut out of it."""

    faces: list[GroupedFace]
    landmarks: np.ndarray


def _crop_requests(found: dict[str, _FileFaces], people: np.ndarray) -> list[_CropRequest]:
    digits = max(3, len(str(len(people))))
    numbered = enumerate(people, 1)  # Each crop has its own number, so that the user can merge folders.
    requests = []
    for path, file in found.items():
        stem = re.sub(r"[^\w-]+", "_", Path(path).stem)[:40]
        faces = []
        for box, time, quality in zip(file.boxes, file.times, file.qualities, strict=True):
            number, person = next(numbered)
            name = f"person-{person + 1:0{digits}d}"
            x1, y1, x2, y2 = map(_rounded, box)
            crop = f"{name}/{stem}-{number}.jpg"
            faces.append(GroupedFace(name, crop, path, _rounded(time), x1, y1, x2, y2, round(float(quality), 3)))
        requests.append(_CropRequest(path, path, b"", faces, file.landmarks))
    return requests


def _rounded(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 3)


@dataclass(frozen=True)
class _CropJob(MediaJob[None]):
    out: Path
    every: float

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[None]:
        for source, image in zip(sources, images, strict=True):
            self._write(source, image, None)
        return [None] * len(sources)

    def video(self, source: Source, video: Video) -> None:
        assert isinstance(source, _CropRequest)
        times = sorted({face.time or 0 for face in source.faces})
        for frame in video.frames(video.sample_step(self.every)):
            while times and frame.time > times[0] - _ROUNDING_SECONDS:
                self._write(source, frame.image, times.pop(0))
            if not times:
                break

    def _write(self, source: Source, image: np.ndarray, time: float | None) -> None:
        assert isinstance(source, _CropRequest)
        for face, landmarks in zip(source.faces, source.landmarks, strict=True):
            if face.time != time:
                continue
            if face.x1 is None:  # The input was a crop already.
                write_image(self.out / face.crop, image)
            else:
                box = np.array([face.x1, face.y1, face.x2, face.y2])
                write_bytes(self.out / face.crop, portrait_jpeg(image, Face(box, landmarks)))

    @property
    def output_folder(self) -> Path:
        """The folder that a cluster's workers must share."""
        return self.out
