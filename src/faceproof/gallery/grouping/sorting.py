"""The function `group`. A first call is an update of an empty folder."""

import os
import re
import shutil
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from faceproof.errors import Failure, NoFaceError, UsageError
from faceproof.gallery.gallery import Gallery, matcher_of
from faceproof.gallery.grouping.clustering import Faces, cluster
from faceproof.gallery.grouping.crops import write_face_crops
from faceproof.gallery.grouping.folder import GroupFolder
from faceproof.gallery.grouping.naming import folder_key, folder_names, known_names, write_sidecars
from faceproof.gallery.grouping.record import TABLE, UNNAMED, Member, Record, read_record
from faceproof.gallery.grouping.results import GroupedFace, Groups
from faceproof.gallery.grouping.scanning import FoundFaces, scan
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.store import Store
from faceproof.media.discovery import expand, labelled_media
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.jobs import DEFAULT_EVERY, Paths, ScanJob, check_every
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.storage.files import PathLike, absolute_path, check_writable, claimed
from faceproof.storage.journal import Journal

# A poorer face joins a group, but links no others. Profiles lie below it. To every model that was measured, the poor
# faces of strangers look more alike than their good ones.
_MIN_LINK_QUALITY = 0.4


def group(
    recognizer: Recognizer,
    paths: Paths,
    out: PathLike,
    *,
    threshold: float | None = None,
    every: float = DEFAULT_EVERY,
    update: bool = False,
    gallery: Gallery | PathLike | None = None,
    xmp: bool = False,
) -> Groups:
    """Sort the faces of unlabelled photos and videos by person, into a folder of crops for each, and `groups.csv`.

    After an interruption, the same call goes on where the last one stopped.

    Args:
        recognizer: Its model must take aligned crops.
        paths: Photos, videos, or folders of them.
        out: A new or empty folder, or with `update` an earlier result.
        threshold: The mean similarity at which two groups are merged. By default each pair has its own, which
            follows from the model's calibration and the number of people.
        every: The seconds between the searched frames of a video.
        update: Add the files that are new to `out`. The crops there stay in the folders where you have put them,
            and those that you have deleted do not come back.
        gallery: A gallery of the same model, or its file. Groups of people whom it knows get their names.
        xmp: Write each photo's faces, with their groups' names, into an XMP sidecar file beside it.

    Returns:
        The rows of `groups.csv`, and the files that gave no face.

    Raises:
        NoFaceError: No file shows a face.
        CalibrationError: The model has no calibration, and no `threshold` is given.
        ModelError: The model takes whole photos.
        OutputError: `out` is not empty and is not to be updated, or cannot be written.
        GalleryError: The gallery cannot be read, or was enrolled with another model.

    Example:
        >>> faceproof.group(faceproof.Recognizer(), "album", "sorted").sizes
        {'person-001': 5, 'person-002': 2}
    """
    backend = backend_of(recognizer)
    job = ScanJob(backend.require_crops("grouping every face"), "all", check_every(every), threshold=threshold)
    backend.operating_point(DEFAULT_FMR, threshold)  # This refuses a model that has no threshold.
    if xmp and backend.aligner.aligned:
        raise UsageError("--xmp writes where the faces of whole photos are. Leave out --aligned.")
    folder = GroupFolder(Path(out))
    check_writable(folder.path / TABLE)
    with ExitStack() as stack:
        matcher = None
        if isinstance(gallery, Gallery):
            matcher = Matcher(matcher_of(gallery).store, backend)
        elif gallery is not None:
            matcher = Matcher(stack.enter_context(closing(Store(gallery, create=False))), backend)
        stack.enter_context(claimed(folder.path))
        files = list({os.path.realpath(path): path for path in map(str, expand(paths))}.values())
        folder.check_scratch(files)
        was_interrupted = folder.move_in()
        folder.check_usable(update=update or was_interrupted)
        files, record = folder.outside(files), read_record(folder.path)
        touched = [*(member.file for member in record.members), *map(absolute_path, files)]
        with Journal(folder.journal) as journal:
            run = _Run(backend, job, folder, journal, record)
            added = run.add(files, matcher)
        shutil.rmtree(folder.scratch)
        sidecars = write_sidecars(record, touched, run.failed) if xmp else []
    return Groups(record.table(), run.failed, added, sidecars)


