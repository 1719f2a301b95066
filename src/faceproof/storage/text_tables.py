"""Read the rows of lists and tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from faceproof.errors import DatasetError
from faceproof.storage.files import PathLike
from faceproof.storage.text import read_text

MAX_LIST_BYTES = 2**28
MAX_TITLE_ROWS = 10
_DELIMITERS = "\t;,"
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")  # A spreadsheet may write 3 as 3.0.
# Cells such as #N/A, #REF! and the row number #3 are no comments.
_COMMENT = re.compile(r"^[ \t]*#(?!\d|N/A|[A-Z/0]{3,6}[!?]).*", re.MULTILINE)
_PHOTO_NAME = re.compile(r"\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|hei[cf]|avif|p[bgpn]m|mp4|mov|avi|mkv|mpg)$", re.I)

Row = tuple[int, list[str]]  # The number of the line on which the row starts, and its cells.


def read_rows(path: PathLike, *, table: bool = False) -> Iterator[Row]:
    """Yield the rows that are not blank, split at the tab, semicolon or comma that most lines hold.

    A `table` keeps every cell in its column. Otherwise the rows are those of `read_list`, without empty cells at
    either end.
    """
    if not table:
        return ((line, trimmed(cells)) for line, cells in read_list(path))
    text = _read(path)
    return _split(text, _delimiter(text, spaces=False), path)


def top_rows(path: PathLike, *, table: bool) -> Iterator[list[str]]:
    """Yield the cells of the first rows, among which any header must be."""
    return (cells for _, cells in islice(read_rows(path, table=table), MAX_TITLE_ROWS))


def read_list(path: PathLike) -> Iterator[Row]:
    """Yield the rows of a plain list, which may also be split at spaces and may hold `#` comments."""
    text = _COMMENT.sub("", _read(path))
    delimiter = _delimiter(text, spaces=True)
    for line, cells in _split(text.replace("\t", " ") if delimiter == " " else text, delimiter, path):
        filled = trimmed(cells)
        if not filled[0].startswith("sep=") and not _COMMENT.match(filled[0]):
            yield line, filled[0].split() if len(filled) == 1 else cells


def _read(path: PathLike) -> str:
    text = read_text(path, limit=MAX_LIST_BYTES, error=DatasetError)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DatasetError(f"{path}, line {line}, holds zero bytes: it is damaged, or not UTF-8 text. Save it as CSV.")
    return text.replace("\ufeff", "")  # Each of several joined files brings its byte order mark.


def _delimiter(text: str, *, spaces: bool) -> str:
    sample = [line for line in text[:100_000].split("\n") if line.strip()]
    lines_with = {mark: sum(mark in line for line in sample) for mark in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lines_with.__getitem__)
    return " " if spaces and 2 * lines_with[delimiter] < len(sample) else delimiter


def _split(text: str, delimiter: str, path: PathLike) -> Iterator[Row]:
    lines: list[str] = []  # These are the lines of the row that is being read.

    def source() -> Iterator[str]:
        for line in chain(io.StringIO(text), ["\n"]):  # A quote left open on the last line then spans two lines.
            lines.append(line)
            yield line

    reader = csv.reader(source(), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if len(lines) > 1 and _swallows_rows(lines, cells, delimiter):
                raise _open_quote(path, start, lines[0])
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield start, stripped
            start = reader.line_num + 1
            lines.clear()
    except csv.Error as error:
        if len(lines) > 1:
            raise _open_quote(path, start, lines[0]) from error
        raise DatasetError(f"{path}, line {start}, cannot be read as a table: {error}.") from error


def _swallows_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a row of several lines comes from a stray quote, and not from a cell with line breaks.

    It does if its quote is not properly closed, or if its first line and a later one each look like a whole row.
    """
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    photos = sum(is_photo_name(cell.strip()) for cell in cells if "\n" not in cell)
    # In a table that puts no space after its separators, a comma and a space belong to a sentence.
    is_spaced = f"{delimiter} " in lines[0].partition('"')[0]
    separator = re.compile(delimiter if is_spaced else f"{delimiter}(?! )")

    def is_row(line: str) -> bool:
        if photos:
            parts = separator.split(line)
            return len(parts) > 1 and sum(is_photo_name(part.strip('" \n')) for part in parts) >= photos
        return len(separator.split(line)) >= len(cells)

    return delimiter == " " or (is_row(lines[0]) and any(map(is_row, lines[1:])))


def _open_quote(path: PathLike, line: int, text: str) -> DatasetError:
    return DatasetError(
        f"{path}, line {line}, opens a quote that it does not close, so the rows below would become part of one cell: "
        f"{text.strip()[:80]!r}. Close the quote on that line, or remove it."
    )


def trimmed(cells: list[str]) -> list[str]:
    """Drop the empty cells at either end."""
    if cells[0] and cells[-1]:
        return cells
    filled = [column for column, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def is_photo_name(cell: str) -> bool:
    """Whether the cell ends as the name of a photo or video does."""
    return bool(_PHOTO_NAME.search(cell[-5:]))


def column_name(title: str) -> str:
    """Normalise a column's title, so that `File Name` and `file-name` both become `file_name`."""
    return re.sub(r"[\s_-]+", "_", title.strip().casefold())


def identities_in(names: Iterable[str], file: PathLike) -> list[str]:
    """Bring people's names into one Unicode form. Two that differ only by case or spaces are ambiguous, and refused."""
    normal = [unicodedata.normalize("NFC", name.strip()) for name in names]
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(normal):
        first = spellings.setdefault(" ".join(name.casefold().split()), name)
        if first != name:
            raise DatasetError(f'{file} has both "{first}" and "{name}". Spell one person one way, and two apart.')
    return normal


def whole_number(field: str) -> int | None:
    return int(match[1]) if (match := _WHOLE_NUMBER.fullmatch(field)) else None


def decimal_number(field: str) -> float | None:
    """Parse a number with a decimal point or comma. Return None for any other text."""
    try:
        return float(field.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def unexpected(path: PathLike, row: Row, expected: str) -> DatasetError:
    line, cells = row
    return DatasetError(f"{path}, line {line}: found {' '.join(cells)[:80]!r}. Expected {expected}.")
