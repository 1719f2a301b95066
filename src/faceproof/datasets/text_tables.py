"""Rows of a list as people and spreadsheets save it."""

import csv
import io
from collections.abc import Iterator

from faceproof.errors import DatasetError
from faceproof.media.files import PathLike, read_text

_MAX_BYTES = 2**28
_DELIMITERS = "\t;,"


def read_rows(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and trimmed fields, without blank rows, `#` comments and empty cells at either end.

    Fields are split at the tab, semicolon or comma that most lines hold, or else at spaces.
    """
    text = read_text(path, limit=_MAX_BYTES, error=DatasetError)
    sample = [line for line in text[:100_000].splitlines() if line.strip() and not line.startswith("#")]
    lines_with = {mark: sum(mark in line for line in sample) for mark in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lines_with.__getitem__)
    if 2 * lines_with[delimiter] < len(sample):
        delimiter, text = " ", text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            fields = [cell.strip() for cell in cells]
            filled = [index for index, field in enumerate(fields) if field]
            if filled and not fields[filled[0]].startswith(("#", "sep=")):
                fields = fields[filled[0] : filled[-1] + 1]
                yield reader.line_num, fields[0].split() if len(fields) == 1 else fields
    except csv.Error as error:
        raise DatasetError(f"{path}, line {reader.line_num}, cannot be read as a table: {error}.") from error
