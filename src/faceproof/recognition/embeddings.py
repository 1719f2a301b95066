"""A table of embeddings: how a batch fills it, and its `.npz` file."""

import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from faceproof.errors import DatasetError, Failure, MediaError, ModelError, NoFaceError, OutputError, check_format
from faceproof.media.images import Source, describe, is_image_file
from faceproof.parallel.workers import Workers
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import ScanJob
from faceproof.storage.files import PathLike, atomic_path, check_writable
from faceproof.storage.journal import Journal, Outcome

EMBEDDINGS_FORMAT = 1
_ROWS_AT_ONCE = 1024
_LEADING = 5  # a packed row is the box, the coherence, then the embedding


@dataclass(frozen=True, eq=False)
class Embeddings:
    """Unit vectors (N, D) with, row for row, their `paths`, `boxes` (NaN where there is none) and `coherence`."""

    paths: list[str]
    embeddings: np.ndarray
    boxes: np.ndarray
    coherence: np.ndarray
    model: str
    fingerprint: str
    failed: list[Failure] = field(default_factory=list)
    names: list[str] | None = None  # of the people, in a gallery's export

    def __len__(self) -> int:
        return len(self.paths)

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file that `numpy.load` opens without pickle."""
        check_embeddings_output(path)
        facts = {"format": EMBEDDINGS_FORMAT, "model": self.model, "fingerprint": self.fingerprint}
        columns: dict[str, list[str] | np.ndarray] = {
            "paths": list(map(str, self.paths)),
            "embeddings": np.asarray(self.embeddings),
            "boxes": np.asarray(self.boxes),
            "coherence": np.asarray(self.coherence),
            "failed": [failure.path for failure in self.failed],
            "errors": [str(failure.error) for failure in self.failed],
            "faceless": np.array([isinstance(failure.error, NoFaceError) for failure in self.failed], bool),
        }
        if self.names is not None:
            columns["names"] = list(map(str, self.names))
        with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, fact in facts.items():
                with archive.open(f"{name}.npy", "w") as file:
                    np.save(file, np.array(fact))
            for name, column in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    _write_column(file, column)

    @classmethod
    def load(cls, path: PathLike) -> "Embeddings":
        """Only `paths` and `embeddings` must be there, so that other systems can write the file too."""
        try:
            with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                check_format(path, int(file.get("format", 1)), EMBEDDINGS_FORMAT, DatasetError)
                vectors = file["embeddings"].astype(np.float32, copy=False)
                paths, failed = (file.get(key, np.empty(0)).astype(str).tolist() for key in ("paths", "failed"))
                names = file["names"].astype(str).tolist() if "names" in file else None
                if vectors.ndim != 2 or len(vectors) != len(paths) or len(names or paths) != len(paths):
                    raise ValueError(f"it has {len(paths)} paths, and embeddings of shape {vectors.shape}")
                errors = file["errors"].tolist() if "errors" in file else [f"{name} failed." for name in failed]
                failures = zip(failed, errors, file.get("faceless", np.zeros(len(failed))), strict=True)
                return cls(
                    paths,
                    vectors,
                    file.get("boxes", np.full((len(paths), 4), np.nan, np.float32)),
                    file.get("coherence", np.ones(len(paths), np.float32)),
                    str(file.get("model", "")),
                    str(file.get("fingerprint", "")),
                    [Failure(name, (NoFaceError if blank else MediaError)(text)) for name, text, blank in failures],
                    names,
                )
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise DatasetError(
                f"{path} is not an .npz file with `paths` (as strings) and `embeddings`, row for row ({error})."
            ) from error


def check_embeddings_output(path: PathLike) -> None:
    """Refuse a path that cannot be written, or that holds a photo, a model or any other archive than ours."""
    check_writable(file := Path(path))
    if not file.exists() or not file.stat().st_size:
        return
    try:
        with zipfile.ZipFile(file) as archive:
            is_foreign = "embeddings.npy" not in archive.namelist()
    except zipfile.BadZipFile:
        is_foreign = file.suffix.lower() != ".npz" or is_image_file(file)
    if is_foreign:
        raise OutputError(f"{path} holds something other than embeddings, which would be lost. Name another file.")


def collect(job: ScanJob, sources: Iterable[Source], workers: Workers, journal: Journal) -> Embeddings:
    """Run the job, but not on the unchanged files that the journal already holds."""
    names: deque[str] = deque()

    def run(left: Iterable[Source]) -> Iterator[Outcome]:
        return (
            scan if isinstance(scan, Failure) else _pack(scan.people) for scan in job.run(left, "Embedding", workers)
        )

    def named(source: Source) -> Source:
        names.append(describe(source))
        return source

    spec, key = job.pipeline.model.spec, job.pipeline.settings_key
    settings = f"{key} {job.selection}" if key else None
    paths: list[str] = []
    failed: list[Failure] = []
    packed = bytearray()  # grows in place, where a list of arrays would double the peak at the end
    width = 0
    with journal:
        # A stream of images is never held whole, and so cannot be taken up again.
        listed = isinstance(sources, Sequence)
        for rows in journal.outcomes(settings, list(map(named, sources)), run) if listed else run(map(named, sources)):
            name = names.popleft()
            if isinstance(rows, Failure):
                failed.append(rows)
                continue
            if width not in (0, rows.shape[1]):
                raise ModelError(f'"{spec.name}" gave embeddings of different lengths, the last for {name}.')
            paths += [name] * len(rows)
            packed += rows.tobytes()
            width = rows.shape[1]
    table = np.frombuffer(packed, np.float32).reshape(len(paths), width or _LEADING)
    return Embeddings(paths, table[:, _LEADING:], table[:, :4], table[:, 4], spec.name, spec.fingerprint, failed)


def _pack(subjects: list[FaceTemplate]) -> np.ndarray:
    boxes = [np.full(4, np.nan) if subject.face is None else subject.face.box for subject in subjects]
    rows = [np.concatenate([box, [one.coherence], one.embedding]) for box, one in zip(boxes, subjects, strict=True)]
    return np.array(rows, np.float32)


def _write_column(file: IO[bytes], column: list[str] | np.ndarray) -> None:
    """As `numpy.save` would, but in blocks: in one array, each path takes four bytes a letter of the longest."""
    sample = np.array([max(column, key=len, default="")]) if isinstance(column, list) else column
    header = {"descr": sample.dtype.str, "fortran_order": False, "shape": (len(column), *sample.shape[1:])}
    np.lib.format.write_array_header_1_0(file, header)
    for start in range(0, len(column), _ROWS_AT_ONCE):
        file.write(np.asarray(column[start : start + _ROWS_AT_ONCE], sample.dtype).tobytes())
