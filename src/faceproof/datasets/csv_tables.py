"""Read CSV files with a row for each photo or each person, as a data set or as further columns for one."""

import os
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import FileIndex, path_parts, report_missing
from faceproof.datasets.protocols import Protocol, Request, Samples
from faceproof.errors import DatasetError, warn
from faceproof.media.discovery import find_media, list_folder
from faceproof.storage.files import PathLike
from faceproof.storage.header_tables import read_table
from faceproof.storage.text_tables import column_name, identities_in, top_rows, unexpected

_PATH_TITLES = ("path", "file_name", "filename", "file", "file_path", "filepath", "image_path", "image", "photo")
_IDENTITY_TITLES = ("identity", "person", "person_id", "subject", "subject_id", "face_id")
_PERSON_TITLES = (*_IDENTITY_TITLES, "name", "label")  # The last two may or may not mean the person.
# These column names may also occur in a title row above the header.
_EVERYDAY_WORDS = ("name", "label", "file", "filename", "file_name", "image", "photo", "person", "subject")
_ROLES = dict.fromkeys(("reference", "ref", "gallery", "enrol", "enroll"), True) | {"probe": False, "query": False}


class _Table:
    """A CSV file's `paths` and `identities`, which are None if it lacks them, and its other `columns`.

    With `keep_identities`, a `name` or `label` column beside the paths is not taken for the identity.
    """

    def __init__(self, file: PathLike, *, keep_identities: bool = False) -> None:
        titles, rows = read_table(file, _header_rank, "a header with a `path` column, and `identity` for whom it shows")
        if repeated := [title for title, count in Counter(titles).items() if title and count > 1]:
            raise DatasetError(f"{file} has two columns called `{repeated[0]}`. Rename one.")
        self.file, self.rows = file, list(rows)
        if not self.rows:
            raise DatasetError(f"{file} has a header, but no rows.")
        self.columns = {
            title: [unicodedata.normalize("NFC", cells[column]) for _, cells in self.rows]
            for column, title in enumerate(titles)
            if title
        }
        self.paths = self._take_column(_PATH_TITLES)
        names = self._take_column(_IDENTITY_TITLES if self.paths and keep_identities else _PERSON_TITLES)
        self.identities = identities_in(names, file) if names else None

    def _take_column(self, choices: tuple[str, ...]) -> list[str] | None:
        title = next((title for title in choices if title in self.columns), None)
        if title and "" in self.columns[title]:
            raise unexpected(self.file, self.rows[self.columns[title].index("")], f"a value for `{title}`")
        return self.columns.pop(title) if title else None


def has_sample_table(request: Request) -> bool:
    """Return whether the folder has a `metadata.csv` with both paths and identities, which is a data set by itself."""
    file = _metadata_file(request.data)
    headers = [set(map(column_name, cells)) for cells in top_rows(file, table=True)] if file else []
    return any(titles.intersection(_PATH_TITLES) and titles.intersection(_IDENTITY_TITLES) for titles in headers)


def read_folder_with_table(request: Request) -> list[Protocol]:
    file = _metadata_file(request.data)
    assert file
    return [Protocol(request.path.resolve().name, "CSV", _read_samples(file), list_file=str(file))]


def read_table_file(request: Request) -> list[Protocol]:
    return [Protocol(request.path.stem, "CSV", _read_samples(request.path), list_file=str(request.path))]


def _metadata_file(folder: PathLike) -> Path | None:
    return next((Path(entry) for entry in reversed(list_folder(folder)) if entry.name.lower() == "metadata.csv"), None)


def _read_samples(file: PathLike) -> Samples:
    """Read the photos that a `path` column names, relative to the file, with `identity`, `role` and other columns."""
    table = _Table(file)
    folder = Path(file).parent
    if table.paths is None:
        raise DatasetError(f"{file} has no `path` column. To describe people, pass it as --metadata beside a folder.")
    direct = [os.path.normpath(folder / name.replace("\\", "/")) for name in table.paths]
    found: list[str | None] = [path if os.path.isfile(path) else None for path in direct]  # noqa: PTH113 (never raises)
    if not all(found):
        index = FileIndex(map(os.path.normpath, find_media(folder)), folder)
        found = [path or index.named(name) for path, name in zip(found, table.paths, strict=True)]
    missing = [name for name, path in zip(table.paths, found, strict=True) if not path]
    report_missing(missing, len(found), file, folder.absolute())
    paths = [path or expected for path, expected in zip(found, direct, strict=True)]
    samples = Samples(paths, table.identities, f"{os.path.normpath(folder)}{os.sep}", table.columns)
    return _with_roles(samples.take(list(_first_rows(table, paths).values())), table)


