"""What a folder of groups remembers, so that a later call can add to it."""

import hashlib
import json
import re
import zipfile
from contextlib import suppress
from dataclasses import astuple, dataclass, field, fields
from pathlib import Path

import numpy as np

from faceproof.errors import MediaError, OutputError, check_format, warn
from faceproof.gallery.grouping.results import GroupedFace
from faceproof.gallery.grouping.scanning import FoundFaces
from faceproof.media.opening import change_key, content_digest
from faceproof.parallel.progress import progress
from faceproof.storage.files import absolute_path, atomic_path, unescaped_cell, write_csv
from faceproof.storage.text_tables import column_name, decimal_number, read_rows, unexpected

TABLE, RECORD = "groups.csv", ".groups.npz"
UNNAMED = re.compile(r"person-(\d+)")

_FORMAT = 1
_COLUMNS = [column.name for column in fields(GroupedFace)]


@dataclass(frozen=True)
class Member:
    """A row of the table, and the photo or video that it came from."""

    face: GroupedFace
    file: str  # This is the absolute path.
    content: str  # This is the digest of the file, or empty if it could not be read.


@dataclass
class Record:
    fingerprint: str = ""  # This is the model that embedded the faces. Without one, they must be embedded again.
    members: list[Member] = field(default_factory=list)
    found: FoundFaces = field(default_factory=lambda: FoundFaces.of([]))  # It has a row for each member.
    seen: set[str] = field(default_factory=set)  # These files are done, even if all their crops have been deleted.
    contents: dict[str, str] = field(default_factory=dict)  # By a key of its path and time, each file's digest.
    last_group: int = 0
    last_crop: int = 0

    def content_of(self, path: str) -> str:
        """Return a file's digest, or an empty text if it cannot be read. An unchanged file is read only once."""
        key = hashlib.sha256(change_key(path)).hexdigest()[:24]
        with suppress(MediaError):
            if key not in self.contents:
                self.contents[key] = content_digest(path).hex()[:24]
        return self.contents.get(key, "")

    def write(self, folder: Path) -> None:
        """Write the record, and then the table."""
        facts = {
            "format": _FORMAT,
            "fingerprint": self.fingerprint,
            "members": [[*vars(member.face).values(), member.file, member.content] for member in self.members],
            "seen": sorted(self.seen),
            "contents": self.contents,
            "last_group": self.last_group,
            "last_crop": self.last_crop,
        }
        with atomic_path(folder / RECORD) as temporary, temporary.open("wb") as file:
            np.savez(file, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **vars(self.found))
        write_csv(folder / TABLE, _COLUMNS, map(astuple, self.table()))

    def table(self) -> list[GroupedFace]:
        return sorted((member.face for member in self.members), key=lambda face: face.crop)


def read_record(folder: Path) -> Record:
    """Read a result's record. The first release wrote only the table, whose files then count as done."""
    if (folder / RECORD).exists():
        return _read_archive(folder / RECORD)
    record = Record()
    for face in progress(_read_table(folder / TABLE) if (folder / TABLE).exists() else [], "Reading"):
        record.members.append(Member(face, absolute_path(face.path), record.content_of(face.path)))
        record.last_group = max(record.last_group, _last_number(face.group))
        record.last_crop = max(record.last_crop, _last_number(Path(face.crop).stem))
    record.seen = {member.content for member in record.members} - {""}
    if missing := [member.face.path for member in record.members if not member.content]:
        warn(
            f"{len(missing):,} of the faces in {folder / TABLE} are from files that cannot be found, such as "
            f"{missing[0]}. If you give those files again, their faces are added a second time."
        )
    return record


def _read_archive(path: Path) -> Record:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            facts = json.loads(archive["facts"].tobytes())
            check_format(path, facts["format"], _FORMAT, OutputError)
            found = FoundFaces(*(archive[column.name] for column in fields(FoundFaces)))
        members = [Member(GroupedFace(*row), file, content) for *row, file, content in facts["members"]]
        numbers = facts["last_group"], facts["last_crop"]
        return Record(facts["fingerprint"], members, found, set(facts["seen"]), facts["contents"], *numbers)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise OutputError(f"{path} is damaged ({error}). Delete it, and {TABLE} is used in its place.") from error


def _read_table(path: Path) -> list[GroupedFace]:
    rows = read_rows(path, table=True)
    titles = next((cells for _, cells in rows if set(_COLUMNS) <= set(map(column_name, cells))), None)
    if titles is None:
        raise OutputError(f"{path} lacks some of the columns that `group` wrote: {', '.join(_COLUMNS)}.")
    columns = [list(map(column_name, titles)).index(name) for name in _COLUMNS]
    faces = []
    for row in rows:
        group, crop, source, *cells = (row[1][column] if column < len(row[1]) else "" for column in columns)
        time, x1, y1, x2, y2, quality = numbers = list(map(decimal_number, cells))
        if (
            quality is None
            or not crop
            or any(cell and value is None for cell, value in zip(cells, numbers, strict=True))
        ):
            raise unexpected(path, row, f"the columns {', '.join(_COLUMNS)}")
        faces.append(GroupedFace(group, crop, unescaped_cell(source), time, x1, y1, x2, y2, quality))
    return faces


def _last_number(text: str) -> int:
    return int(match[1]) if (match := re.search(r"-(\d{1,9})$", text)) else 0
