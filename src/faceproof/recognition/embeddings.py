"""A table of embeddings: how a batch fills it, and its `.npz` file."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from faceproof.errors import DatasetError, Failure, MediaError, ModelError, NoFaceError
from faceproof.media.files import PathLike, atomic_path
from faceproof.media.images import Source, describe
from faceproof.recognition.jobs import ScanJob
from faceproof.recognition.journal import Journal
from faceproof.recognition.subjects import Subject

EMBEDDINGS_FORMAT = 1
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
        arrays = {
            "format": np.array(EMBEDDINGS_FORMAT),
            "paths": np.array(self.paths, str),
            "embeddings": self.embeddings,
            "boxes": self.boxes,
            "coherence": self.coherence,
            "model": np.array(self.model),
            "fingerprint": np.array(self.fingerprint),
            "failed": np.array([failure.path for failure in self.failed], str),
            "errors": np.array([str(failure.error) for failure in self.failed], str),
            "faceless": np.array([isinstance(failure.error, NoFaceError) for failure in self.failed], bool),
        }
        if self.names is not None:
            arrays["names"] = np.array(self.names, str)
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: PathLike) -> "Embeddings":
        try:
            with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                if (version := int(file["format"])) > EMBEDDINGS_FORMAT:
                    raise DatasetError(f"{path} has embeddings format {version}, which is too new. Upgrade faceproof.")
                failures = zip(file["failed"].tolist(), file["errors"].tolist(), file["faceless"], strict=True)
                return cls(
                    file["paths"].tolist(),
                    file["embeddings"],
                    file["boxes"],
                    file["coherence"],
                    str(file["model"]),
                    str(file["fingerprint"]),
                    [Failure(name, (NoFaceError if blank else MediaError)(text)) for name, text, blank in failures],
                    file["names"].tolist() if "names" in file else None,
                )
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise DatasetError(f"{path} is not a file that `faceproof embed` wrote ({error}).") from error


def collect(job: ScanJob, sources: Iterable[Source], workers: int | None, journal: Journal) -> Embeddings:
    """Run the job, but not on the unchanged files that the journal already holds."""
    spec = job.pipeline.model.spec
    paths: list[str] = []
    failed: list[Failure] = []
    packed = bytearray()  # grows in place, where a list of arrays would double the peak at the end
    width = 0
    with journal:
        for name, rows in _rows(job, sources, workers, journal):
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


def _rows(
    job: ScanJob, sources: Iterable[Source], workers: int | None, journal: Journal
) -> Iterator[tuple[str, np.ndarray | Failure]]:
    if not isinstance(sources, Sequence):  # a stream of images is never held whole, and cannot be taken up again
        for scan in job.run(sources, "Embedding", workers):
            yield scan.path, scan if isinstance(scan, Failure) else _pack(scan.subjects)
        return
    done = journal.read()
    keys = [_file_key(source) for source in sources]
    fresh = job.run(
        [source for source, key in zip(sources, keys, strict=True) if key not in done], "Embedding", workers
    )
    for source, key in zip(sources, keys, strict=True):
        if key in done:
            count = int.from_bytes(done[key][:4])
            yield describe(source), np.frombuffer(done[key], np.float32, offset=4).reshape(count, -1)
        elif isinstance(scan := next(fresh), Failure):
            yield scan.path, scan
        else:
            rows = _pack(scan.subjects)
            if key:
                journal.add(key, len(rows).to_bytes(4) + rows.tobytes())
            yield scan.path, rows
    next(fresh, None)  # lets the workers and the progress bar finish


def _pack(subjects: list[Subject]) -> np.ndarray:
    boxes = [np.full(4, np.nan) if subject.face is None else subject.face.box for subject in subjects]
    rows = [np.concatenate([box, [one.coherence], one.embedding]) for box, one in zip(boxes, subjects, strict=True)]
    return np.array(rows, np.float32)


def _file_key(source: Source) -> bytes:
    """Changes when the file does. Empty for what is no file."""
    if not isinstance(source, str | os.PathLike):
        return b""
    try:
        status = Path(source).stat()
    except (OSError, ValueError):
        return b""
    return os.fsencode(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {Path(source).absolute()}")