def with_metadata(samples: Samples, file: PathLike) -> Samples:
    """Add the columns of a CSV file to the samples, joined by its `path` column or else by its `identity` column.

    Samples without a row are left out, with a warning. A file with both columns replaces the samples' identities.
    """
    table = _Table(file, keep_identities=samples.identities is not None)
    if table.paths is not None:
        index = FileIndex(samples.paths, samples.root)
        table_keys = [index.named(name) or name for name in table.paths]
        sample_keys = samples.paths
    elif samples.identities is not None and table.identities is not None:
        table_keys = list(map(_person_key, table.identities))
        sample_keys = list(map(_person_key, samples.identities))
    else:
        raise DatasetError(f"{file} has no `path` column, and the photos have no identities to join it by.")
    row_of_key = _first_rows(table, table_keys)
    if lacking := [path for path, key in zip(samples.paths, sample_keys, strict=True) if key not in row_of_key]:
        summary = f"{file} has no row for {len(lacking)} of the {len(samples)} photos, such as {lacking[0]}."
        if len(lacking) == len(samples):
            raise DatasetError(f'{summary} Its first row is for "{(table.paths or table.identities or [""])[0]}".')
        warn(f"{summary} They are left out.")
    rows = [row_of_key[key] for key in sample_keys if key in row_of_key]
    samples = samples.take([row for row, key in enumerate(sample_keys) if key in row_of_key])
    if table.paths and table.identities:
        samples = replace(samples, identities=[table.identities[row] for row in rows], people_inferred=False)
    added = {name: [values[row] for row in rows] for name, values in table.columns.items()}
    return _with_roles(replace(samples, columns=samples.columns | added), table)


def names_samples(cells: list[str]) -> bool:
    """Return whether the row could be the header of a table of photos or people."""
    return _header_rank(list(map(column_name, cells))) > 0


def _header_rank(titles: list[str]) -> int:
    """Score how much a row looks like the header, so that a title row such as `Name, Staff photos` ranks below it."""
    kinds = [set(titles).intersection(kind) for kind in (_PATH_TITLES, _PERSON_TITLES)]
    clear = set.union(*kinds).difference(_EVERYDAY_WORDS)
    return 2 * sum(map(bool, kinds)) + bool(clear)


def _first_rows(table: _Table, keys: list[str]) -> dict[str, int]:
    """Map each key to its first row. A repeated row counts once, and one that contradicts another is refused."""
    first: dict[str, int] = {}
    for row, key in enumerate(keys):
        earlier = first.setdefault(key, row)
        if any(values[row] != values[earlier] for values in (table.identities or keys, *table.columns.values())):
            lines = f"lines {table.rows[earlier][0]} and {table.rows[row][0]}"
            raise DatasetError(f"{table.file}, {lines}, say different things of {key}. Keep one of them.")
    return first


def _with_roles(samples: Samples, table: _Table) -> Samples:
    if "role" not in table.columns:
        return samples
    for (line, _), role in zip(table.rows, table.columns["role"], strict=True):
        if role.casefold() not in _ROLES:
            raise unexpected(table.file, (line, [role]), "`reference` or `probe` as the role")
    columns = dict(samples.columns)
    is_reference = np.array([_ROLES[role.casefold()] for role in columns.pop("role")])
    if is_reference.all() or not is_reference.any():
        counts = f"{is_reference.sum()} references and {(~is_reference).sum()} probes"
        raise DatasetError(f"{table.file} has {counts}. Give both roles, or remove the `role` column.")
    return replace(samples, columns=columns, is_reference=is_reference)


def _person_key(name: str) -> str:
    """Ignore letter case and leading zeros, because a spreadsheet turns the identity 001 into 1."""
    key = "/".join(path_parts(name))
    return key.lstrip("0") if key.isdecimal() else key
