"""The table of embeddings, the job that fills it, and its `.npz` file."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from faceproof.errors import DatasetError, Failure, MediaError, ModelError, NoFaceError, OutputError, check_format
from faceproof.media.discovery import Sources
from faceproof.media.images import is_image_file
from faceproof.media.inputs import Source, describe
from faceproof.media.opening import change_key
from faceproof.parallel.workers import Workers
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import ScanJob, expand_sources
from faceproof.storage.files import PathLike, atomic_path, check_writable
from faceproof.storage.journal import Journal

EMBEDDINGS_FORMAT = 1
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Embeddings:
    """A table with a row for each face, as `Recognizer.embed_many` gives it.

    Attributes:
        paths: The source of each row. A source with several faces has several rows.
        embeddings: Float32 unit vectors (N, D).
        boxes: Each face's (x1, y1, x2, y2) in pixels of its source, as an array (N, 4). It is NaN where there is no
            box, as for an input that was a crop already.
        coherence: For each row (N,), the length of the mean of the pooled unit vectors. It is 1 for a photo.
        model: The name of the model.
        fingerprint: A hash of the model's weights and pre-processing. Only tables that share it can be compared.
        failed: The sources that gave no face, each with its `path` and `error`.
        names: In a gallery's export, the person of each row. Otherwise it is None.
    """

    paths: list[str]
    embeddings: np.ndarray
    boxes: np.ndarray
    coherence: np.ndarray
    model: str
    fingerprint: str
    failed: list[Failure] = field(default_factory=list)
    names: list[str] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file that `numpy.load` opens without pickle, and that only its owner can read.

        Args:
            path: The file. An earlier table of embeddings is replaced.

        Raises:
            OutputError: The file cannot be written, or it holds something other than embeddings.
        """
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
        """Read an `.npz` file that `save` or another system wrote.

        Args:
            path: The file. Only its arrays `paths` and `embeddings` are required.

        Returns:
            The table.

        Raises:
            DatasetError: The file cannot be read, lacks those arrays, or has a newer format.

        Example:
            >>> table = faceproof.Embeddings.load("photos.npz")
            >>> similarities = table.embeddings @ table.embeddings.T
        """
        try:
            with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                check_format(path, int(file.get("format", 1)), EMBEDDINGS_FORMAT, DatasetError)
                vectors = file["embeddings"].astype(np.float32, copy=False)
                paths, failed = (file.get(key, np.empty(0)).astype(str).tolist() for key in ("paths", "failed"))
                names = file["names"].astype(str).tolist() if "names" in file else None
                if vectors.ndim != 2 or len(vectors) != len(paths) or len(names or paths) != len(paths):
                    raise ValueError(f"it has {len(paths)} paths, and embeddings of shape {vectors.shape}")
                errors = file["errors"].tolist() if "errors" in file else [f"{name} failed." for name in failed]
                faceless = file.get("faceless", np.zeros(len(failed), bool))
                failures = [
                    Failure(name, NoFaceError(message) if is_faceless else MediaError(message))
                    for name, message, is_faceless in zip(failed, errors, faceless, strict=True)
                ]
                boxes = file.get("boxes", np.full((len(paths), 4), np.nan, np.float32))
                coherence = file.get("coherence", np.ones(len(paths), np.float32))
                model, fingerprint = str(file.get("model", "")), str(file.get("fingerprint", ""))
                return cls(paths, vectors, boxes, coherence, model, fingerprint, failures, names)
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise DatasetError(
                f"{path} is not an .npz file with `paths` (as strings) and `embeddings`, row for row ({error})."
            ) from error


def check_embeddings_output(path: PathLike) -> None:
    """Refuse a path that cannot be written, or that holds a photo, a model or any other archive than ours."""
    file = Path(path)
    check_writable(file)
    if not file.exists() or not file.stat().st_size:
        return
    try:
        with zipfile.ZipFile(file) as archive:
            is_foreign = "embeddings.npy" not in archive.namelist()
    except zipfile.BadZipFile:
        is_foreign = file.suffix.lower() != ".npz" or is_image_file(file)
    if is_foreign:
        raise OutputError(f"{path} holds something other than embeddings, which would be lost. Name another file.")


@dataclass(frozen=True, eq=False)
class _SourceRows:
    """The rows of one source, all in float32."""

    embeddings: np.ndarray
    boxes: np.ndarray
    coherence: np.ndarray

    @classmethod
    def of(cls, people: list[FaceTemplate]) -> "_SourceRows":
        return cls(
            np.array([person.embedding for person in people], np.float32),
            np.array([np.full(4, np.nan) if person.face is None else person.face.box for person in people], np.float32),
            np.array([person.coherence for person in people], np.float32),
        )


def collect(job: ScanJob, sources: Sources, workers: Workers, journal: Journal) -> Embeddings:
    """Run the job into a table, but not on the unchanged files that the journal already holds."""
    spec = job.pipeline.model.spec
    paths: list[str] = []
    failed: list[Failure] = []
    # These grow in place, where lists of arrays would double the peak of memory when they are joined.
    embeddings, boxes, coherence = bytearray(), bytearray(), bytearray()
    dimensions = 0
    with journal:
        for name, rows in _named_rows(job, expand_sources(sources), workers, journal):
            if isinstance(rows, Failure):
                failed.append(rows)
                continue
            if dimensions not in (0, rows.embeddings.shape[1]):
                raise ModelError(f'"{spec.name}" gave embeddings of different lengths, the last for {name}.')
            dimensions = rows.embeddings.shape[1]
            paths += [name] * len(rows.embeddings)
            embeddings += rows.embeddings.tobytes()
            boxes += rows.boxes.tobytes()
            coherence += rows.coherence.tobytes()
    vectors = np.frombuffer(embeddings, np.float32).reshape(len(paths), dimensions)
    corners = np.frombuffer(boxes, np.float32).reshape(len(paths), 4)
    lengths = np.frombuffer(coherence, np.float32)
    return Embeddings(paths, vectors, corners, lengths, spec.name, spec.fingerprint, failed)


def _named_rows(
    job: ScanJob, sources: Iterable[Source], workers: Workers, journal: Journal
) -> Iterator[tuple[str, _SourceRows | Failure]]:
    def compute(missing: Iterable[Source]) -> Iterator[_SourceRows | Failure]:
        for scan in job.run(missing, "Embedding", workers):
            yield scan if isinstance(scan, Failure) else _SourceRows.of(scan.people)

    if isinstance(sources, Sequence):
        key = job.pipeline.settings_key
        settings = (key, job.selection) if key else None
        results = journal.results(_SourceRows, settings, sources, map(change_key, sources), compute)
        yield from zip(map(describe, sources), results, strict=True)
    else:  # A stream of images is never held whole, and so cannot be resumed.
        for scan in job.run(sources, "Embedding", workers):
            yield scan.path, scan if isinstance(scan, Failure) else _SourceRows.of(scan.people)


def _write_column(file: IO[bytes], column: list[str] | np.ndarray) -> None:
    """Write as `numpy.save` does, but in blocks. One array would pad every path to the longest, in UTF-32."""
    sample = np.array([max(column, key=len, default="")]) if isinstance(column, list) else column
    header = {"descr": sample.dtype.str, "fortran_order": False, "shape": (len(column), *sample.shape[1:])}
    np.lib.format.write_array_header_1_0(file, header)
    for start in range(0, len(column), _ROWS_AT_ONCE):
        file.write(np.asarray(column[start : start + _ROWS_AT_ONCE], sample.dtype).tobytes())
