"""Read a gallery's faces into memory, and keep them there for as long as the file has not changed."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from faceproof.gallery.database import Database, FileState
from faceproof.gallery.schema import has_table, read_revision

# The longest time in which two changes can get the same timestamp, with and without fractions of a second.
_FINE_TICK_SECONDS = 0.1
_COARSE_TICK_SECONDS = 2.1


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
    """All of a gallery's faces, with those of each person in adjacent rows."""

    people: np.ndarray  # (N,) ids, in rising order
    embeddings: np.ndarray  # (N, D)
    coherence: np.ndarray  # (N,)


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a search needs, read from one committed state of the file."""

    model: StoredModel | None
    faces: StoredFaces
    names: dict[int, str]  # by the person's id
    revision: object
    file_state: FileState  # taken before the rest was read
    state_seen_at: float
    is_settled: bool = False  # whether any further change is sure to alter `file_state`


class ContentsCache:
    """Keeps the contents until the file's revision or its state in the file system changes.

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
        contents = self._database.read(lambda db: self.read(db, state))
        tick = _FINE_TICK_SECONDS if state.modified_ns % 10**9 else _COARSE_TICK_SECONDS
        if state.log is None and now - contents.state_seen_at > tick:
            contents = replace(contents, is_settled=True)
        self._kept = contents
        return contents

    def read(self, db: sqlite3.Connection, state: FileState) -> Contents:
        """Return the contents that `db` shows. They are not kept, as `Database.read` may yet discard this view."""
        revision, now = read_revision(db), time.monotonic()
        if (kept := self._kept) and (kept.revision, kept.file_state) == (revision, state):
            return kept
        kept = self._kept = None
        model = read_model(db)
        faces = _read_faces(db, model.dimensions if model else 0)
        return Contents(model, faces, dict(db.execute("SELECT id, name FROM people")), revision, state, now)


def read_model(db: sqlite3.Connection) -> StoredModel | None:
    rows = db.execute("SELECT name, source, fingerprint, witness, dimensions FROM model").fetchall()
    if not rows:
        return None
    name, source, fingerprint, witness, dimensions = rows[0]
    records = db.execute("SELECT record FROM recognizer").fetchall() if has_table(db, "recognizer") else []
    vector = np.frombuffer(witness, "<f4") if witness else None
    return StoredModel(name, source, fingerprint, vector, dimensions, records[0][0] if records else None)


def _read_faces(db: sqlite3.Connection, width: int) -> StoredFaces:
    (count,) = db.execute("SELECT count(*) FROM faces").fetchone()
    faces = StoredFaces(np.empty(count, int), np.empty((count, width), np.float32), np.empty(count, np.float32))
    # A cursor that an error left open would keep its connection, and so the file's locks, beyond `close`.
    with closing(db.execute("SELECT person, coherence, embedding FROM faces ORDER BY person, id")) as cursor:
        for start in range(0, count, 256):
            rows, block = cursor.fetchmany(256), slice(start, start + 256)
            try:
                faces.people[block], faces.coherence[block], blobs = zip(*rows, strict=True)
                faces.embeddings[block] = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), width)
            except (ValueError, TypeError) as error:
                raise sqlite3.DatabaseError("an embedding is malformed") from error
    return faces
