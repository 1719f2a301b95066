"""The queries that list a gallery's people and faces, and add to them. No model is loaded here."""

import os
import sqlite3
import unicodedata
from contextlib import closing, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import GalleryError, OutputError
from faceproof.gallery.connections import log_state, retry
from faceproof.gallery.contents import (
    ContentsCache,
    StoredFaces,
    StoredModel,
    count_faces,
    fill_faces,
    read_model,
    read_names,
)
from faceproof.gallery.database import Database
from faceproof.gallery.names import name_key
from faceproof.gallery.origins import Origin, storable
from faceproof.gallery.results import Person, StoredFace
from faceproof.gallery.schema import BLANK_HEADER, SCHEMA, check_header, is_current, next_id, read_header
from faceproof.geometry.faces import overlap
from faceproof.storage.files import PathLike, absolute_path, check_writable

_WITH_NAMES = "FROM faces JOIN people ON people.id = person"
_PEOPLE = "SELECT name, (SELECT count(*) FROM faces WHERE person = people.id), id FROM people"
_NAME_CONTAINS = "(?1 = '' OR instr(casefold(key), ?1))"
_SAME_FACE_OVERLAP = 0.5
_HIGHEST_ID = 2**63 - 1


class NotEnrolledError(GalleryError):
    """A name or the id of a face is not in the gallery."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}. {remedy}".strip())
        self.cause = cause


def stored_model(path: PathLike, *, may_be_new: bool) -> StoredModel | None:
    """Return the model that enrolled a gallery, or None if none has yet. No file is created."""
    try:
        with closing(Store(path, create=False)) as store:
            return store.model()
    except GalleryError:
        if may_be_new:  # Opening the gallery then reports any fault other than a missing or empty file.
            return None
        raise


class Store:
    """The file is in write-ahead mode, so readers never wait for a writer, and a kill loses only one transaction."""

    def __init__(self, path: PathLike, *, create: bool) -> None:
        self.path = Path(path)
        self.database = Database(self.path)
        self.contents = ContentsCache(self.database)
        file = self.database.path
        if not file.is_file():
            if not create:
                raise GalleryError(f"There is no gallery {path}. Enrol someone with `faceproof gallery add`.")
            try:
                check_writable(file)
            except OutputError:
                if not file.is_file():  # Otherwise another process has just made the gallery.
                    raise
            file.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                file.touch(mode=0o600, exist_ok=False)
        header = self._peek_header()
        if header == BLANK_HEADER and create:
            self._create()
        else:
            check_header(self.path, header)

    def close(self) -> None:
        self.database.close()
        self.contents.clear()

    def model(self) -> StoredModel | None:
        """Return the model of the first enrolment, or None before it."""
        return self.database.read(read_model)

    def set_model(self, model: StoredModel) -> None:
        witness = None if model.witness is None else model.witness.astype("<f4").tobytes()
        with self.database.write() as db:
            row = (storable(model.name), storable(model.source), model.fingerprint, witness, model.dimensions)
            db.execute("INSERT INTO model VALUES (?, ?, ?, ?, ?)", row)
            db.execute("INSERT INTO recognizer VALUES (?)", [model.record])

    def people(self, containing: str = "", offset: int = 0, limit: int | None = None) -> list[Person]:
        query = f"{_PEOPLE} WHERE {_NAME_CONTAINS} ORDER BY key LIMIT ?2 OFFSET ?3"
        return [Person(*row) for row in self._named_rows(query, containing, -1 if limit is None else limit, offset)]

    def count_people(self, containing: str) -> int:
        return int(self._named_rows(f"SELECT count(*) FROM people WHERE {_NAME_CONTAINS}", containing)[0][0])

    def person_with_id(self, person: int) -> Person:
        if not _is_id(person) or not (rows := self._rows(f"{_PEOPLE} WHERE id = ?", int(person))):
            raise NotEnrolledError(f"{self.path} has no person {person!r:.40}")
        return Person(*rows[0])

    def person(self, name: str) -> int | None:
        """Return the id of the person with this name, if there is one."""
        rows = self._rows("SELECT id FROM people WHERE key = ?", name_key(name))
        return rows[0][0] if rows else None

    def enrolled_person(self, name: str) -> int:
        if (person := self.person(name)) is None:
            raise NotEnrolledError(f'{self.path} has nobody called "{name}"', "`gallery list` shows the names.")
        return person

    def ensure_person(self, name: str) -> int:
        """Return the person's id, and make them if they are new. The same transaction must give them a face."""
        with self.database.write() as db:
            query = f"INSERT INTO people VALUES ({next_id('people')}, ?, ?)"
            return self.person(name) or db.execute(query, (name.strip(), name_key(name))).lastrowid or 0

    def owner_of_face(self, face: int) -> int:
        """Return the id of the person who has the face with this id."""
        if not _is_id(face) or not (rows := self._rows("SELECT person FROM faces WHERE id = ?", int(face))):
            raise NotEnrolledError(f"{self.path} has no face {face!r:.40}", "`gallery show` lists a person's ids.")
        return int(rows[0][0])

    def owner(self, origin: Origin) -> str | None:
        """Return the name under which this content, or this face of a photo with several, is enrolled, if it is."""
        if rows := self._rows(f"SELECT name {_WITH_NAMES} WHERE digest = ?", origin.digest):
            return str(rows[0][0])
        if origin.face is None:
            return None
        for stored, other in self._origins("digest BETWEEN ? AND ?", origin.content, origin.content + b"\xff" * 32):
            if other.face and overlap(origin.face.box, other.face.box[None])[0] > _SAME_FACE_OVERLAP:
                return stored.name
        return None

    def faces(self, name: str) -> list[StoredFace]:
        return [face for face, _ in self._origins("person = ?", self.enrolled_person(name))]

    def origins(self) -> list[tuple[StoredFace, Origin]]:
        return self._origins("true")

    def origin(self, face: int) -> Origin:
        self.owner_of_face(face)
        return self._origins("faces.id = ?", int(face))[0][1]

    def crop(self, face: int) -> bytes | None:
        """Return the JPEG file that was kept of a face, if any."""
        query = "SELECT jpeg FROM crops WHERE face = ?"
        rows = self.database.read(lambda db: db.execute(query, [int(face)]).fetchall() if is_current(db) else [])
        return rows[0][0] if rows else None

    def embeddings_of(self, name: str) -> np.ndarray:
        rows = self._rows("SELECT embedding FROM faces WHERE person = ?", self.enrolled_person(name))
        return np.array([np.frombuffer(blob, "<f4") for (blob,) in rows])

    def insert(
        self,
        name: str,
        origin: Origin,
        embedding: np.ndarray,
        coherence: float,
        crop: bytes | None = None,
        *,
        face_id: int | None = None,
    ) -> int:
        """Store a face, and return its id."""
        with self.database.write() as db:
            cursor = db.execute(
                "INSERT INTO faces (id, person, coherence, embedding, digest, source, file, detection) "
                f"VALUES (ifnull(?, {next_id('faces')}), ?, ?, ?, ?, ?, ?, ?)",
                (
                    face_id,
                    self.ensure_person(name),
                    float(coherence),
                    embedding.astype("<f4").tobytes(),
                    *origin.to_row(),
                ),
            )
            assert cursor.lastrowid
            if crop:
                db.execute("INSERT INTO crops VALUES (?, ?)", (cursor.lastrowid, crop))
            return cursor.lastrowid

    def relocate(self, face: int, path: str) -> None:
        """Record where a face's photo is now."""
        file = os.fsencode(absolute_path(path))
        with self.database.write() as db:
            db.execute("UPDATE faces SET source = ?, file = ? WHERE id = ?", (storable(path), file, face))

    def labelled_faces(self) -> tuple[StoredModel | None, StoredFaces, list[tuple[str, str]]]:
        """Return the model, the faces person by person, and the name and source of each, from one state of the file."""
        query = f"SELECT name, source {_WITH_NAMES} ORDER BY person, faces.id"
        return self.database.read(lambda db: (read_model(db), _faces(db, "person, id"), db.execute(query).fetchall()))

    def all_faces(self) -> tuple[StoredFaces, list[StoredFace], dict[int, str]]:
        """Return the faces as arrays and as records, and the names by id, from one state of the file."""
        return self.database.read(
            lambda db: (_faces(db, "id"), [face for face, _ in _origins(db, "true")], read_names(db))
        )

    def _origins(self, condition: str, *parameters: object) -> list[tuple[StoredFace, Origin]]:
        return self.database.read(lambda db: _origins(db, condition, *parameters))

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return self.database.read(lambda db: db.execute(query, parameters).fetchall())

    def _named_rows(self, query: str, containing: str, *parameters: object) -> list[Any]:
        """Run a query that has `_NAME_CONTAINS`. SQLite itself ignores the case of ASCII letters only."""

        def read(db: sqlite3.Connection) -> list[Any]:
            db.create_function("casefold", 1, str.casefold)
            part = unicodedata.normalize("NFC", storable(containing.strip())).casefold()
            return db.execute(query, (part, *parameters)).fetchall()

        return self.database.read(read)

    def _peek_header(self) -> tuple[int, ...]:
        """Read the file's header in such a way that a file of another program stays as it is."""
        file = self.database.path
        if not file.is_file() or file.stat().st_size == 1:  # SQLite would take one byte for an empty database
            raise GalleryError(f"{self.path} is not a database. Name a file that `faceproof gallery add` made.")
        header = self.database.peek(read_header, with_log=False)
        if header == BLANK_HEADER and file.stat().st_size and log_state(file):  # all may still be in the log
            return self.database.peek(read_header, with_log=True)
        return header

    def _create(self) -> None:
        with self.database.connection() as db:
            with suppress(PermissionError):  # some file systems have no modes
                self.database.path.chmod(0o600)  # biometric data: for its owner alone, until they say otherwise
            # SQLite does not wait for a lock here, which two first enrolments at once would run into.
            retry(lambda: db.execute("PRAGMA journal_mode = WAL").fetchall(), [sqlite3.SQLITE_BUSY])
            db.execute("BEGIN IMMEDIATE")
            with db:
                if read_header(db) == BLANK_HEADER:  # another process may have been first
                    for statement in SCHEMA:
                        db.execute(statement)


def _is_id(value: object) -> bool:
    return isinstance(value, Integral) and 0 < int(value) <= _HIGHEST_ID


def _faces(db: sqlite3.Connection, order: str) -> StoredFaces:
    model = read_model(db)
    return fill_faces(db, StoredFaces.empty(count_faces(db), model.dimensions if model else 0), f"ORDER BY {order}")


def _origins(db: sqlite3.Connection, condition: str, *parameters: object) -> list[tuple[StoredFace, Origin]]:
    newer = "file, detection, faces.id IN (SELECT face FROM crops)" if is_current(db) else "NULL, NULL, false"
    query = f"SELECT faces.id, name, digest, source, {newer} {_WITH_NAMES} WHERE {condition} ORDER BY faces.id"
    records = []
    for face, name, digest, source, file, detection, has_crop in db.execute(query, parameters).fetchall():
        origin = Origin.of_row(digest, source, file, detection)
        box = tuple(origin.face.box.tolist()) if origin.face else None
        records.append((StoredFace(face, name, origin.path, box, origin.time, bool(has_crop)), origin))
    return records
