"""Make a gallery follow what has changed in a folder that has a sub-folder for each person.

Photos are recognised by their content. Only changes are followed: a face keeps the name that a correction gave it for
as long as its photo stays in the same person's folder. A face from outside the folder is never erased.
"""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from faceproof.errors import Failure, GalleryError, MediaError
from faceproof.gallery.corrections import erase_faces, move_faces, rename_person
from faceproof.gallery.enrolment import EnrolmentOptions, Labelled, enrol, people_in_folder
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.names import name_key
from faceproof.gallery.origins import Origin
from faceproof.gallery.results import Enrolment, StoredFace
from faceproof.gallery.store import Store
from faceproof.media.opening import content_digest
from faceproof.parallel.progress import progress
from faceproof.storage.files import PathLike, absolute_path


@dataclass(frozen=True)
class SyncChange:
    """One step of the plan of `Gallery.sync`.

    Attributes:
        action: "rename" a person, "move" a face to another person, "relocate" a face whose photo has a new path,
            "erase" a face whose photo was deleted or replaced, or "add" a photo.
        name: The person's name afterwards, or the one from whom a face is erased.
        path: The photo. It is None for "rename".
        face: The id of the face. It is None for "rename" and "add".
        old_name: For "rename" and "move", the name before.
    """

    action: str
    name: str
    path: str | None = None
    face: int | None = None
    old_name: str | None = None


@dataclass(frozen=True, eq=False)
class Synced:
    """The result of `Gallery.sync`.

    Attributes:
        changes: The plan.
        erased: The number of faces that were erased. It is 0 unless erasing was asked for.
        enrolment: What became of the photos to add. Its `failed` also lists the files that could not be read.
    """

    changes: list[SyncChange]
    erased: int
    enrolment: Enrolment

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON."""
        return {"changes": list(map(vars, self.changes)), "erased": self.erased} | self.enrolment.to_dict()


@dataclass(frozen=True)
class _Photo:
    path: str
    file: str  # This is the absolute path.
    folder: str | None  # This is the key of the name of the person's folder that holds it.


@dataclass
class _Folder:
    root: Path
    photos: dict[bytes, list[_Photo]] = field(default_factory=lambda: defaultdict(list))  # by their content
    names: dict[str, str] = field(default_factory=dict)  # by their key
    failed: list[Failure] = field(default_factory=list)

    def inner_parts(self, path: str) -> tuple[str, ...] | None:
        """Return the parts of a recorded path below this folder, or None if it lies elsewhere."""
        for resolve in (os.path.abspath, os.path.realpath):
            if (file := Path(resolve(path))).is_relative_to(resolve(self.root)):
                return file.relative_to(resolve(self.root)).parts
        return None

    def former_folders(self, origin: Origin) -> list[str]:
        """Return the person's folder that held a face. If the whole folder has moved, any parent may have been it."""
        parts = self.inner_parts(origin.path) if origin.file else None
        folders = Path(origin.path).parts[:-1] if parts is None else parts[:-1][:1]
        return [unicodedata.normalize("NFC", folder.strip()) for folder in folders]


def plan_sync(store: Store, path: PathLike) -> tuple[list[SyncChange], list[Failure]]:
    """Return the changes in the order in which they are made, and the files that cannot be used."""
    folder = _read_folder(path)
    unreadable = {parts for failure in folder.failed if (parts := folder.inner_parts(failure.path))}
    kept: list[tuple[StoredFace, Origin, _Photo]] = []
    gone = []
    stored = store.origins()
    for face, origin in stored:
        if copies := folder.photos.get(origin.content):
            former = folder.former_folders(origin)
            photo = max(copies, key=lambda one: (one.file == origin.file, one.folder in [*former, name_key(face.name)]))
            kept.append((face, origin, photo))
        elif not origin.source.startswith("<") and (parts := folder.inner_parts(origin.path)):
            is_unreadable = any(parts[: length + 1] in unreadable for length in range(len(parts)))
            # A bare file name of format 1 may have been given in any folder.
            if not is_unreadable and (origin.file or len(parts) > 1):
                gone.append(face)

    moves = {face.id: photo.folder for face, origin, photo in kept if _has_moved(folder, face, origin, photo)}
    renames = _renames(folder, kept, moves, {name_key(face.name) for face, _ in stored})
    changes = [SyncChange("rename", new, old_name=old) for old, new in renames.items()]
    votes: dict[str | None, Counter[str]] = defaultdict(Counter)
    for face, origin, photo in kept:
        if face.id not in moves and not origin.was_boxed:
            votes[photo.folder][renames.get(face.name, face.name)] += 1

    def person_of(key: str | None) -> str:
        """A folder stands for the person who has most of its faces, who may have been renamed in the gallery."""
        assert key
        is_own = any(name_key(name) == key for name in votes[key])
        return folder.names[key] if is_own or not votes[key] else votes[key].most_common(1)[0][0]

    for face, origin, photo in kept:
        name = renames.get(face.name, face.name)
        if face.id in moves and name_key(person_of(photo.folder)) != name_key(name):
            changes.append(SyncChange("move", person_of(photo.folder), photo.path, face.id, name))
        elif photo.file != origin.file:
            changes.append(SyncChange("relocate", name, photo.path, face.id))
    changes += [SyncChange("erase", renames.get(face.name, face.name), face.path, face.id) for face in gone]
    known = {origin.content for _, origin in stored}
    new = (photo for content, copies in folder.photos.items() if content not in known for photo in copies)
    changes += [SyncChange("add", person_of(photo.folder), photo.path) for photo in new if photo.folder]
    return changes, folder.failed


