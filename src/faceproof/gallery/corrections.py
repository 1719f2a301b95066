"""Rename, merge, move and erase. Each correction is one transaction, and loads no model."""

from collections.abc import Callable, Iterable

from faceproof.errors import GalleryError, warn
from faceproof.gallery.names import name_key
from faceproof.gallery.store import NotEnrolledError, Store


def rename_person(store: Store, old: str, new: str) -> None:
    with store.database.write() as db:
        person = store.enrolled_person(old)
        if store.person(new) not in (None, person):
            raise GalleryError(
                f'{store.path} has someone called "{new}" already. If they are one person, use `gallery merge`.'
            )
        db.execute("UPDATE people SET name = ?, key = ? WHERE id = ?", (new.strip(), name_key(new), person))


def merge_people(store: Store, name: str, into: str) -> int:
    """Return the number of faces that were moved."""
    with store.database.write() as db:
        person, target = store.enrolled_person(name), store.enrolled_person(into)
        if person == target:
            raise GalleryError(f'"{name}" cannot be merged into themselves. Name two people.')
        moved = db.execute("UPDATE faces SET person = ? WHERE person = ?", (target, person)).rowcount
        _drop_if_faceless(store, [person])
    return moved


def move_faces(store: Store, faces: Iterable[int], name: str) -> int:
    """Return the number of faces. Someone whose last face is moved away is no longer enrolled."""
    with store.database.write() as db:
        owners = _owners(store, faces)
        target = store.ensure_person(name)
        db.executemany("UPDATE faces SET person = ? WHERE id = ?", ((target, face) for face in owners))
        _drop_if_faceless(store, {*owners.values(), target})
    return len(owners)


def erase_people(store: Store, names: Iterable[str]) -> int:
    """Return the number of faces."""
    keys = {name_key(name): name for name in names}

    def delete() -> int:
        with store.database.write() as db:
            people = [(store.enrolled_person(name),) for name in keys.values()]
            faces = db.executemany("DELETE FROM faces WHERE person = ?", people).rowcount
            db.executemany("DELETE FROM people WHERE id = ?", people)
        return faces

    return _erase(store, delete, "nobody")


def erase_faces(store: Store, faces: Iterable[int]) -> int:
    """Return the number of faces. Someone whose last face is erased is erased too."""

    def delete() -> int:
        with store.database.write() as db:
            owners = _owners(store, faces)
            db.executemany("DELETE FROM faces WHERE id = ?", ((face,) for face in owners))
            _drop_if_faceless(store, set(owners.values()))
        return len(owners)

    return _erase(store, delete, "nothing")


def _owners(store: Store, faces: Iterable[int]) -> dict[int, int]:
    return {int(face): store.owner_of_face(face) for face in faces}


def _drop_if_faceless(store: Store, people: Iterable[int]) -> None:
    with store.database.write() as db:
        query = "DELETE FROM people WHERE id = ? AND NOT EXISTS (SELECT 1 FROM faces WHERE person = people.id)"
        db.executemany(query, ((person,) for person in people))


def _erase(store: Store, delete: Callable[[], int], nothing: str) -> int:
    """Call `delete`, and overwrite every old copy of the deleted rows in the file and its log."""
    faces, unknown = 0, None
    try:
        faces = delete()
    except NotEnrolledError as error:
        unknown = error
    except GalleryError as error:
        raise type(error)(f"{error} {nothing.capitalize()} was removed.") from error
    store.contents.clear()
    # The file is wiped even after an unknown name or id, so that repeating an interrupted removal finishes it.
    try:
        is_wiped, failure = _wipe(store), None
    except GalleryError as error:
        is_wiped, failure = False, error.__cause__ or error
    if unknown:
        wiping = "What earlier removals left on the disk is erased." if is_wiped else ""
        raise NotEnrolledError(f"{unknown.cause}, so {nothing} was removed", wiping)
    if failure:
        warn(
            f"Removed from {store.path}, and no search finds them. But old copies of their data may remain on the "
            f"disk, as the file could not be rewritten ({failure}). Free some space and remove them again."
        )
    elif not is_wiped:
        raise GalleryError(
            f"Removed from {store.path}, but another program is still reading the old data, so it is not yet "
            "erased from the disk. Close that program and remove them again."
        )
    return faces


def _wipe(store: Store) -> bool:
    """Rewrite the file and empty its log. Returns False if a reader still needs the old pages."""
    with store.database.connection() as db:
        try:
            db.execute("VACUUM")
        finally:  # this needs no free space, and overwrites the deleted rows
            ((blocked, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return not blocked
