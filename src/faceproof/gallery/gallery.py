"""Enrol people and find them again."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from faceproof.errors import Failure, GalleryError, MediaError, NoFaceError, UsageError
from faceproof.gallery.results import (
    Candidate,
    Enrolled,
    Enrolment,
    Identification,
    Identified,
    join_by_name,
)
from faceproof.gallery.search import nearest_people
from faceproof.gallery.store import Person, Store, StoredModel, name_key
from faceproof.media.discovery import Sources, expand, is_folder, labelled_media
from faceproof.media.images import Source, describe
from faceproof.media.sources import content_digest
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import DEFAULT_EVERY, ScanJob, check_every
from faceproof.recognition.quality import POOR_QUALITY
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.catalog import ROBUST_MODELS
from faceproof.storage.files import PathLike, write_csv

DEFAULT_TOP = 3


class Gallery:
    """People's embeddings in one SQLite file, tied to the model that enrolled them. No photo is stored.

    Without a `recognizer`, the built-in one is loaded when it is first needed: `people`, `remove` and `export` need
    none. With `create=False`, a missing or empty file is an error.
    """

    def __init__(self, path: PathLike, recognizer: Recognizer | None = None, *, create: bool = True) -> None:
        self._store = Store(path, create=create)
        self._given = recognizer
        try:
            if recognizer is not None:
                self._check_model(self._store.model())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @property
    def model(self) -> str | None:
        """The name of the model that enrolled this gallery; None before the first face."""
        stored = self._store.model()
        return stored.name if stored else None

    def people(self) -> list[Person]:
        return self._store.people()

    def add(self, name: str, sources: Sources) -> Enrolment:
        """Enrol the most prominent face of each photo, and the main person of each video, under `name`."""
        name_key(name)
        with self._store.kept_open():
            return self._enrol([(name, source) for source in expand(sources)], Enrolment())

    def add_folders(self, *folders: PathLike) -> Enrolment:
        """Enrol each sub-folder as the person whom it is named after."""
        labelled, report = [], Enrolment()
        for folder in folders:
            if not Path(folder).exists():
                raise MediaError(f"{folder} does not exist.")
            people, loose = labelled_media(folder) if is_folder(folder) else ([], [])
            if not people:
                raise GalleryError(f"{folder} has no sub-folders with photos. If it shows one person, pass --name.")
            labelled += people
            stray = "is in no person's folder. Move it into one, or enrol it with --name."
            report.failed.extend(Failure(path, MediaError(f"{path} {stray}")) for path in loose)
        with self._store.kept_open():
            return self._enrol(labelled, report)

    def add_embeddings(self, names: Sequence[str], embeddings: np.ndarray) -> int:
        """Enrol vectors (N, D) that this gallery's model gave, all or none. Returns how many were new."""
        vectors = _unit_rows(embeddings)
        if isinstance(names, str) or len(names) != len(vectors):
            raise UsageError(f"{len(vectors)} embeddings need a list of as many names.")
        with self._store.write():
            self._claim(vectors.shape[1])
            added = 0
            for name, vector in progress(zip(names, vectors, strict=True), "Enrolling", total=len(names), unit="face"):
                digest = hashlib.sha256(vector).digest()
                if not self._is_stored(name, digest, "An embedding"):
                    self._store.insert(name, digest, "<embedding>", vector, 1.0)
                    added += 1
        return added

    def remove(self, *names: str) -> int:
        """Erase these people from the file, all or none. Returns the number of faces erased."""
        return self._store.erase(list(names))

    def export(self, path: PathLike) -> int:
        """Write every face, as `.npz` in `embed`'s format with `names`, or as `.csv`. Returns their number."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".npz", ".csv") or Path(path).resolve() == self._store.path.resolve():
            raise UsageError(f"{path} must end in .npz or .csv, and not be the gallery itself.")
        contents, labels = self._store.read(lambda: (self._store.contents(), self._store.labels()))
        faces, model = contents.faces, contents.model
        if suffix == ".csv":
            header = ["name", "path", "coherence", *(f"e{index}" for index in range(faces.embeddings.shape[1]))]
            rows = zip(labels, faces.coherence, faces.embeddings, strict=True)
            write_csv(path, header, ([*label, coherence, *vector] for label, coherence, vector in rows))
        else:
            names, paths = [name for name, _ in labels], [source for _, source in labels]
            boxes = np.full((len(labels), 4), np.nan, np.float32)
            identity = (model.name, model.fingerprint) if model else ("", "")
            Embeddings(paths, faces.embeddings, boxes, faces.coherence, *identity, names=names).save(path)
        return len(labels)

    def identify(
        self,
        source: Source,
        *,
        top: int = DEFAULT_TOP,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
        every: float = DEFAULT_EVERY,
    ) -> list[Identification]:
        """Who is in this photo or video, the most prominent first; an empty list if it shows no face.

        At most the share `fpir` of strangers gets a name, whatever the gallery's size.
        """
        if is_folder(source):
            raise UsageError(f"{describe(source)} is a folder. Use identify_many for it.")
        (result,) = self.identify_many([source], top=top, fpir=fpir, threshold=threshold, every=every)
        if isinstance(result, Failure) and not isinstance(result.error, NoFaceError):
            raise result.error
        return [] if isinstance(result, Failure) else result.faces

    def identify_many(
        self,
        sources: Sources,
        *,
        top: int = DEFAULT_TOP,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
        every: float = DEFAULT_EVERY,
        tracks: bool = False,
    ) -> Iterator[Identified | Failure]:
        """`identify` for each photo or video, in order. With `tracks`, people in videos keep their boxes."""
        self._search([], top, fpir, threshold)  # refuses a wrong call before any work
        job = ScanJob(self._backend.pipeline, "all", check_every(every), tracks, threshold)

        def identified() -> Iterator[Identified | Failure]:
            for scan in self._backend.run(job, sources, "Identifying"):
                if isinstance(scan, Failure):
                    yield scan
                    continue
                faces = self._search(scan.people, top, fpir, threshold)
                yield Identified(scan.path, join_by_name(faces, 1.5 * every) if faces[0].times else faces)

        return identified()

    def search(
        self,
        embeddings: np.ndarray,
        *,
        top: int = DEFAULT_TOP,
        fpir: float = DEFAULT_FPIR,
        threshold: float | None = None,
    ) -> list[Identification]:
        """`identify` for vectors (N, D) of single faces."""
        return self._search([FaceTemplate(vector) for vector in _unit_rows(embeddings)], top, fpir, threshold)

    @property
    def _backend(self) -> Backend:
        self._given = self._given or Recognizer()
        return backend_of(self._given)

    def _search(
        self, subjects: list[FaceTemplate], top: int, fpir: float, threshold: float | None
    ) -> list[Identification]:
        if top < 1:
            raise UsageError(f"The number of candidates must be at least 1, not {top}.")
        contents = self._store.contents()
        self._check_model(contents.model, *{len(subject.embedding) for subject in subjects})
        faces = contents.faces
        point = self._backend.operating_point(fpir, threshold, len(faces.people))
        nearest = nearest_people(faces, np.array([subject.embedding for subject in subjects]), top)
        results = []
        for subject, rows in zip(subjects, nearest, strict=True):
            candidates = [
                Candidate(
                    contents.names[int(faces.people[row])],
                    min(float(faces.embeddings[row] @ subject.embedding), 1.0),
                    point.threshold / (subject.coherence * float(faces.coherence[row])),
                )
                for row in rows
            ]
            name = candidates[0].name if candidates and candidates[0].match else None
            found = Identification(
                name, candidates, point.rate, point.extrapolated, subject.face, inpainted=subject.inpainted
            )
            results.append(replace(found, time=subject.time, times=subject.times, track=subject.track))
        return results

    def _enrol(self, labelled: Sequence[tuple[str, Source]], report: Enrolment) -> Enrolment:
        """Each face is committed alone, and stored content is not read again: a killed run loses nothing."""
        self._check_model(self._store.model())
        waiting = deque(self._not_yet_stored(labelled, report))
        job = ScanJob(self._backend.pipeline, "counted")
        for scan in job.run([source for _, source, _ in waiting], "Enrolling", self._backend.workers):
            name, _, digest = waiting.popleft()
            if isinstance(scan, Failure):
                report.failed.append(scan)
                continue
            subject = scan.people[0]
            with self._store.write():
                self._claim(len(subject.embedding))
                # Again, for a copy earlier in this run, or another process's.
                if self._is_new(name, digest, scan.path, report):
                    self._store.insert(name, digest, scan.path, subject.embedding, subject.coherence)
                    warning = _warning(scan.path, subject)
                    face = Enrolled(name, scan.path, subject.face, subject.faces_seen, subject.quality, warning)
                    report.added.append(replace(face, inpainted=subject.inpainted))
        return report

    def _not_yet_stored(
        self, labelled: Sequence[tuple[str, Source]], report: Enrolment
    ) -> Iterable[tuple[str, Source, bytes]]:
        for name, source in progress(labelled, "Checking"):
            try:
                digest = content_digest(source)
            except MediaError as error:
                report.failed.append(Failure(describe(source), error))
                continue
            if self._is_new(name, digest, describe(source), report):
                yield name, source, digest

    def _is_new(self, name: str, digest: bytes, path: str, report: Enrolment) -> bool:
        """If not, the report says why."""
        try:
            if not self._is_stored(name, digest, path):
                return True
            report.skipped.append(path)
        except _EnrolmentError as error:
            report.failed.append(Failure(path, error))
        return False

    def _is_stored(self, name: str, digest: bytes, what: str) -> bool:
        try:
            key = name_key(name)
        except GalleryError as error:
            raise _EnrolmentError(str(error)) from error
        owner = self._store.owner(digest)
        if owner is not None and name_key(owner) != key:
            raise _EnrolmentError(f'{what} is already enrolled as "{owner}", so it cannot also be "{name}".')
        return owner is not None

    def _claim(self, dimensions: int) -> None:
        """Tie a new gallery to this model, inside the transaction of its first face."""
        if self._store.model() is None:
            model, spec = self._backend.model, self._backend.model.spec
            self._store.set_model(StoredModel(spec.name, spec.source, spec.fingerprint, model.witness, dimensions))
        self._check_model(self._store.model(), dimensions)

    def _check_model(self, stored: StoredModel | None, *dimensions: int) -> None:
        model, path = self._backend.model, self._store.path
        if stored is None:
            return
        if not model.shares_space(stored.fingerprint, stored.witness):
            if stored.name == model.spec.name:
                cause = f'other weights or another pre-processing of "{stored.name}". Use those'
            else:
                option = "--robust" if stored.source in ROBUST_MODELS.values() else f"--model {stored.source}"
                cause = f'model "{stored.name}", not "{model.spec.name}". Pass {option}'
            raise GalleryError(f"{path} was enrolled with {cause}, or enrol the photos into a new gallery.")
        for length in set(dimensions) - {stored.dimensions}:
            raise GalleryError(f"{path} holds embeddings of {stored.dimensions} numbers, not of {length}.")


class _EnrolmentError(GalleryError):
    """The fault of one item, and not of the gallery."""


def _warning(path: str, subject: FaceTemplate) -> str | None:
    if subject.quality >= POOR_QUALITY:
        return None
    return (
        f"The face in {path} looks {subject.fault} (quality {subject.quality:.2f}), so it may be missed or mistaken. "
        "Add a sharp, frontal and evenly lit photo."
    )


def _unit_rows(embeddings: np.ndarray) -> np.ndarray:
    vectors = np.atleast_2d(np.asarray(embeddings, np.float32))
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    if vectors.ndim != 2 or not (np.isfinite(norms).all() and norms.all()):
        raise UsageError("Embeddings must be an array (N, D) of finite vectors, none of them zero.")
    return np.divide(vectors, norms[:, None], order="C")
