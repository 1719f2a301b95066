"""Parse the text of a pair list, inferring its style, its header and the meaning of its columns from the rows."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from statistics import mode

from faceproof.datasets.file_index import FileIndex, path_parts
from faceproof.errors import DatasetError
from faceproof.storage.files import PathLike
from faceproof.storage.text_tables import (
    MAX_TITLE_ROWS,
    Row,
    column_name,
    decimal_number,
    is_photo_name,
    read_list,
    trimmed,
    unexpected,
    whole_number,
)

_LFW = "`name number number` for a genuine pair, or `name number name number` for an impostor pair"
_YTF = "`split, pair, Name/1, Name/5, same`"
_ANY_STYLE = f"`file file label`; {_LFW}; `file label` with two lines to a pair; or {_YTF}"
_GENUINE_WORDS = ("true", "yes", "y", "same", "genuine", "match", "mated")
_IMPOSTOR_WORDS = ("false", "no", "n", "different", "diff", "impostor", "imposter", "mismatch")
# Spreadsheets in German, French and Spanish save TRUE and FALSE in their own language.
_TRANSLATED_LABELS = {"wahr": 1, "vrai": 1, "verdadero": 1, "falsch": 0, "faux": 0, "falso": 0}
_LABELS = dict.fromkeys(_GENUINE_WORDS, 1) | dict.fromkeys(_IMPOSTOR_WORDS, 0) | _TRANSLATED_LABELS
_LABEL_TITLE = re.compile(r"(is_?)?(label|same|same_?(person|identity|id)|genuine|match|mated|target|ground_truth)\??")
_REVERSED_TITLE = re.compile(r"(is_?)?(diff|different(_person)?|impost[eo]r|mismatch|not_same|non_?match)\??")
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class ListedPairs:
    style: str  # "LFW", "CALFW", "YTF" or "pair list"
    sides: list[Hashable]  # two for each pair: a file's or video's name, or LFW's person and number
    genuine: list[bool]
    counts: list[int]  # the first line of an LFW list: the number of folds, and of genuine pairs in each
    splits: list[int]  # YTF's fold of each pair


def parse_pair_list(file: PathLike, files: FileIndex) -> ListedPairs:
    """Parse a pair list. A row below the titles that is not a pair raises an error that names its line.

    `files` helps to tell names of photos and people from titles and notes.
    """
    rows = list(read_list(file))
    start = _first_pair([trimmed(cells) for _, cells in rows[: MAX_TITLE_ROWS + 1]], files)
    if start is None and len(rows) > 1:
        raise unexpected(file, rows[0], _ANY_STYLE)
    if start is None:
        return ListedPairs("pair list", [], [], [], [])
    titles = [trimmed(cells) for _, cells in rows[:start]]
    counts = next((_numbers(cells) for cells in reversed(titles) if len(_numbers(cells)) == len(cells)), [])
    header = rows[start - 1][1] if start else []
    body = [row for row in rows[start:] if row[1] != header or counts]  # joined files repeat the header

    has_label_title = any(_LABEL_TITLE.fullmatch(column_name(cell)) for cell in header)
    style = mode(_fixed_style(trimmed(cells)) for _, cells in body[:_SAMPLE_ROWS])
    if style == "YTF":
        return _ytf(body, file)
    if style == "LFW" and not (has_label_title and len(trimmed(header)) == 3):
        sides = [side for line, cells in body for side in _lfw_sides((line, trimmed(cells)), files, file)]
        genuine = [path_parts(a) == path_parts(b) for (a, _), (b, _) in zip(sides[::2], sides[1::2], strict=True)]
        return ListedPairs("LFW", [*sides], genuine, counts, [])
    return _by_columns(body, header, counts, files, file)


def _first_pair(top: list[list[str]], files: FileIndex) -> int | None:
    """Return the index of the first row below the titles. Above a header, only a row that names a photo is a pair."""
    is_data = [_is_data(cells, files) for cells in top]
    for index, cells in enumerate(top):
        if is_data[index] and (_fixed_style(cells) or _names_photo(cells, files)):
            break
        if not is_data[index] and any(_LABEL_TITLE.fullmatch(column_name(cell)) for cell in cells):
            is_data[:index] = [False] * index
            break
    return is_data.index(True) if any(is_data) else None


def _is_data(cells: list[str], files: FileIndex) -> bool:
    """Return whether a row at the top is a pair, even a broken one, and not a title, a header or LFW's counts."""
    words = [cell for cell in cells if cell and whole_number(cell) is None]
    if any(map(is_photo_name, words)) or (len(cells) > 2 and len(_numbers(cells)) > 1):
        return True
    if any(_LABEL_TITLE.fullmatch(column_name(word)) and _label(word) is None for word in words):
        return False
    has_label = any(cell.casefold() in ("0", "1", "-1", "true", "false") for cell in (cells[0], cells[-1]))
    if _names_photo(cells, files) or (len(cells) == 3 and has_label):
        return True
    # The row may still name a person in LFW's style, and have lost one or both of its numbers.
    is_person = cells[0] in words and any(files.numbered(cells[0], number) for number in (1, 2, 3))
    return is_person and (len(cells) == 1 or len(words) < len(cells))


