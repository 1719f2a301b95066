"""Celebrities in Frontal-Profile."""

import os
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import path_parts, report_missing
from faceproof.datasets.pairing import check_pairs
from faceproof.datasets.tables import Pairs, Protocol, Samples
from faceproof.errors import DatasetError
from faceproof.storage.text_tables import is_photo_name, read_rows, unexpected, whole_number


def is_cfp(folder: Path) -> bool:
    return (folder / "Protocol" / "Pair_list_F.txt").exists()


def read_cfp(folder: Path) -> list[Protocol]:
    """Frontal-profile first, as it is the one that papers report."""
    names: list[str] = []
    rows_of: dict[str, dict[int | None, int]] = {"F": {}, "P": {}}
    for view, rows in rows_of.items():
        for row in read_rows(listing := folder / "Protocol" / f"Pair_list_{view}.txt"):
            if len(row[1]) != 2 or whole_number(row[1][0]) is None or not is_photo_name(row[1][1]):
                raise unexpected(listing, row, "`index path`, with the path of a photo")
            rows[whole_number(row[1][0])] = len(names)
            names.append(row[1][1].replace("\\", "/"))
    direct = [os.path.normpath(folder / "Protocol" / name) for name in names]
    report_missing([path for path in direct if not Path(path).is_file()], len(names), folder / "Protocol", folder)
    people = ["".join(path_parts(name)[-3:-2]) for name in names]
    samples = Samples(direct, people, os.path.normpath(folder))

    protocols = []
    for variant in ("FP", "FF"):
        listed = []
        for fold, split in enumerate(sorted((folder / "Protocol" / "Split" / variant).glob("[0-9]*"))):
            for kind in ("same", "diff"):
                for row in read_rows(listing := split / f"{kind}.txt"):
                    sides = [rows_of[view].get(whole_number(n)) for view, n in zip(variant, row[1], strict=False)]
                    if len(row[1]) != 2 or None in sides:
                        raise unexpected(listing, row, "`i,j`, two indices of the Pair_list files")
                    if kind == "same" and len({people[side] for side in sides if side is not None}) > 1:
                        raise unexpected(listing, row, "two photos of one person; is the line cut short?")
                    listed.append([*sides, kind == "same", fold])
        if listed:
            table = np.array(listed, int)
            genuine = table[:, 2] > 0
            check_pairs(genuine, folder / "Protocol" / "Split" / variant)
            pairs = Pairs(table[:, :2], genuine, table[:, 3]) if table[:, 3].any() else Pairs.of(table[:, :2], genuine)
            protocols.append(Protocol(folder.resolve().name, "CFP", samples, pairs, variant=variant))
    if not protocols:
        raise DatasetError(f"{folder} has CFP's lists, but no Protocol/Split/FP/01/same.txt and its siblings.")
    return protocols
