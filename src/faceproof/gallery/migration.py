"""Carry a gallery's people over to another model, by embedding their photos or their stored crops again."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from faceproof.errors import Failure, GalleryError, MediaError, OutputError
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.origins import EMBEDDING_SOURCE, Origin
from faceproof.gallery.results import StoredFace
from faceproof.gallery.store import Store
from faceproof.geometry.faces import Face
from faceproof.media.discovery import find_media, is_folder
from faceproof.media.inputs import NamedSource, Source
from faceproof.media.opening import content_digest
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.boxes import BoxedPhoto
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import ScanJob
from faceproof.storage.files import PathLike, absolute_path, atomic_path, check_writable
from faceproof.storage.journal import cached_journal


@dataclass(frozen=True, eq=False)
class Migrated:
    """The result of `Gallery.migrate`.

    Attributes:
        faces: The number of faces in the new gallery. Each has the id that it had in the old one.
        from_crops: How many of them were embedded from stored crops, as their photos were not found.
        failed: The faces that could not be carried over. Each error names the face, the person and the cause.
        lost_people: The names of those of whom no face was carried over.
    """

    faces: int
    from_crops: int
    failed: list[Failure]
    lost_people: list[str]

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        return vars(self) | {"failed": [failure.to_dict() for failure in self.failed]}


@dataclass(frozen=True, eq=False)
class _Plan:
    face: StoredFace
    origin: Origin
    photo: str | None  # Without a photo, the stored crop is embedded.


@dataclass(frozen=True, eq=False)
class _Embedded:
    """A face in float32, as a journal keeps it. What it lacks is NaN."""

    embedding: np.ndarray
    box: np.ndarray
    landmarks: np.ndarray
    figures: np.ndarray  # These are the coherence, the detector's score and the time in a video.

    @classmethod
    def of(cls, template: FaceTemplate) -> "_Embedded":
        face = template.face or Face(np.full(4, np.nan), np.full((5, 2), np.nan))
        figures = [template.coherence, face.score, np.nan if template.time is None else template.time]
        return cls(*(np.array(part, np.float32) for part in (template.embedding, face.box, face.landmarks, figures)))

    def located(self, origin: Origin, photo: str) -> Origin:
        _, score, time = self.figures.tolist()
        face = None if np.isnan(self.box).any() else Face(self.box, self.landmarks, score)
        file = absolute_path(photo)
        return replace(origin, file=file, face=face, time=None if np.isnan(time) else round(time, 3))


def migrate(old: Store, backend: Backend, out: PathLike, photos: Sequence[PathLike]) -> Migrated:
    if os.path.lexists(out):
        raise OutputError(f"{out} exists already, and a migration never overwrites. Name a new file.")
    check_writable(out)
    stored = old.origins()
    plans, failed = _plan(old, stored, photos, backend)
    with cached_journal("migrate", os.fspath(old.path), os.fspath(out)) as journal:
        job = ScanJob(backend.pipeline, "counted")

        def compute(missing: Sequence[_Plan]) -> Iterator[_Embedded | Failure]:
            sources = (_source(old, plan, backend) for plan in missing)
            for scan in job.run(sources, "Embedding", backend.workers, len(missing)):
                yield scan if isinstance(scan, Failure) else _Embedded.of(scan.people[0])

        keys = (plan.origin.digest + bytes([plan.photo is None]) for plan in plans)
        carried = []
        results = journal.results(_Embedded, backend.settings_key, plans, keys, compute)
        for plan, result in zip(plans, results, strict=True):
            if isinstance(result, Failure):
                failed.append(_failure(plan.face, str(result.error)))
            else:
                carried.append((plan, result))
        if not carried:
            cause = f"{failed[0].error}" if failed else "Nobody is enrolled."
            raise GalleryError(f"No face of {old.path} could be carried over, so {out} was not written. {cause}")
        _write(old, backend, out, carried)
    lost = {face.name for face, _ in stored} - {plan.face.name for plan, _ in carried}
    return Migrated(len(carried), sum(plan.photo is None for plan, _ in carried), failed, sorted(lost))


def _plan(
    old: Store, stored: list[tuple[StoredFace, Origin]], folders: Sequence[PathLike], backend: Backend
) -> tuple[list[_Plan], list[Failure]]:
    found = _find_by_content(folders, {origin.content for _, origin in stored})
    plans, failed = [], []
    for face, origin in progress(stored, "Finding photos"):
        photo = origin.path if origin.is_at(origin.path) else found.get(origin.content)
        if origin.was_boxed and not backend.takes_crops:
            photo = None  # A model of whole photos might take another face.
        if photo or face.has_crop:
            plans.append(_Plan(face, origin, photo))
        elif origin.source == EMBEDDING_SOURCE:
            failed.append(_failure(face, "It was enrolled as a bare embedding, so it has no photo."))
        else:
            remedy = "" if folders else " If it has moved, name its folder with --photos."
            failed.append(
                _failure(face, f"Its photo {face.path} is gone or has changed, and no crop was kept.{remedy}")
            )
    return plans, failed


def _find_by_content(folders: Sequence[PathLike], wanted: set[bytes]) -> dict[bytes, str]:
    if missing := [folder for folder in folders if not is_folder(folder)]:
        raise MediaError(f"{missing[0]} does not exist, or is no folder.")
    found = {}
    for path in progress([path for folder in folders for path in find_media(folder)], "Reading"):
        with suppress(MediaError):  # The faces whose photos stay unfound are reported.
            if (digest := content_digest(path)) in wanted:
                found[digest] = path
    return found


def _source(old: Store, plan: _Plan, backend: Backend) -> Source:
    face = plan.origin.face
    if plan.photo is None:
        return NamedSource(f"the crop of face {plan.face.id}", old.crop(plan.face.id) or b"", b"")
    if face is None or plan.origin.time is not None or not backend.takes_crops or backend.aligner.aligned:
        return plan.photo
    return BoxedPhoto(plan.photo, plan.photo, b"", face.box, face)  # Another detector may prefer another face.


def _write(old: Store, backend: Backend, out: PathLike, carried: list[tuple[_Plan, _Embedded]]) -> None:
    with (
        atomic_path(out) as temporary,
        closing(Store(temporary, create=True)) as new,
        old.database.kept_open(),
        new.database.write(),
    ):
        Matcher(new, backend).bind_model(backend, len(carried[0][1].embedding))
        for plan, result in progress(carried, "Writing", unit="face"):
            origin = result.located(plan.origin, plan.photo) if plan.photo else plan.origin
            crop = old.crop(plan.face.id) if plan.face.has_crop else None
            new.insert(plan.face.name, origin, result.embedding, result.figures[0], crop, face_id=plan.face.id)


def _failure(face: StoredFace, cause: str) -> Failure:
    return Failure(face.path, GalleryError(f'Face {face.id} of "{face.name}" was not carried over. {cause}'))
