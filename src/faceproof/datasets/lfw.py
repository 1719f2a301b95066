"""Pair lists in the style of LFW: `name n n` is a genuine pair, `name n name n` an impostor pair."""

import re
import unicodedata
import warnings
from functools import cache
from pathlib import Path

import numpy as np

from faceproof.datasets.folders import check_folder
from faceproof.datasets.tables import Pairs, Samples, balanced_folds
from faceproof.datasets.text_tables import read_rows
from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.media.discovery import find_media, is_folder, list_folder
from faceproof.media.files import PathLike

_FOLDS = 10
_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0+)?")  # a spreadsheet may write 3 as 3.0
_FILE_NUMBER = re.compile(r"(?:^|\D)(\d{1,9})$")

Photo = tuple[str, int]


def read_lfw(folder: PathLike, pair_list: PathLike | None = None) -> Pairs:
    """The pairs of `pair_list` (default: `pairs.txt` in the folder), whose photos are `Name/Name_0001.jpg`."""
    check_folder(folder)
    if pair_list is None:
        pair_list = Path(folder, "pairs.txt")
        if not pair_list.exists():
            raise DatasetError(f"{folder} has no pairs.txt. Name a pair list with --pairs.")
    header, pairs, genuine = _parse(pair_list)
    if min(genuine.sum(), (~genuine).sum()) < 2:
        raise DatasetError(
            f"{pair_list} has {genuine.sum()} genuine and {(~genuine).sum()} impostor pairs. "
            "At least two of each are needed."
        )
    if header and (promised := 2 * int(np.prod(header))) != len(pairs):
        message = f"The header of {pair_list} promises {promised} pairs, but it holds {len(pairs)}. Is it cut off?"
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    folds = header[0] if len(header) == 2 and header[0] > 1 else _FOLDS

    rows: dict[Photo, int] = {}
    indices = np.array([[rows.setdefault(photo, len(rows)) for photo in pair] for pair in pairs])
    paths = _locate(Path(folder), list(rows), pair_list)
    samples = Samples(Path(folder).resolve().name, paths, [name for name, _ in rows])
    return Pairs(samples, indices, genuine, balanced_folds(genuine, min(folds, genuine.sum(), (~genuine).sum())))


def _parse(pair_list: PathLike) -> tuple[list[int], list[tuple[Photo, Photo]], np.ndarray]:
    header: list[int] = []
    pairs: list[tuple[Photo, Photo]] = []
    for index, (line, fields) in enumerate(read_rows(pair_list)):
        numbers = [int(match[1]) if (match := _NUMBER.fullmatch(field)) else -1 for field in fields]
        if not pairs and not header and len(fields) <= 2 and min(numbers) >= 0:
            header = numbers
        elif len(fields) == 3 and min(numbers[1:]) >= 0:
            pairs.append(((fields[0], numbers[1]), (fields[0], numbers[2])))
        elif len(fields) == 4 and min(numbers[1::2]) >= 0:
            pairs.append(((fields[0], numbers[1]), (fields[2], numbers[3])))
        elif index > 0 or max(numbers) >= 0:  # a first row without any number is column titles
            raise DatasetError(
                f"{pair_list}, line {line}: found {' '.join(fields)[:80]!r}. Expected `name number number` for a "
                "genuine pair, or `name number name number` for an impostor pair."
            )
    return header, pairs, np.array([_key(first[0]) == _key(second[0]) for first, second in pairs], bool)


def _locate(folder: Path, photos: list[Photo], pair_list: PathLike) -> list[str]:
    """Each photo's file, of any type. One that is missing keeps its expected name, and fails when it is read."""
    people = {_key(entry.name): entry.path for entry in list_folder(folder) if is_folder(entry)}
    any_case = {name.casefold(): path for name, path in people.items()}

    @cache
    def files_of(name: str) -> dict[int, str]:
        person = people.get(_key(name)) or any_case.get(_key(name).casefold())
        files = reversed(list(find_media(person))) if person else []
        return {int(match[1]): path for path in files if (match := _FILE_NUMBER.search(Path(path).stem))}

    paths = [files_of(name).get(number) or str(folder / name / f"{name}_{number:04d}.jpg") for name, number in photos]
    missing = [path for path, (name, number) in zip(paths, photos, strict=True) if number not in files_of(name)]
    summary = f"{len(missing)} of the {len(photos)} photos that {pair_list} names are not in {folder}"
    if 2 * len(missing) > len(photos):
        raise DatasetError(f"{summary}, such as {missing[0]}. Name the folder that holds a sub-folder per person.")
    if missing:
        message = f"{summary}, such as {missing[0]}. Their pairs count as rejected."
        warnings.warn(message, FaceproofWarning, stacklevel=3)
    return paths


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name)
