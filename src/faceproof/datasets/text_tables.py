"""Rows of a list as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator

from faceproof.errors import DatasetError
from faceproof.media.files import PathLike
from faceproof.media.text import read_text

MAX_LIST_BYTES = 2**28
_DELIMITERS = "\t;,"
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")  # a spreadsheet may write 3 as 3.0

Row = tuple[int, list[str]]  # the line's number, and its fields


def read_rows(path: PathLike, *, table: bool = False) -> Iterator[Row]:
    """Trimmed fields, split at the tab, semicolon or comma that most lines hold, without blank rows.

    A plain list may also be split at spaces, and loses `#` comments and empty cells at either end. A `table` keeps
    every cell in its column.
    """
    text = read_text(path, limit=MAX_LIST_BYTES, error=DatasetError)
    sample = [line for line in text[:100_000].splitlines() if line.strip() and (table or not line.startswith("#"))]
    lines_with = {mark: sum(mark in line for line in sample) for mark in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lines_with.__getitem__)
    if not table and 2 * lines_with[delimiter] < len(sample):
        delimiter, text = " ", text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            fields = [cell.strip() for cell in cells]
            filled = [index for index, field in enumerate(fields) if field]
            if filled and table:
                yield reader.line_num, fields
            elif filled and not fields[filled[0]].startswith(("#", "sep=")):
                fields = fields[filled[0] : filled[-1] + 1]
                yield reader.line_num, fields[0].split() if len(fields) == 1 else fields
    except csv.Error as error:
        raise DatasetError(f"{path}, line {reader.line_num}, cannot be read as a table: {error}.") from error


def column_name(title: str) -> str:
    """`File Name` and `file-name` are `file_name`."""
    return re.sub(r"[\s_-]+", "_", title.strip().casefold())


def identities_in(names: Iterable[str], file: PathLike) -> list[str]:
    """Names in one Unicode form. Two that differ only by case or spaces may or may not be one person: refuse them."""
    normal = [unicodedata.normalize("NFC", name.strip()) for name in names]
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(normal):
        if (first := spellings.setdefault(" ".join(name.casefold().split()), name)) != name:
            raise DatasetError(f'{file} has both "{first}" and "{name}". Spell one person one way, and two apart.')
    return normal


def whole_number(field: str) -> int | None:
    return int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(field)) else None


def decimal_number(field: str) -> float | None:
    """With a point or a comma."""
    try:
        return float(field.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def unexpected(path: PathLike, row: Row, expected: str) -> DatasetError:
    return DatasetError(f"{path}, line {row[0]}: found {' '.join(row[1])[:80]!r}. Expected {expected}.")
