"""CSV files with a row for each photo or each person."""

import os
import unicodedata
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import FileIndex, path_parts, report_missing
from faceproof.datasets.tables import Samples
from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.media.discovery import find_media
from faceproof.storage.files import PathLike
from faceproof.storage.header_tables import read_table
from faceproof.storage.text_tables import MAX_TITLE_ROWS, column_name, identities_in, read_rows, unexpected

_PATH_TITLES = ("path", "file_name", "filename", "file", "file_path", "filepath", "image_path", "image", "photo")
_IDENTITY_TITLES = ("identity", "person", "person_id", "subject", "subject_id", "face_id")
_VAGUE_TITLES = ("name", "label")
_EVERYDAY_WORDS = ("name", "label", "file", "filename", "file_name", "image", "photo", "person", "subject")
_ROLES = dict.fromkeys(("reference", "ref", "gallery", "enrol", "enroll"), True) | {"probe": False, "query": False}


@dataclass(frozen=True)
class _Table:
    file: PathLike
    lines: list[int]
    paths: list[str] | None
    identities: list[str] | None
    columns: dict[str, list[str]]


def read_sample_table(file: PathLike) -> Samples:
    """Photos by a `path` column, relative to the file, with `identity`, `role` and any other columns."""
    table, folder = _read_table(file), Path(file).parent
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
    """The samples with a file's columns, joined by its `path` column or else by its `identity` column."""
    table = _read_table(file, keep_identities=samples.identities is not None)
    if table.paths is not None:
        index = FileIndex(samples.paths, samples.root)
        keys, own = [index.named(name) or name for name in table.paths], samples.paths
    elif samples.identities is not None and table.identities is not None:
        keys, own = ([_person_key(name) for name in names] for names in (table.identities, samples.identities))
    else:
        raise DatasetError(f"{file} has no `path` column, and the photos have no identities to join it by.")
    rows_of = _first_rows(table, keys)
    rows = [rows_of.get(key) for key in own]
    if lacking := [path for path, row in zip(samples.paths, rows, strict=True) if row is None]:
        summary = f"{file} has no row for {len(lacking)} of the {len(rows)} photos, such as {lacking[0]}."
        if len(lacking) == len(rows):
            raise DatasetError(f'{summary} Its first row is for "{(table.paths or table.identities or [""])[0]}".')
        warnings.warn(f"{summary} They are left out.", FaceproofWarning, stacklevel=2)
    kept = [row for row in rows if row is not None]
    samples = samples.take([at for at, row in enumerate(rows) if row is not None])
    columns = samples.columns | {name: [values[row] for row in kept] for name, values in table.columns.items()}
    samples = replace(samples, people_inferred=samples.people_inferred and not (table.paths and table.identities))
    relabelled = [table.identities[row] for row in kept] if table.paths and table.identities else samples.identities
    return _with_roles(replace(samples, identities=relabelled, columns=columns), table)


def lists_people(file: PathLike) -> bool:
    """Whether the file has both paths and identities, and so is a data set by itself."""
    for _, fields in islice(read_rows(file, table=True), MAX_TITLE_ROWS):
        titles = set(map(column_name, fields))
        if titles.intersection(_PATH_TITLES) and titles.intersection(_IDENTITY_TITLES):
            return True
    return False


def names_samples(cells: list[str]) -> bool:
    """Whether the row could be the header of a table of photos or people."""
    return _header_rank(list(map(column_name, cells))) > 0


def _header_rank(titles: list[str]) -> int:
    """A title row such as `Name, Staff photos` holds a column's name too. The header has more, or clearer ones."""
    kinds = [set(titles).intersection(kind) for kind in (_PATH_TITLES, _IDENTITY_TITLES + _VAGUE_TITLES)]
    clear = set.union(*kinds).difference(_EVERYDAY_WORDS)
    return 2 * sum(map(bool, kinds)) + bool(clear)


def _read_table(file: PathLike, *, keep_identities: bool = False) -> _Table:
    """With `keep_identities`, a column beside the paths that only may mean the person is an ordinary one."""
    titles, rows = read_table(file, _header_rank, "a header with a `path` column, and `identity` for whom it shows")
    if repeated := [title for title, count in Counter(titles).items() if title and count > 1]:
        raise DatasetError(f"{file} has two columns called `{repeated[0]}`. Rename one.")
    body = list(rows)
    if not body:
        raise DatasetError(f"{file} has a header, but no rows.")
    columns = {
        title: [unicodedata.normalize("NFC", fields[at]) for _, fields in body]
        for at, title in enumerate(titles)
        if title
    }

    def take_column(choices: tuple[str, ...]) -> list[str] | None:
        title = next((title for title in choices if title in columns), None)
        if title and "" in columns[title]:
            raise unexpected(file, body[columns[title].index("")], f"a value for `{title}`")
        return columns.pop(title) if title else None

    paths = take_column(_PATH_TITLES)
    identities = take_column(_IDENTITY_TITLES + (() if paths and keep_identities else _VAGUE_TITLES))
    return _Table(file, [line for line, _ in body], paths, identities and identities_in(identities, file), columns)


def _first_rows(table: _Table, keys: list[str]) -> dict[str, int]:
    """A row that is repeated counts once, and one that contradicts another is refused."""
    first: dict[str, int] = {}
    for row, key in enumerate(keys):
        earlier = first.setdefault(key, row)
        if any(values[row] != values[earlier] for values in (table.identities or keys, *table.columns.values())):
            lines = f"lines {table.lines[earlier]} and {table.lines[row]}"
            raise DatasetError(f"{table.file}, {lines}, say different things of {key}. Keep one of them.")
    return first


def _with_roles(samples: Samples, table: _Table) -> Samples:
    if "role" not in table.columns:
        return samples
    for line, role in zip(table.lines, table.columns["role"], strict=True):
        if role.casefold() not in _ROLES:
            raise unexpected(table.file, (line, [role]), "`reference` or `probe` as the role")
    columns = dict(samples.columns)
    is_reference = np.array([_ROLES[role.casefold()] for role in columns.pop("role")])
    if is_reference.all() or not is_reference.any():
        raise DatasetError(f"{table.file} has {is_reference.sum()} references and {(~is_reference).sum()} probes.")
    return replace(samples, columns=columns, is_reference=is_reference)


def _person_key(name: str) -> str:
    """A spreadsheet turns the identity 001 into 1."""
    key = "/".join(path_parts(name))
    return key.lstrip("0") if key.isdecimal() else key
