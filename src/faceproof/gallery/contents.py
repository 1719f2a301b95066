"""Read a gallery's faces into memory, and keep them there for as long as the file has not changed."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from faceproof.gallery.database import Database, FileState
from faceproof.gallery.schema import Revision, has_only_grown, has_table, read_revision

# The longest time in which two changes can get the same timestamp, with and without fractions of a second.
_FINE_TICK_SECONDS = 0.1
_COARSE_TICK_SECONDS = 2.1
# Room is left for this many new faces and this share more. When it is used up, all faces are read again.
_SPARE_ROWS, _SPARE_SHARE = 1024, 0.05


@dataclass(frozen=True, eq=False)
class StoredModel:
    """The model that enrolled a gallery. A model in a user's code is known by its `Model.witness`."""

    name: str
    source: str
    fingerprint: str
    witness: np.ndarray | None
    dimensions: int
    record: str | None  # This is the JSON of a `RecognizerRecord`. Galleries of the first release have none.


@dataclass(frozen=True, eq=False)
class StoredFaces:
    """A gallery's faces, as arrays with a row for each."""

    people: np.ndarray  # (N,) ids
    embeddings: np.ndarray  # (N, D)
    coherence: np.ndarray  # (N,)

    @classmethod
    def empty(cls, count: int, width: int) -> "StoredFaces":
        return cls(np.empty(count, int), np.empty((count, width), np.float32), np.empty(count, np.float32))

    def __getitem__(self, rows: slice) -> "StoredFaces":
        return StoredFaces(self.people[rows], self.embeddings[rows], self.coherence[rows])


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a search needs, read from one committed state of the file."""

    model: StoredModel | None
    faces: StoredFaces
    with_room: StoredFaces  # `faces` is a view of the first rows of these.
    names: dict[int, str]  # by the person's id
    revision: Revision
    file_state: FileState  # taken before the rest was read
    state_seen_at: float
    is_settled: bool = False  # whether any further change is sure to alter `file_state`


class ContentsCache:
    """Keeps the contents until the file's revision or its state in the file system changes.

    If faces were only added, only those are read. They fill rows beyond the ones that a running search sees.
    Reading the revision costs a connection. That is saved once the file's timestamp is too old to be given again.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept: Contents | None = None

    def clear(self) -> None:
        self._kept = None

    def get(self) -> Contents:
        """Return the committed contents. Do not call this inside `Database.write`, which may yet be rolled back."""
        state = self._database.file_state()
        now = time.monotonic()
        if (contents := self._kept) and contents.is_settled and contents.file_state == state:
            return contents
        del contents  # so that the old faces can be freed before the new ones are read
        contents = self._database.read(lambda db: self._read(db, state))
        tick = _FINE_TICK_SECONDS if state.modified_ns % 10**9 else _COARSE_TICK_SECONDS
        if state.log is None and now - contents.state_seen_at > tick:
            contents = replace(contents, is_settled=True)
        self._kept = contents
        return contents

    def _read(self, db: sqlite3.Connection, state: FileState) -> Contents:
        """Return the contents that `db` shows. They are not kept, as `Database.read` may yet discard this view."""
        revision, now = read_revision(db), time.monotonic()
        if (kept := self._kept) and (kept.revision, kept.file_state) == (revision, state):
            return kept
        if kept and kept.model and has_only_grown(db, kept.revision) and (faces := _with_additions(db, kept)):
            return Contents(kept.model, faces, kept.with_room, kept.names, revision, state, now)
        kept = self._kept = None
        model, count = read_model(db), count_faces(db)
        with_room = StoredFaces.empty(count + _SPARE_ROWS + int(_SPARE_SHARE * count), model.dimensions if model else 0)
        faces = fill_faces(db, with_room[:count], "ORDER BY id")
        return Contents(model, faces, with_room, read_names(db), revision, state, now)


def _with_additions(db: sqlite3.Connection, kept: Contents) -> StoredFaces | None:
    """Append the new faces and names, and return all faces. Return None if there is no room for them."""
    is_new = f"WHERE faces.id > {kept.revision.last_face[0] if kept.revision.last_face else 0:d}"
    start = len(kept.faces.people)
    end = start + count_faces(db, is_new)
    if end > len(kept.with_room.people):
        return None
    fill_faces(db, kept.with_room[start:end], f"{is_new} ORDER BY id")
    kept.names.update(db.execute(f"SELECT person, name FROM faces CROSS JOIN people ON people.id = person {is_new}"))
    return kept.with_room[:end]


def count_faces(db: sqlite3.Connection, condition: str = "") -> int:
    return int(db.execute(f"SELECT count(*) FROM faces {condition}").fetchall()[0][0])


def read_names(db: sqlite3.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM people"))


def read_model(db: sqlite3.Connection) -> StoredModel | None:
    rows = db.execute("SELECT name, source, fingerprint, witness, dimensions FROM model").fetchall()
    if not rows:
        return None
    name, source, fingerprint, witness, dimensions = rows[0]
    records = db.execute("SELECT record FROM recognizer").fetchall() if has_table(db, "recognizer") else []
    vector = np.frombuffer(witness, "<f4") if witness else None
    return StoredModel(name, source, fingerprint, vector, dimensions, records[0][0] if records else None)


def fill_faces(db: sqlite3.Connection, faces: StoredFaces, clauses: str) -> StoredFaces:
    """Read the faces that these SQL clauses select into `faces`, which has a row for each, and return it."""
    count, width = faces.embeddings.shape
    # A cursor that an error left open would keep its connection, and so the file's locks, beyond `close`.
    with closing(db.execute(f"SELECT person, coherence, embedding FROM faces {clauses}")) as cursor:
        for start in range(0, count, 256):
            rows, block = cursor.fetchmany(256), slice(start, start + 256)
            try:
                faces.people[block], faces.coherence[block], blobs = zip(*rows, strict=True)
                faces.embeddings[block] = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), width)
            except (ValueError, TypeError) as error:
                raise sqlite3.DatabaseError("an embedding is malformed") from error
    return faces
