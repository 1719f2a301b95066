"""Tables with a header: find it below any titles, and check that each row is whole."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from faceproof.errors import DatasetError, warn
from faceproof.storage.files import PathLike
from faceproof.storage.text_tables import MAX_TITLE_ROWS, Row, column_name, is_photo_name, read_rows, unexpected


def read_table(path: PathLike, rank: Callable[[list[str]], int], expected: str) -> tuple[list[str], Iterator[Row]]:
    """Return the column names of a table with a header, and its rows, each with one cell for each name.

    `rank` scores how much a row's names look like the header, with 0 for not at all. The first of the top rows with
    the highest rank is the header. `expected` describes a header for the error message.
    """
    rows = read_rows(path, table=True)
    top = list(islice(rows, MAX_TITLE_ROWS))
    names = [[column_name(cell) for cell in cells] for _, cells in top]
    ranks = [0 if any(map(is_photo_name, row)) else rank(row) for row in names]
    if not any(ranks):
        found = f"begins with {', '.join(top[0][1])[:80]!r}" if top else "is empty"
        raise DatasetError(f"{path} {found}. Expected {expected}.")
    start = ranks.index(max(ranks))
    titles = _titles(top[start][1])
    lists_photos = any(is_photo_name(cell) for _, cells in top[start:] for cell in cells)
    for line, cells in top[:start]:
        if any(map(is_photo_name, cells)):
            raise unexpected(path, (line, cells), f"the header of line {top[start][0]} above all rows")
        if not lists_photos and sum(map(bool, cells)) >= len(titles) > 1:
            warn(f"{path}, line {line}, stands above the header, so it is taken for a title and not for a row.")
    return titles, _body(chain(top[start + 1 :], rows), titles, path)


def _titles(cells: list[str]) -> list[str]:
    """Return the cells as column names, without the empty ones at the end."""
    width = max((count for count, cell in enumerate(cells, 1) if cell), default=0)
    return [column_name(cell) for cell in cells[:width]]


def _body(rows: Iterable[Row], titles: list[str], path: PathLike) -> Iterator[Row]:
    """Pad short rows, as people and some programs leave out empty cells at the end.

    Where few rows are short, one that lacks several cells or that ends the file is taken to be cut off.
    """
    width = len(titles)
    count = short_count = most_lacking = 0
    ends_short = False
    first_short = ""
    for line, cells in rows:
        if column_name(cells[0]) == titles[0] and _titles(cells) == titles:
            continue  # Joined files repeat the header.
        if any(cells[width:]):
            raise unexpected(path, (line, cells), f"at most {width} cells; put quotes around one that holds a comma")
        count += 1
        ends_short = len(cells) < width
        if ends_short:
            short_count += 1
            most_lacking = max(most_lacking, width - len(cells))
            first_short = first_short or f"{path}, line {line}, has {len(cells)} of the header's {width} cells"
        yield line, cells[:width] + [""] * (width - len(cells))
    if short_count <= max(1, count // 10) and (most_lacking > 1 or (ends_short and short_count == 1)):
        raise DatasetError(f"{first_short}. Is it cut short? If the other cells are empty, add their separators.")
    if short_count:
        others = f", and {short_count - 1} more rows are short" if short_count > 1 else ""
        warn(f"{first_short}{others}. The missing cells are read as empty.")