def sync(
    matcher: Matcher,
    folder: PathLike,
    options: EnrolmentOptions,
    *,
    erase: bool,
    dry_run: bool,
    announce: Callable[[list[SyncChange]], None] | None,
) -> Synced:
    store = matcher.store
    changes, failed = plan_sync(store, folder)
    if announce:
        announce(changes)
    report = Enrolment(failed=failed)
    if dry_run:
        return Synced(changes, 0, report)
    additions: Labelled = [(change.name, str(change.path)) for change in changes if change.action == "add"]
    if additions:
        matcher.backend()  # A model that cannot be loaded is reported before anything is changed.
    if corrections := [change for change in changes if change.action in ("rename", "move", "relocate")]:
        with store.database.write():
            for change in corrections:
                _correct(store, change)
    gone = [change.face for change in changes if change.action == "erase" and change.face]
    erased = erase_faces(store, gone) if erase and gone else 0
    return Synced(changes, erased, enrol(matcher, additions, report, options) if additions else report)


def _correct(store: Store, change: SyncChange) -> None:
    if change.face is None:
        rename_person(store, str(change.old_name), change.name)
        return
    if change.action == "move":
        move_faces(store, [change.face], change.name)
    store.relocate(change.face, str(change.path))


def _read_folder(path: PathLike) -> _Folder:
    people, loose = people_in_folder(path)
    folder = _Folder(Path(path))
    for name, file in progress([*people, *((None, file) for file in loose)], "Reading"):
        try:
            key = None if name is None else name_key(name)
            folder.photos[content_digest(file)].append(_Photo(file, absolute_path(file), key))
        except (MediaError, GalleryError) as error:
            folder.failed.append(Failure(file, error))
            continue
        if key and name:
            folder.names[key] = name.strip()
    if not folder.names:
        raise GalleryError(
            f"{path} has no sub-folders with photos that can be read, so nothing was changed. If it is on another "
            "disk, check that this is mounted."
        )
    return folder


def _has_moved(folder: _Folder, face: StoredFace, origin: Origin, photo: _Photo) -> bool:
    """Whether the photo is now in another person's folder. A face that was boxed may be anyone's in its photo."""
    former = folder.former_folders(origin)
    if photo.folder is None or photo.folder in former:
        return False
    return not origin.was_boxed or name_key(face.name) in former


def _renames(
    folder: _Folder, kept: list[tuple[StoredFace, Origin, _Photo]], moves: dict[int, str | None], enrolled: set[str]
) -> dict[str, str]:
    """Return the new name of each person whose folder is gone, and most of whose photos are in one of a new name."""
    targets: dict[str, Counter[str | None]] = defaultdict(Counter)
    for face, origin, _ in kept:
        key = name_key(face.name)
        has_lost_folder = key not in folder.names and key in folder.former_folders(origin)
        targets[face.name][moves.get(face.id) if has_lost_folder else None] += 1
    renames, taken = {}, set(enrolled)
    for name, counts in targets.items():
        ((target, count),) = counts.most_common(1)
        if target and target not in taken and 2 * count > counts.total():
            renames[name] = folder.names[target]
            taken.add(target)
    return renames
