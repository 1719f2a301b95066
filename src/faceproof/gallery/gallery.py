"""Enrol people and find them again."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from faceproof.errors import Failure, GalleryError, MediaError, NoFaceError, UsageError
from faceproof.gallery.contents import StoredModel
from faceproof.gallery.enrolled_recognizer import check_model, enrolled_recognizer, warn_of_other_detector
from faceproof.gallery.record import describe_model, read_record
from faceproof.gallery.results import Candidate, Enrolled, Enrolment, Identification, Identified, Person, join_by_name
from faceproof.gallery.search import nearest_people, thresholds_of
from faceproof.gallery.store import Store, name_key
from faceproof.media.discovery import Sources, expand, is_folder, labelled_media
from faceproof.media.inputs import Source, describe
from faceproof.media.opening import content_digest
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import DEFAULT_EVERY, ScanJob, check_every
from faceproof.recognition.quality import POOR_QUALITY
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike, write_csv

DEFAULT_TOP = 3

_OWN_THRESHOLD_DEPTH = 5  # A less similar person may match where a more similar one does not, so this many are tried.


class Gallery:
    """People's embeddings in one SQLite file, tied to the model that enrolled them. No photo is stored.

    Threads and processes may share a gallery, and each search sees all changes that were committed before it.

    Args:
        path: The gallery's file.
        recognizer: The recogniser that enrols and searches. By default it has the model, spec and detector of the first
            enrolment, and a new gallery takes the built-in one. It is loaded when it is first needed; `people`,
            `remove` and `export` need none. A model that is code must be given, as opening a file never runs code.
        create: Whether a missing or empty file becomes a new gallery, which only its owner may read.

    Raises:
        GalleryError: The file is no gallery, is missing while `create` is false, or was enrolled with another model.
            Every method raises it too if the file cannot be read or written, or if it needs the gallery's own model or
            detector and that cannot be loaded.

    Example:
        >>> with faceproof.Gallery("staff.db") as gallery:
        ...     report = gallery.add("Ada", ["ada1.jpg", "ada2.jpg"])
        ...     names = [person.name for person in gallery.identify("lobby.jpg")]
    """

    def __init__(self, path: PathLike, recognizer: Recognizer | None = None, *, create: bool = True) -> None:
        self._store = Store(path, create=create)
        self._given = None if recognizer is None else backend_of(recognizer)
        self._loaded: tuple[object, Backend] | None = None  # The first is the `_identity` that it was loaded for.
        if self._given is not None:
            self._checked_backend(self._store.model())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the faces that are held in memory. The gallery cannot be used afterwards."""
        self._store.close()

    @property
    def model(self) -> str | None:
        """The name of the model that enrolled this gallery, or None before the first face."""
        stored = self._store.model()
        return stored.name if stored else None

    @property
    def detector(self) -> str | None:
        """The name or file of the first enrolment's detector, "none" if that used none, or None if none is recorded."""
        stored = self._store.model()
        return read_record(self._store.path, stored).detector if stored else None

    def people(self) -> list[Person]:
        """Return everyone who is enrolled, sorted by name."""
        return self._store.people()

    def add(self, name: str, sources: Sources) -> Enrolment:
        """Enrol the most prominent face of each photo, and the main person of each video, under one name.

        Each face is committed alone, and what is stored already is skipped. So repeating an interrupted call
        finishes it.

        Args:
            name: The person's name, of 1 to 1,000 characters.
            sources: A photo, a video or a folder of them, or a list of those.

        Returns:
            What became of each source. Check its `failed`, as a bad photo raises nothing.

        Raises:
            GalleryError: The name is not valid, or the gallery was enrolled with another model.
        """
        name_key(name)
        return self._enrol([(name, source) for source in expand(sources)], Enrolment())

    def add_folders(self, *folders: PathLike) -> Enrolment:
        """Enrol each sub-folder as the person whom it is named after, as `add` does.

        Args:
            *folders: Folders that hold one sub-folder of photos or videos for each person.

        Returns:
            What became of each file. A file that lies in no person's folder is in `failed`.

        Raises:
            MediaError: A folder does not exist.
            GalleryError: A folder has no sub-folders with photos.
        """
        labelled, report = [], Enrolment()
        for folder in folders:
            if not Path(folder).exists():
                raise MediaError(f"{folder} does not exist.")
            people, loose = labelled_media(folder) if is_folder(folder) else ([], [])
            if not people:
                raise GalleryError(f"{folder} has no sub-folders with photos. If it shows one person, pass --name.")
            labelled += people
            cause = "is in no person's folder. Move it into one, or enrol it with --name."
            report.failed.extend(Failure(path, MediaError(f"{path} {cause}")) for path in loose)
        return self._enrol(labelled, report)

    def add_embeddings(self, names: Sequence[str], embeddings: np.ndarray) -> int:
        """Enrol embeddings that this gallery's model gave. Either all of them are stored, or none.

        Args:
            names: A name for each embedding. Names may repeat.
            embeddings: An array (N, D). Its rows are scaled to unit length.

        Returns:
            The number of embeddings that were not stored already.

        Raises:
            UsageError: The names and embeddings differ in number, or an embedding is zero or not finite.
            GalleryError: A name is not valid, D is not the gallery's, or an embedding is stored under another name.
        """
        vectors = _unit_rows(embeddings)
        if isinstance(names, str) or len(names) != len(vectors):
            raise UsageError(f"{len(vectors)} embeddings need a list of as many names.")
        backend = self._checked_backend(self._store.model())
        with self._store.database.write():
            self._bind_model(backend, vectors.shape[1])
            added = 0
            for name, vector in progress(zip(names, vectors, strict=True), "Enrolling", total=len(names), unit="face"):
                digest = hashlib.sha256(vector).digest()
                owner = self._store.owner(digest)
                _check_name(name, owner, "An embedding")
                if owner is None:
                    self._store.insert(name, digest, "<embedding>", vector, 1.0)
                    added += 1
        return added

    def remove(self, *names: str) -> int:
        """Erase people, and overwrite their data on the disk. Either all of them are removed, or none.

        If the disk is too full for the file to be rewritten, they are removed with a `FaceproofWarning`.

        Args:
            *names: The names under which they are enrolled.

        Returns:
            The number of faces that were erased.

        Raises:
            GalleryError: A name is not enrolled, and nobody was removed. Or they were removed, but another program
                still reads the old data, so that it cannot be overwritten yet. The message says which.
        """
        return self._store.erase(list(names))

    def export(self, path: PathLike) -> int:
        """Write every face's name, source and embedding to a file that only its owner may read.

        Args:
            path: A `.npz` file, which `Embeddings.load` reads, or a `.csv` file.

        Returns:
            The number of faces that were written.

        Raises:
            UsageError: The path has another suffix, or is the gallery itself.
            OutputError: The file cannot be written.
        """
        suffix = Path(path).suffix.lower()
        if suffix not in (".npz", ".csv") or Path(path).resolve() == self._store.path.resolve():
            raise UsageError(f"{path} must end in .npz or .csv, and not be the gallery itself.")
        contents, labels = self._store.labelled_contents()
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
        """Find out who is in a photo or a video.

        Args:
            source: A photo or a video, in any form that `Recognizer.embed` takes for one.
            top: The number of candidates to list for each face.
            fpir: The false positive identification rate: at most this share of strangers gets a name, whatever the
                gallery's size.
            threshold: The cosine similarity that a match needs, in place of `fpir`.
            every: In a video, the seconds between the frames that are looked at.

        Returns:
            An answer for each face or person, the most prominent first. The list is empty if no face is found.

        Raises:
            MediaError: The source cannot be read.
            UsageError: The source is a folder, or an option is out of its range.
            CalibrationError: The model has no calibration, and no threshold is given.
            GalleryError: The gallery was enrolled with another model.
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
        """Find out who is in each of many photos or videos. The work is done while the result is iterated.

        `top`, `fpir`, `threshold` and `every` are as in `identify`, and wrong values are refused at once.

        Args:
            sources: Photos, videos and folders of them.
            tracks: Whether each person in a video gets a `track` with their box in each sampled frame.

        Returns:
            For each source in order, its `Identified`, or a `Failure` if it cannot be read or shows no face.
        """
        backend = self._detecting_backend()
        self._search([], top, fpir, threshold, backend)  # refuses a wrong call before any work
        job = ScanJob(backend.pipeline, "all", check_every(every), tracks, threshold)

        def identified() -> Iterator[Identified | Failure]:
            for scan in backend.run(job, sources, "Identifying"):
                if isinstance(scan, Failure):
                    yield scan
                    continue
                faces = self._search(scan.people, top, fpir, threshold, backend)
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
        """Find out whose embeddings these are. The gallery's faces stay in memory until its file changes.

        `top`, `fpir` and `threshold` are as in `identify`.

        Args:
            embeddings: An array (N, D) or (D,) that this gallery's model gave for single faces.

        Returns:
            An answer for each embedding, in order.

        Raises:
            UsageError: An embedding is zero or not finite.
            GalleryError: D is not the gallery's, or the gallery was enrolled with another model.
        """
        return self._search([FaceTemplate(vector) for vector in _unit_rows(embeddings)], top, fpir, threshold)

    def _checked_backend(self, stored: StoredModel | None) -> Backend:
        """Return the given recogniser, or else the gallery's own, which changes if the file is replaced."""
        backend, loaded = self._given, self._loaded
        if backend is None:
            if loaded is None or loaded[0] != _identity(stored):
                recognizer = Recognizer() if stored is None else enrolled_recognizer(self._store.path, stored)
                loaded = self._loaded = _identity(stored), backend_of(recognizer)
            backend = loaded[1]
        check_model(self._store.path, stored, backend)
        return backend

    def _detecting_backend(self) -> Backend:
        stored = self._store.model()
        backend = self._checked_backend(stored)
        warn_of_other_detector(self._store.path, stored, backend)
        return backend

    def _search(
        self,
        queries: list[FaceTemplate],
        top: int,
        fpir: float,
        threshold: float | None,
        backend: Backend | None = None,  # This is the one that embedded the queries, if they were embedded here.
    ) -> list[Identification]:
        if top < 1:
            raise UsageError(f"The number of candidates must be at least 1, not {top}.")
        contents = self._store.contents.get()
        backend = backend or self._checked_backend(contents.model)
        check_model(self._store.path, contents.model, backend, *{len(query.embedding) for query in queries})
        faces = contents.faces
        point = backend.operating_point(fpir, threshold, len(faces.people))
        if point.mixture and point.mixture.weights.shape[1] != faces.embeddings.shape[1]:
            point = replace(
                point, score=None
            )  # `add_embeddings` takes any vectors, but a cohort fits only its model's.
        depth = max(top, _OWN_THRESHOLD_DEPTH) if point.mixture else top
        nearest = nearest_people(faces, np.array([query.embedding for query in queries]), depth)
        results = []
        for query, rows, thresholds in zip(
            queries, nearest, thresholds_of(point, faces, queries, nearest), strict=True
        ):
            candidates = [
                Candidate(
                    contents.names[int(faces.people[row])],
                    min(float(faces.embeddings[row] @ query.embedding), 1.0),
                    needed / (query.coherence * float(faces.coherence[row])),
                )
                for row, needed in zip(rows, thresholds.tolist(), strict=True)
            ]
            candidates = sorted(candidates, key=lambda candidate: not candidate.match)[:top]
            name = candidates[0].name if candidates and candidates[0].match else None
            details = (query.face, query.time, query.times, query.track, query.inpainted)
            results.append(Identification(name, candidates, point.rate, point.extrapolated, *details))
        return results

    def _enrol(self, labelled: Sequence[tuple[str, Source]], report: Enrolment) -> Enrolment:
        with self._store.database.kept_open():
            backend = self._detecting_backend()
            waiting = list(self._not_yet_stored(labelled, report))
            job = ScanJob(backend.pipeline, "counted")
            scans = job.run([source for _, source, _ in waiting], "Enrolling", backend.workers)
            for (name, _, digest), scan in zip(waiting, scans, strict=True):
                if isinstance(scan, Failure):
                    report.failed.append(scan)
                    continue
                template = scan.people[0]
                if backend.may_be_no_face(template):
                    message = (
                        f"What was found in {scan.path} may be no face, as it is doubtful and of very poor quality. "
                        "Use a better photo, or set --min-score to enrol it anyway."
                    )
                    report.failed.append(Failure(scan.path, NoFaceError(message)))
                    continue
                with self._store.database.write():
                    self._bind_model(backend, len(template.embedding))
                    # A copy may have been stored meanwhile, by this call or by another process.
                    if self._is_new(name, digest, scan.path, report):
                        self._store.insert(name, digest, scan.path, template.embedding, template.coherence)
                        report.added.append(_enrolled(name, scan.path, template))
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
        """Return whether this content may be stored. If not, it is added to the report's `skipped` or `failed`."""
        owner = self._store.owner(digest)
        try:
            _check_name(name, owner, path)
        except GalleryError as error:
            report.failed.append(Failure(path, error))
            return False
        if owner is not None:
            report.skipped.append(path)
        return owner is None

    def _bind_model(self, backend: Backend, dimensions: int) -> None:
        """Tie a new gallery to this recogniser, inside the transaction of its first face."""
        if self._store.model() is None:
            self._store.set_model(describe_model(backend, dimensions))
            self._loaded = _identity(self._store.model()), backend
        check_model(self._store.path, self._store.model(), backend, dimensions)


def _identity(stored: StoredModel | None) -> object:
    return stored and (stored.source, stored.fingerprint, stored.record)


def _check_name(name: str, owner: str | None, source: str) -> None:
    """Refuse a name that is not valid, or that differs from the one under which the source is enrolled already."""
    key = name_key(name)
    if owner is not None and name_key(owner) != key:
        raise GalleryError(f'{source} is already enrolled as "{owner}", so it cannot also be "{name}".')


def _enrolled(name: str, path: str, template: FaceTemplate) -> Enrolled:
    warning = None
    if template.quality < POOR_QUALITY:
        warning = (
            f"The face in {path} looks {template.fault} (quality {template.quality:.2f}), so it may be missed or "
            "mistaken. Add a sharp, frontal and evenly lit photo."
        )
    return Enrolled(name, path, template.face, template.faces_seen, template.quality, warning, template.inpainted)


def _unit_rows(embeddings: np.ndarray) -> np.ndarray:
    vectors = np.atleast_2d(np.asarray(embeddings, np.float32))
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    if vectors.ndim != 2 or not (np.isfinite(norms).all() and norms.all()):
        raise UsageError("Embeddings must be an array (N, D) of finite vectors, none of them zero.")
    return np.divide(vectors, norms[:, None], order="C")