def _names_photo(cells: list[str], files: FileIndex) -> bool:
    return any(is_photo_name(cell) or files.named(cell) for cell in cells if cell and whole_number(cell) is None)


def _numbers(cells: list[str]) -> list[int]:
    return [number for number in map(whole_number, cells) if number is not None]


def _label(cell: str) -> int | None:
    """Return a cell's label: a whole number from -1 upwards, or 1 or 0 for a word. Return None if it is no label."""
    if (number := decimal_number(cell)) is None:
        return _LABELS.get(cell.casefold())
    return int(number) if number.is_integer() and number >= -1 and "_" not in cell else None


def _is_label(cell: str) -> bool:
    return _label(cell) is not None


def _fixed_style(cells: list[str]) -> str | None:
    """Recognise a row of LFW or YTF, which name people and videos and not files, by which of its cells are numbers."""
    if any(map(is_photo_name, cells)):
        return None
    shape = "".join("t" if whole_number(cell) is None else "n" for cell in cells)  # t for text, n for a number
    if re.fullmatch("nntt..?", shape) and _label(cells[4]) is not None:
        return "YTF"
    return "LFW" if re.fullmatch(".nn.{0,2}|.ntn.?", shape) else None


def _lfw_sides(row: Row, files: FileIndex, file: PathLike) -> list[tuple[str, int]]:
    """Return the person and photo number of both sides of an LFW row. One further cell, such as a note, is ignored."""
    cells = row[1]
    person, second_cell, third_cell, fourth_cell = [*cells, "", "", ""][:4]
    number, other_number = whole_number(second_cell), whole_number(fourth_cell)
    same_persons_number = whole_number(third_cell)
    if number is not None and other_number is not None and third_cell and len(cells) <= 5:
        # In `Ann 1 2 1`, the third cell is a person only in a set that numbers its people.
        could_be_person = same_persons_number is None or whole_number(person) is not None
        if could_be_person or files.numbered(third_cell, other_number):
            return [(person, number), (third_cell, other_number)]
    if number is not None and same_persons_number is not None and sum(map(bool, cells)) <= 4:
        return [(person, number), (person, same_persons_number)]
    raise unexpected(file, row, _LFW)


def _ytf(body: list[Row], file: PathLike) -> ListedPairs:
    """Parse YTF's rows. Its corrected list has the original label and then the corrected one, which is used."""
    rows = [(line, trimmed(cells)) for line, cells in body]
    width = mode(len(cells) for _, cells in rows)
    for line, cells in rows:
        if len(cells) != width or _fixed_style(cells) != "YTF":
            raise unexpected(file, (line, cells), f"{width} cells, as in {_YTF}")
    column = width - 1 if _mostly(rows, width - 1, _is_label) else 4
    videos = [video for _, cells in rows for video in cells[2:4]]
    splits = [whole_number(cells[0]) or 0 for _, cells in rows]
    return ListedPairs("YTF", [*videos], _genuine(rows, column, file), [], splits)


