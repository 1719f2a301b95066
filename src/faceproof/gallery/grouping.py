"""Sort unlabelled photos and videos by person, into folders of crops."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np

from faceproof.errors import Failure, NoFaceError, OutputError
from faceproof.gallery.clustering import Faces, cluster
from faceproof.geometry.faces import Face
from faceproof.media.discovery import expand
from faceproof.media.images import NamedSource, Source, write_image
from faceproof.media.video import Video
from faceproof.parallel.workers import Workers
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import DEFAULT_EVERY, MediaJob, ScanJob, check_every
from faceproof.recognition.portraits import portrait_jpeg
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike, check_writable, claimed, files_under, write_bytes, write_csv
from faceproof.storage.journal import Journal, Outcome
from faceproof.storage.temporary import TEMPORARY_NAME
from faceproof.storage.text_tables import read_rows

_LINKS = 0.4  # the least quality of a face that may link others: profiles lie below it, and strangers' are alike
_ROUNDING = 0.002  # seconds, as times are kept in float32
_SCRATCH, _TABLE = ".unfinished", "groups.csv"
_OWN_SCRATCH = re.compile(r"faces\.sqlite(-\w+)?|crops/groups\.csv|crops/person-\d+/[^/]+-\d+\.jpg")
# The columns of a face's row in the journal.
_BOX, _LANDMARKS, _QUALITY, _TIME, _SPANS, _MEAN = slice(4), slice(4, 14), 14, 15, slice(16, 32), slice(32, None)
_MOST_SPANS = 8  # further appearances in a video are joined to the last


@dataclass(frozen=True)
class GroupedFace:
    """A row of `groups.csv`. A person in a video is one face: the best view, at `time`."""

    group: str
    crop: str  # below the output folder
    path: str
    time: float | None
    x1: float | None
    y1: float | None
    x2: float | None
    y2: float | None
    quality: float


@dataclass(frozen=True)
class Groups:
    faces: list[GroupedFace]
    failed: list[Failure]

    @property
    def sizes(self) -> dict[str, int]:
        """The largest first."""
        return dict(Counter(face.group for face in self.faces))


def group(
    recognizer: Recognizer,
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    threshold: float | None = None,
    every: float = DEFAULT_EVERY,
) -> Groups:
    """Write a folder of crops for each person, and `groups.csv`. An interrupted call goes on."""
    backend = backend_of(recognizer)
    pipeline = backend.require_crops("grouping every face")
    backend.operating_point(DEFAULT_FMR, threshold)  # refuses a model that cannot decide
    job, scratch = ScanJob(pipeline, "all", check_every(every), threshold=threshold), Path(out, _SCRATCH)
    check_writable(Path(out, _TABLE))
    with claimed(Path(out)):
        files = list({os.path.realpath(path): path for path in map(str, expand(paths))}.values())
        _check_scratch(scratch, files)
        _check_unused(Path(out), crops := scratch / "crops")
        with Journal(scratch / "faces.sqlite") as journal:
            found, failed = _scan(job, files, backend.workers, journal)
            faces = _sorted_faces(found, recognizer, threshold)
            shutil.rmtree(crops, ignore_errors=True)
            written = _CropJob(crops, every).run(_orders(found, faces), "Writing", backend.workers, len(found))
            failed += [result for result in written if isinstance(result, Failure)]
            unread = {failure.path for failure in failed}
            faces = sorted((face for face in faces if face.path not in unread), key=lambda face: face.crop)
            write_csv(crops / _TABLE, [field.name for field in fields(GroupedFace)], map(astuple, faces))
            for name in [*{face.group for face in faces}, _TABLE]:
                (crops / name).rename(Path(out, name))
        shutil.rmtree(scratch)
    return Groups(faces, failed)


def _check_scratch(scratch: Path, inputs: list[str]) -> None:
    """The scratch folder is deleted in the end, so it must hold only what an earlier call left there."""
    held = (Path(file).relative_to(scratch) for file in files_under(scratch))
    foreign = any(not (_OWN_SCRATCH.fullmatch(one.as_posix()) or TEMPORARY_NAME.fullmatch(one.name)) for one in held)
    has_input = any(Path(os.path.realpath(file)).is_relative_to(scratch.resolve()) for file in inputs)
    if scratch.is_symlink() or scratch.is_file() or foreign or has_input:
        raise OutputError(f"{scratch} holds files of yours, and `group` needs that name. Choose a new folder.")


def _check_unused(out: Path, crops: Path) -> None:
    entries = [entry for entry in out.iterdir() if not entry.name.startswith(".")]
    listed = {row[1] for _, row in read_rows(crops / _TABLE, table=True)} if (crops / _TABLE).exists() else set()
    held = {Path(file).relative_to(out).as_posix() for entry in entries for file in files_under(entry)}
    if listed and held <= listed and all(re.fullmatch(r"person-\d+", entry.name) for entry in entries):
        for entry in entries:  # the last run was stopped while it moved its folders here
            entry.rename(crops / entry.name)
    elif entries:
        raise OutputError(f"{out} is not empty, and its folders may hold your sorting. Choose a new folder.")


def _scan(
    job: ScanJob, files: list[str], workers: Workers, journal: Journal
) -> tuple[dict[str, np.ndarray], list[Failure]]:
    def run(left: Sequence[Source]) -> Iterator[Outcome]:
        for scan in job.run(left, "Finding faces", workers):
            yield scan if isinstance(scan, Failure) else np.array(list(map(_row, scan.people)), np.float32)

    settings = job.pipeline.settings_key and f"{job.pipeline.settings_key} {job.every} {job.threshold}"
    outcomes = dict(zip(files, journal.outcomes(settings, files, run), strict=True))
    failed = [one for one in outcomes.values() if isinstance(one, Failure)]
    if len(failed) == len(files):
        raise NoFaceError(f"None of the {len(files)} files gave a face. {failed[0].error if failed else ''}")
    return {path: rows for path, rows in outcomes.items() if not isinstance(rows, Failure)}, failed


def _row(subject: FaceTemplate) -> np.ndarray:
    face, times = subject.face, np.array(subject.times or [(0, 0)])
    spans = times[np.arange(_MOST_SPANS).clip(max=len(times) - 1)]
    spans[-1, 1] = times[-1, 1]
    place = np.full(14, np.nan) if face is None else np.r_[face.box, face.landmarks.ravel()]
    return np.r_[place, subject.quality, np.nan if subject.time is None else subject.time, spans.ravel(), subject.mean]


def _sorted_faces(found: dict[str, np.ndarray], recognizer: Recognizer, threshold: float | None) -> list[GroupedFace]:
    rows, paths = np.concatenate(list(found.values())), list(found)
    files = np.repeat(np.arange(len(found)), list(map(len, found.values()))).tolist()
    appearances = [
        (file, np.unique(own.reshape(-1, 2), axis=0).tolist()) for file, own in zip(files, rows[:, _SPANS], strict=True)
    ]
    people = cluster(
        Faces(rows[:, _MEAN], rows[:, _QUALITY] >= _LINKS, appearances), recognizer.spec.calibration, threshold
    )
    faces, digits = [], max(3, len(str(len(rows))))
    for number, (person, file, row) in enumerate(zip(people, files, rows, strict=True), 1):
        name, stem = f"person-{person + 1:0{digits}d}", re.sub(r"[^\w-]+", "_", Path(paths[file]).stem)[:40]
        time, *box = (None if np.isnan(value) else round(float(value), 3) for value in (row[_TIME], *row[_BOX]))
        (x1, y1, x2, y2), quality = box, round(float(row[_QUALITY]), 3)
        # The number is unique, so that folders can be merged.
        faces.append(GroupedFace(name, f"{name}/{stem}-{number}.jpg", paths[file], time, x1, y1, x2, y2, quality))
    return faces


@dataclass(frozen=True, eq=False)
class _Order(NamedSource):
    faces: list[tuple[GroupedFace, np.ndarray]]  # with their landmarks


def _orders(found: dict[str, np.ndarray], faces: list[GroupedFace]) -> Iterator[_Order]:
    in_turn = iter(faces)
    for path, rows in found.items():
        yield _Order(path, path, b"", [(next(in_turn), row[_LANDMARKS].reshape(5, 2)) for row in rows])


@dataclass(frozen=True)
class _CropJob(MediaJob[None]):
    out: Path
    every: float

    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[None]:
        for source, image in zip(sources, images, strict=True):
            self._write(source, image, None)
        return [None] * len(sources)

    def video(self, source: Source, video: Video) -> None:
        assert isinstance(source, _Order)
        times = sorted({face.time or 0 for face, _ in source.faces})
        for frame in video.frames(video.sample_step(self.every)):
            while times and frame.time > times[0] - _ROUNDING:
                self._write(source, frame.image, times.pop(0))
            if not times:
                break

    def _write(self, source: Source, image: np.ndarray, time: float | None) -> None:
        assert isinstance(source, _Order)
        for face, landmarks in source.faces:
            if face.time != time:
                continue
            if face.x1 is None:  # The input was a crop already.
                write_image(self.out / face.crop, image)
            else:
                box = np.array([face.x1, face.y1, face.x2, face.y2])
                write_bytes(self.out / face.crop, portrait_jpeg(image, Face(box, landmarks)))
