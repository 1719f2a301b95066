"""Embed photos and videos, and store each face under its name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from faceproof.errors import Failure, GalleryError, MediaError, NoFaceError, UsageError
from faceproof.gallery.doubts import doubt_about_new_face
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.names import name_key
from faceproof.gallery.origins import Origin
from faceproof.gallery.results import Enrolled, Enrolment
from faceproof.gallery.sidecars import read_regions
from faceproof.media.discovery import expand, is_folder, labelled_media
from faceproof.media.inputs import Source, describe
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.boxes import BoxedPhoto
from faceproof.recognition.decisions import DEFAULT_FPIR
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import Paths, ScanJob
from faceproof.recognition.quality import POOR_QUALITY
from faceproof.storage.files import PathLike

Labelled = list[tuple[str, Source]]  # Each source, after the name of the person whom it shows.

_DOUBTFUL_SCORE = 0.5


@dataclass(frozen=True)
class EnrolmentOptions:
    """The fields are the arguments of `Gallery.add` that have the same names."""

    strict: bool = False
    keep_crops: bool = False


def people_in_folder(folder: PathLike) -> tuple[list[tuple[str, str]], list[str]]:
    """Return each file in a person's sub-folder after that name, and the files that lie in none."""
    if not Path(folder).exists():
        raise MediaError(f"{folder} does not exist.")
    return labelled_media(folder) if is_folder(folder) else ([], [])


def labelled_by_folders(folders: Sequence[PathLike], report: Enrolment) -> Labelled:
    labelled: Labelled = []
    for folder in folders:
        people, loose = people_in_folder(folder)
        if not people:
            raise GalleryError(f"{folder} has no sub-folders with photos. If it shows one person, pass --name.")
        labelled += people
        cause = "is in no person's folder. Move it into one, or enrol it with --name."
        report.failed.extend(Failure(path, MediaError(f"{path} {cause}")) for path in loose)
    return labelled


def labelled_by_regions(paths: Paths, report: Enrolment) -> Labelled:
    """Return the faces that the photos' XMP names. Most photos of an album have none, which is no failure."""
    labelled: Labelled = []
    photos = [os.fspath(path) for path in expand(paths)]  # type: ignore[arg-type]
    for path in progress(photos, "Reading XMP"):
        try:
            labelled += [(one.name, BoxedPhoto(path, path, b"", one.box)) for one in read_regions(path) if one.name]
        except MediaError as error:
            report.failed.append(Failure(describe(path), error))
    if not labelled and not report.failed:
        raise GalleryError(
            f"None of the {len(photos):,} files has a named face region in its XMP or in a sidecar file. Have your "
            "photo manager write its face tags to the files."
        )
    return labelled


def enrol(matcher: Matcher, labelled: Labelled, report: Enrolment, options: EnrolmentOptions) -> Enrolment:
    """Commit each face alone, and add what became of it to the report."""
    store = matcher.store
    with store.database.kept_open():
        backend = matcher.detecting_backend()
        _check_options(backend, labelled, options)
        waiting = list(_not_yet_stored(matcher, labelled, report))
        job = ScanJob(backend.pipeline.with_check(matcher.check), "counted", keep_portraits=options.keep_crops)
        scans = job.run([source for _, source, _ in waiting], "Enrolling", backend.workers)
        for (name, _, origin), scan in zip(waiting, scans, strict=True):
            if isinstance(scan, Failure):
                report.failed.append(scan)
                continue
            template = scan.people[0]
            found = replace(origin, face=template.face, time=template.time)
            if not _is_new(matcher, name, found, report):
                continue
            doubt = doubt_about_new_face(matcher, backend, name, template, scan.path)
            if refusal := _refusal(backend, template, found, doubt if options.strict else None):
                report.failed.append(Failure(scan.path, refusal))
                continue
            with store.database.write():
                matcher.bind_model(backend, len(template.embedding))
                if _is_new(matcher, name, found, report):  # Another process may have stored it meanwhile.
                    face_id = store.insert(name, found, template.embedding, template.coherence, template.portrait)
                    report.added.append(_enrolled(face_id, name, found, template, doubt))
    return report


def check_owner(name: str, owner: str | None, source: str) -> None:
    """Refuse a name that is not valid, or that differs from the one under which the source is enrolled already."""
    key = name_key(name)
    if owner is not None and name_key(owner) != key:
        raise GalleryError(f'{source} is already enrolled as "{owner}", so it cannot also be "{name}".')


def _check_options(backend: Backend, labelled: Labelled, options: EnrolmentOptions) -> None:
    if options.strict:
        backend.operating_point(DEFAULT_FPIR, None)  # This refuses a model that has no thresholds.
    if options.keep_crops:
        backend.require_crops("--keep-crops")
    if any(isinstance(source, BoxedPhoto) for _, source in labelled):
        backend.require_crops("choosing a face by its box")
        if backend.aligner.aligned:
            raise UsageError("A box chooses a face in a whole photo. Leave out --aligned.")


def _not_yet_stored(matcher: Matcher, labelled: Labelled, report: Enrolment) -> Iterator[tuple[str, Source, Origin]]:
    for name, source in progress(labelled, "Checking"):
        try:
            origin = Origin.of_source(source)
        except MediaError as error:
            report.failed.append(Failure(describe(source), error))
            continue
        if _is_new(matcher, name, origin, report):
            yield name, source, origin


def _is_new(matcher: Matcher, name: str, origin: Origin, report: Enrolment) -> bool:
    """Return whether this face may be stored. If not, it is added to the report's `skipped` or `failed`."""
    owner = matcher.store.owner(origin)
    try:
        check_owner(name, owner, f"That face in {origin.source}" if origin.was_boxed else origin.source)
    except GalleryError as error:
        report.failed.append(Failure(origin.source, error))
        return False
    if owner is not None:
        report.skipped.append(origin.source)
    return owner is None


def _refusal(
    backend: Backend, template: FaceTemplate, origin: Origin, doubt: str | None
) -> NoFaceError | GalleryError | None:
    if template.veto:
        return GalleryError(f"The check vetoed the face in {origin.source}: {template.veto}")
    if not origin.was_boxed and backend.may_be_no_face(template):
        return NoFaceError(
            f"What was found in {origin.source} may be no face, as it is doubtful and of very poor quality. "
            "Use a better photo, or set --min-score to enrol it anyway."
        )
    return GalleryError(f"{doubt} Leave out --strict to enrol it anyway.") if doubt else None


def _enrolled(face_id: int, name: str, origin: Origin, template: FaceTemplate, doubt: str | None) -> Enrolled:
    warnings = []
    if origin.was_boxed and template.face and template.face.score < _DOUBTFUL_SCORE:
        warnings.append(f"The box in {origin.source} may hold no face. If it is wrong, remove face {face_id}.")
    elif template.quality < POOR_QUALITY:
        warnings.append(
            f"The face in {origin.source} looks {template.fault} (quality {template.quality:.2f}), so it may be missed "
            "or mistaken. Add a sharp, frontal and evenly lit photo."
        )
    if doubt:
        warnings.append(f"{doubt} It is now face {face_id}; `gallery check` tells which faces to correct.")
    assessment = (template.quality, " ".join(warnings) or None, template.inpainted)
    return Enrolled(name, origin.source, template.face, template.faces_seen, *assessment, face_id, bool(doubt))