@dataclass
class _Run:
    """Changes the record in place. Its rows are first the faces that were there, and then the new ones."""

    backend: Backend
    job: ScanJob
    folder: GroupFolder
    journal: Journal
    record: Record
    failed: list[Failure] = field(default_factory=list)

    def add(self, files: list[str], matcher: Matcher | None) -> int:
        """Return the number of new faces."""
        record = self.record
        self._follow_crops()
        contents = {file: record.content_of(file) for file in progress(files, "Reading")}
        self._follow_photos(contents)
        new_files = [file for file, content in contents.items() if content not in record.seen]
        paths, found = scan(self.job, new_files, self.backend.workers, self.journal, self.failed)
        if not (paths or record.seen or record.members):
            cause = self.failed[0].error if self.failed else ""
            raise NoFaceError(f"None of the {len(files)} files gave a face. {cause}")
        first_new = len(record.members)
        record.found = FoundFaces.joined([record.found, found])
        del found
        record.members += [
            _member(path, contents[path], record.found, row) for row, path in enumerate(paths, first_new)
        ]
        groups = self._groups(first_new)
        if matcher:
            self._name_known_people(groups, matcher)
        self._place(groups, first_new)

        shutil.rmtree(self.folder.staged, ignore_errors=True)
        new_faces = [member.face for member in record.members[first_new:]]
        unread = write_face_crops(
            new_faces, record.found.landmarks[first_new:], self.folder.staged, self.backend.workers
        )
        if lost := {failure.path for failure in unread}:
            kept = [row for row, one in enumerate(record.members) if row < first_new or one.face.path not in lost]
            record.members, record.found = [record.members[row] for row in kept], record.found[kept]
        self.failed += unread
        to_retry = {failure.path for failure in self.failed if not isinstance(failure.error, NoFaceError)}
        record.seen |= {contents[file] for file in new_files if file not in to_retry}
        record.write(self.folder.staged)
        self.folder.move_in()
        return len(record.members) - first_new

    def _follow_crops(self) -> None:
        """Take the folders as the user has left them. A picture is embedded only if its embedding is not recorded."""
        record, spec = self.record, self.backend.model.spec
        row_by_name = {Path(member.face.crop).name: row for row, member in enumerate(record.members)}
        has_embeddings = record.fingerprint in (spec.fingerprint, *spec.space)
        pictures = [path for _, path in labelled_media(self.folder.path)[0]]
        known = {path: row_by_name[name] for path in pictures if (name := Path(path).name) in row_by_name}
        embedded = known if has_embeddings else {}
        to_embed = [path for path in pictures if path not in embedded]
        paths, found = scan(
            replace(self.job, selection="first"), to_embed, self.backend.workers, self.journal, self.failed
        )
        members = []
        for row, path in enumerate([*embedded, *paths], -len(embedded)):
            # A picture that the user has put here is its own source, and gets no sidecar.
            member = record.members[known[path]] if path in known else _member(path, "", found, row)
            crop = Path(path).relative_to(self.folder.path)
            members.append(replace(member, face=replace(member.face, group=crop.parts[0], crop=crop.as_posix())))
        record.members, record.fingerprint = members, spec.fingerprint
        record.found = FoundFaces.joined([record.found[list(embedded.values())], found])

    def _follow_photos(self, contents: dict[str, str]) -> None:
        """Point the rows of photos that have moved to where they are now."""
        path_by_content = {content: path for path, content in contents.items() if content}
        for row, member in enumerate(self.record.members):
            path = path_by_content.get(member.content)
            if path and self.record.content_of(member.file) != member.content:
                self.record.members[row] = Member(replace(member.face, path=path), absolute_path(path), member.content)

    def _groups(self, first_new: int) -> list["_Group"]:
        """Return the folders that exist, with the new faces that join them, and then the new groups by size."""
        members, found = self.record.members, self.record.found
        folders: dict[str, _Group] = {}
        for row, member in enumerate(members[:first_new]):
            folders.setdefault(member.face.group, _Group(member.face.group)).rows.append(row)
        if first_new == len(members):
            return list(folders.values())
        labels = np.full(len(members), -1)
        for label, existing in enumerate(folders.values()):
            labels[existing.rows] = label
        number_of_file: dict[tuple[str, str], int] = {}
        appearances = [
            (number_of_file.setdefault((member.file, member.content), len(number_of_file)), _distinct(spans))
            for member, spans in zip(members, found.spans, strict=True)
        ]
        faces = Faces(found.means, found.qualities >= _MIN_LINK_QUALITY, appearances, labels)
        point = self.backend.operating_point(DEFAULT_FMR, self.job.threshold)
        people = cluster(faces, point.calibration, self.job.threshold, flat=point.mixture is None).tolist()
        joined = {people[row]: folders[members[row].face.group] for row in range(first_new)}
        new: dict[int, _Group] = defaultdict(_Group)
        for row in range(first_new, len(members)):
            (joined.get(people[row]) or new[people[row]]).rows.append(row)
        return [*folders.values(), *(new[person] for person in sorted(new))]

    def _name_known_people(self, groups: list["_Group"], matcher: Matcher) -> None:
        """A folder that exists is renamed only if it has no name yet, and is never merged with another that exists."""
        unnamed = [one for one in groups if not one.name or UNNAMED.fullmatch(one.name)]
        folders = folder_names([person.name for person in matcher.store.people()])
        by_key = {folder_key(one.name): one for one in groups if one.name}
        matches = known_names(matcher, [one.rows for one in unnamed], self.record.found, self.job.threshold)
        for index, name in sorted(matches, key=lambda match: not unnamed[match[0]].name):
            one, folder = unnamed[index], folders[name]
            namesake = by_key.get(folder_key(folder))
            if namesake is None and not (one.name and os.path.lexists(self.folder.path / folder)):
                if one.name:
                    (self.folder.path / one.name).rename(self.folder.path / folder)
                one.name, by_key[folder_key(folder)] = folder, one
            elif namesake and not one.name and not self._photos(one) & self._photos(namesake):
                namesake.rows, one.rows = namesake.rows + one.rows, []

    def _photos(self, one: "_Group") -> set[str]:
        members = (self.record.members[row] for row in one.rows)
        return {member.file for member in members if member.face.time is None}

    def _place(self, groups: list["_Group"], first_new: int) -> None:
        """Give each face its folder. A new crop gets a number of its own, so that the user can merge folders."""
        record = self.record
        numbers = (int(match[1]) for one in groups if (match := UNNAMED.fullmatch(one.name)))
        record.last_group = max(record.last_group, *numbers, 0)
        digits = max(3, len(str(len(record.members))))
        for one in groups:
            if one.rows and not one.name:
                record.last_group += 1
                one.name = f"person-{record.last_group:0{digits}d}"
            for row in one.rows:
                member = record.members[row]
                inside = member.face.crop.partition("/")[2]
                if row >= first_new:
                    stem = re.sub(r"[^\w-]+", "_", Path(member.face.path).stem)[:40]
                    inside = f"{stem}-{record.last_crop + 1 + row - first_new}.jpg"
                record.members[row] = replace(
                    member, face=replace(member.face, group=one.name, crop=f"{one.name}/{inside}")
                )
        record.last_crop += len(record.members) - first_new


@dataclass
class _Group:
    name: str = ""  # This is its folder. A new group has none yet.
    rows: list[int] = field(default_factory=list)


def _member(path: str, content: str, found: FoundFaces, row: int) -> Member:
    """Return a member that has no group and no crop yet."""
    figures = [found.times[row], *found.boxes[row]]
    time, x1, y1, x2, y2 = (None if np.isnan(figure) else round(float(figure), 3) for figure in figures)
    face = GroupedFace("", "", path, time, x1, y1, x2, y2, round(float(found.qualities[row]), 3))
    return Member(face, absolute_path(path), content)


def _distinct(spans: np.ndarray) -> list[list[float]]:
    return list(map(list, dict.fromkeys(map(tuple, spans.tolist()))))
