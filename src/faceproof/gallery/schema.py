"""The gallery's tables, and the header that tells a gallery from other SQLite files."""

import sqlite3
from pathlib import Path

from faceproof.errors import GalleryError, check_format

GALLERY_FORMAT = 1
BLANK_HEADER = (0, 0, 0)
_HEADER_FIELDS = ("application_id", "user_version", "schema_version")
_APPLICATION_ID = int.from_bytes(b"FPRF")

SCHEMA = (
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
    f"PRAGMA user_version = {GALLERY_FORMAT}",
)
# The first enrolment makes this table, so galleries of the first release lack it. That release ignores it.
RECOGNIZER_TABLE = "CREATE TABLE IF NOT EXISTS recognizer (record TEXT NOT NULL)"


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


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


def mark_changed(db: sqlite3.Connection) -> None:
    """Tell other processes that their copy of the faces is out of date. A file's timestamp is too coarse for that."""
    db.execute("CREATE TABLE IF NOT EXISTS revision (id INTEGER PRIMARY KEY, token BLOB NOT NULL)")
    db.execute("REPLACE INTO revision VALUES (1, randomblob(16))")


def read_revision(db: sqlite3.Connection) -> object:
    """Return a small value that changes whenever the contents do."""
    token = db.execute("SELECT token FROM revision").fetchall() if has_table(db, "revision") else None
    # Older releases write no token. Their additions change the last face, and their removals the header.
    last_face = db.execute("SELECT id, person, digest FROM faces ORDER BY id DESC LIMIT 1").fetchall()
    return token, last_face, read_header(db)
