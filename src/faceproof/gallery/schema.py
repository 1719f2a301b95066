"""The gallery's tables, their migration, and the header that tells a gallery from other SQLite files."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from faceproof.errors import GalleryError, check_format

GALLERY_FORMAT = 2
BLANK_HEADER = (0, 0, 0)
_HEADER_FIELDS = ("application_id", "user_version", "schema_version")
_APPLICATION_ID = int.from_bytes(b"FPRF")
_KEPT_REVISIONS = 1000

_FORMAT_1 = (
    """CREATE TABLE model (
        name TEXT NOT NULL, source TEXT NOT NULL, fingerprint TEXT NOT NULL, witness BLOB, dimensions INTEGER NOT NULL
    )""",
    # `key` is the name in Unicode's NFC, as macOS spells accents in folder names differently from a keyboard.
    "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL UNIQUE)",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        digest BLOB NOT NULL UNIQUE,
        source TEXT NOT NULL,
        coherence REAL NOT NULL,
        embedding BLOB NOT NULL
    )""",
    "CREATE INDEX faces_by_person ON faces (person)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
# No row is rewritten, so this takes a moment and no disk space, however large the gallery is.
_FROM_1_TO_2 = (
    "ALTER TABLE faces ADD COLUMN file BLOB",
    "ALTER TABLE faces ADD COLUMN detection TEXT",
    "CREATE TABLE crops (face INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE, jpeg BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS recognizer (record TEXT NOT NULL)",
    "DROP TABLE IF EXISTS revision",
    # These are the states from which today's follows by additions alone, so that a reader need only read those.
    "CREATE TABLE revisions (id INTEGER PRIMARY KEY, token BLOB NOT NULL UNIQUE)",
    # An id is never given twice, as a repeated command would then erase someone else's face.
    "CREATE TABLE erased_ids (people INTEGER NOT NULL, faces INTEGER NOT NULL)",
    "INSERT INTO erased_ids VALUES (0, 0)",
    *(
        f"""CREATE TRIGGER erasing_{table} AFTER DELETE ON {table} BEGIN
            DELETE FROM revisions; UPDATE erased_ids SET {table} = old.id WHERE {table} < old.id;
        END"""
        for table in ("people", "faces")
    ),
    "CREATE TRIGGER changing_people AFTER UPDATE ON people BEGIN DELETE FROM revisions; END",
    """CREATE TRIGGER changing_faces AFTER UPDATE OF id, person, coherence, embedding ON faces BEGIN
        DELETE FROM revisions;
    END""",
    "PRAGMA user_version = 2",
)
SCHEMA = (*_FORMAT_1, *_FROM_1_TO_2)


class Revision(NamedTuple):
    """A small value that changes whenever the contents do."""

    token: bytes | None
    # The first release wrote no token. Its additions change the last face, and its removals the header.
    last_face: tuple[int, int, bytes] | None
    header: tuple[int, ...]


def read_header(db: sqlite3.Connection) -> tuple[int, ...]:
    """Return the application's number, the format's version, and the count of changes to the schema."""
    return tuple(db.execute(f"PRAGMA {name}").fetchall()[0][0] for name in _HEADER_FIELDS)


def check_header(path: Path, header: tuple[int, ...]) -> None:
    application, version, _ = header
    if header == BLANK_HEADER:
        raise GalleryError(f"{path} is empty, and not a gallery. Enrol someone with `faceproof gallery add`.")
    if application != _APPLICATION_ID:
        raise GalleryError(f"{path} is a database of another program, not a gallery. Name another file.")
    check_format(path, version, GALLERY_FORMAT, GalleryError)


def is_current(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchall()[0][0] == GALLERY_FORMAT)


def upgrade(db: sqlite3.Connection) -> None:
    """Bring an older gallery to today's format, inside the transaction of its first change."""
    if not is_current(db):
        for statement in _FROM_1_TO_2:
            db.execute(statement)


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


def next_id(table: str) -> str:
    """Return the SQL expression for a new id in `people` or `faces`."""
    return f"(SELECT 1 + max({table}, (SELECT ifnull(max(id), 0) FROM {table})) FROM erased_ids)"


def mark_changed(db: sqlite3.Connection) -> None:
    """Tell other processes that their copy of the faces is out of date. A file's timestamp is too coarse for that."""
    db.execute("INSERT INTO revisions (token) VALUES (randomblob(16))")
    db.execute("DELETE FROM revisions WHERE id <= last_insert_rowid() - ?", [_KEPT_REVISIONS])


def read_revision(db: sqlite3.Connection) -> Revision:
    table = "revisions" if is_current(db) else "revision"
    tokens = (
        db.execute(f"SELECT token FROM {table} ORDER BY id DESC LIMIT 1").fetchall() if has_table(db, table) else []
    )
    faces = db.execute("SELECT id, person, digest FROM faces ORDER BY id DESC LIMIT 1").fetchall()
    return Revision(tokens[0][0] if tokens else None, faces[0] if faces else None, read_header(db))


def has_only_grown(db: sqlite3.Connection, since: Revision) -> bool:
    """Whether faces and people were only added since this revision."""
    return is_current(db) and bool(db.execute("SELECT 1 FROM revisions WHERE token = ?", [since.token]).fetchall())
