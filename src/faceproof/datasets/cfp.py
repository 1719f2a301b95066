"""Read Celebrities in Frontal-Profile (CFP), whose pairs name photos by their index in two lists."""

import os
from pathlib import Path

import numpy as np

from faceproof.datasets.derived_pairs import check_pairs
from faceproof.datasets.file_index import path_parts, report_missing
from faceproof.datasets.protocols import Pairs, Protocol, Request, Samples
from faceproof.errors import DatasetError
from faceproof.storage.text_tables import is_photo_name, read_rows, unexpected, whole_number

_RowOfIndex = dict[tuple[str, int | None], int]  # from a view, "F" or "P", and an index in its list, to a sample's row


def is_cfp(request: Request) -> bool:
    return (request.path / "Protocol" / "Pair_list_F.txt").exists()


def read_cfp(request: Request) -> list[Protocol]:
    """Return the frontal-profile protocol, which papers report, and then the frontal-frontal one."""
    folder = request.path
    lists = folder / "Protocol"
    names: list[str] = []
    row_of_index: _RowOfIndex = {}
    for view in "FP":
        listing = lists / f"Pair_list_{view}.txt"
        for line, cells in read_rows(listing):
            if len(cells) != 2 or whole_number(cells[0]) is None or not is_photo_name(cells[1]):
                raise unexpected(listing, (line, cells), "`index path`, with the path of a photo")
            row_of_index[view, whole_number(cells[0])] = len(names)
            names.append(cells[1].replace("\\", "/"))
    paths = [os.path.normpath(lists / name) for name in names]
    report_missing([path for path in paths if not Path(path).is_file()], len(names), lists, folder)
    people = ["".join(path_parts(name)[-3:-2]) for name in names]  # as in Images/PERSON/frontal/01.jpg
    samples = Samples(paths, people, os.path.normpath(folder))

    protocols = []
    for variant in ("FP", "FF"):
        if pairs := _read_splits(lists / "Split" / variant, row_of_index, people):
            protocols.append(Protocol(folder.resolve().name, "CFP", samples, pairs, variant=variant))
    if not protocols:
        raise DatasetError(f"{folder} has CFP's lists, but no Protocol/Split/FP/01/same.txt and its siblings.")
    return protocols


def _read_splits(folder: Path, row_of_index: _RowOfIndex, people: list[str]) -> Pairs | None:
    """Read the folds in `folder`, whose name, FP or FF, gives the view of each side of a pair."""
    indices, is_same, folds = [], [], []
    for fold, split in enumerate(sorted(folder.glob("[0-9]*"))):
        for kind in ("same", "diff"):
            listing = split / f"{kind}.txt"
            for line, cells in read_rows(listing):
                keys = list(zip(folder.name, map(whole_number, cells), strict=False))
                if len(cells) != 2 or not all(key in row_of_index for key in keys):
                    raise unexpected(listing, (line, cells), "`i,j`, two indices of the Pair_list files")
                first, second = (row_of_index[key] for key in keys)
                if kind == "same" and people[first] != people[second]:
                    raise unexpected(listing, (line, cells), "two photos of one person; is the line cut short?")
                indices.append((first, second))
                is_same.append(kind == "same")
                folds.append(fold)
    if not indices:
        return None
    genuine = np.array(is_same)
    check_pairs(genuine, folder)
    return Pairs(np.array(indices), genuine, np.array(folds)) if any(folds) else Pairs.of(np.array(indices), genuine)