def _by_columns(body: list[Row], header: list[str], counts: list[int], files: FileIndex, file: PathLike) -> ListedPairs:
    """Parse rows of two files and a label, or CALFW's rows of one file and a label, in any order of columns."""
    some_are_indented = len({not cells[0] for _, cells in body}) > 1
    if some_are_indented and len({len(trimmed(cells)) for _, cells in body}) == 1:
        body = [(line, trimmed(cells)) for line, cells in body]
        header = []
    width, photo_columns, label_column = _find_columns(body, header, files, file)

    names: list[Hashable] = []
    for line, cells in body:
        photos = [cells[column] for column in photo_columns if column < len(cells) and cells[column]]
        if len(photos) < len(photo_columns) or any(map(is_photo_name, cells[width:])):
            raise unexpected(file, (line, cells), "`file file label`" if len(photo_columns) == 2 else "`file label`")
        names += photos
    _check_last_name(body, photo_columns[-1], file)
    genuine = _genuine(body, label_column, file)
    if len(photo_columns) == 2:
        return ListedPairs("pair list", names, genuine, counts, [])
    mismatched = [body[row] for row in range(1, len(body), 2) if genuine[row] != genuine[row - 1]]
    if mismatched or len(body) % 2:
        culprit = mismatched[0] if mismatched else body[-1]
        raise unexpected(file, culprit, "two lines with the same label for each pair; is a line missing?")
    return ListedPairs("CALFW", names, genuine[::2], counts, [])


def _find_columns(body: list[Row], header: list[str], files: FileIndex, file: PathLike) -> tuple[int, list[int], int]:
    """Return the number of columns, the one or two columns that name photos, and the column of labels."""
    sample = body[:: len(body) // _SAMPLE_ROWS + 1]
    width = mode(len(cells) for _, cells in sample)
    titles = [column_name(cell) for cell in header] if len(header) >= width else []
    label_like = [column for column in range(width) if _mostly(sample, column, _is_label)]
    titled_labels = [column for column in label_like if titles and _LABEL_TITLE.fullmatch(titles[column])]

    photos = [column for column in range(width) if _mostly(sample, column, is_photo_name)]
    if not photos:  # The names may lack their extensions.
        filled = [column for column in range(width) if column not in titled_labels and _mostly(sample, column, bool)]
        texts = [column for column in filled if column not in label_like] or filled
        photos = [column for column in texts if _mostly(sample, column, files.named)] or texts[:2]
    labels = titled_labels or [column for column in label_like if column not in photos]
    if len(labels) > 1:
        labels = [column for column in labels if _is_two_valued(body, column)] or labels

    if len(photos) not in (1, 2) or not labels:
        expected = "two columns of files, and one of labels such as 1 and 0 or TRUE and FALSE"
        raise unexpected(file, body[0], expected if photos else _ANY_STYLE)
    if len(labels) > 1:
        raise DatasetError(
            f"In {file}, columns {labels[0] + 1} and {labels[1] + 1} could each say which pairs are genuine. "
            "Add a header that calls only one of them `label`."
        )
    if titles and _REVERSED_TITLE.fullmatch(titles[labels[0]]):
        raise DatasetError(
            f"In {file}, the column `{titles[labels[0]]}` seems to mark impostor pairs. "
            "Mark genuine pairs with 1, and call the column `label`."
        )
    return width, photos, labels[0]


def _check_last_name(body: list[Row], column: int, file: PathLike) -> None:
    """Notice a list that is cut off within its last file name, which leaves the last row with all its cells."""
    *others, last = (is_photo_name(cells[column]) for _, cells in body)
    if others and all(others) and not last and len(body[-1][1]) == column + 1:
        raise unexpected(file, body[-1], "the name of a photo at its end; is the list cut off?")


def _mostly(rows: list[Row], column: int, holds: Callable[[str], object]) -> bool:
    """Return whether at least half of the column's cells pass the test `holds`."""
    return 2 * sum(column < len(cells) and bool(holds(cells[column])) for _, cells in rows) >= len(rows)


def _is_two_valued(rows: list[Row], column: int) -> bool:
    values = {_label(cells[column]) for _, cells in rows if column < len(cells)} - {None}
    return values in ({0, 1}, {-1, 1})


def _genuine(rows: list[Row], column: int, file: PathLike) -> list[bool]:
    """Return whether each row is genuine. Any positive label means genuine, because CALFW writes the fold there."""
    labels: list[int] = []
    for line, cells in rows:
        if column >= len(cells) or (label := _label(cells[column])) is None:
            raise unexpected(file, (line, cells), f"a label such as 1, 0, -1, TRUE or FALSE in column {column + 1}")
        labels.append(label)
    if 0 in labels and -1 in labels:
        lines = [rows[labels.index(label)][0] for label in (0, -1)]
        raise DatasetError(
            f"{file} has the label 0 on line {lines[0]} and -1 on line {lines[1]}, so one of them may mean something "
            "other than an impostor pair. Mark genuine pairs with 1, and impostor pairs with 0."
        )
    return [label > 0 for label in labels]
