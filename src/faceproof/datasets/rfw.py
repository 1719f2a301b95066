"""Racial Faces in the Wild: `txts/GROUP/GROUP_pairs.txt` beside `data/GROUP/PERSON/`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.folders import RFW_GROUPS, check_folder
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.tables import Pairs, Protocol, Samples
from faceproof.media.discovery import find_media, is_folder, labelled_media

_TEST_FOLDERS = (".", "test", "images/test")


def rfw_folder(folder: Path) -> Path | None:
    """The folder that holds `txts` and `data`, if `folder` is that one, a parent of it, or its `data`."""
    places = [folder / place for place in _TEST_FOLDERS]
    if folder.absolute().name == "data":
        places.append(folder.absolute().parent)
    return next((place for place in places if _pair_lists(place) and is_folder(place / "data")), None)


def rfw_group_folder(folder: Path, pair_list: Path) -> Path | None:
    """The photos that a group's list means. Some people are in two groups, with other photos under the same names."""
    group = pair_list.stem.partition("_")[0]
    places = [folder / group, *(folder / place / "data" / group for place in _TEST_FOLDERS)]
    return next(filter(is_folder, places), None) if group in RFW_GROUPS else None


def read_rfw(folder: Path, name: str, *, own_pairs: bool) -> list[Protocol]:
    """The pairs of all groups together, and then each group's. Without `own_pairs`, all photos with their people."""
    photos = folder / "data"
    if not own_pairs:
        rows = [
            (path, person, group)
            for group in RFW_GROUPS
            if is_folder(photos / group)
            for person, path in labelled_media(photos / group)[0]
        ]
        paths, people, groups = ([row[column] for row in rows] for column in range(3))
        return [Protocol(name, "RFW", Samples(paths, people, str(photos), {"group": groups}))]

    paths, people, groups, variants = [], [], [], []
    for group, pair_list in _pair_lists(folder).items():
        check_folder(photos / group)
        own = read_pair_list(pair_list, FileIndex(find_media(photos / group), photos / group), name)
        assert own.pairs
        variants.append((group, replace(own.pairs, indices=own.pairs.indices + len(paths)), own.list_file))
        paths += own.samples.paths
        people += own.samples.identities or []
        groups += [group] * len(own.samples)
    samples = Samples(paths, people, str(photos), {"group": groups})
    protocols = [
        Protocol(name, "RFW", samples, pairs, variant=group, list_file=file) for group, pairs, file in variants
    ]
    if len(protocols) == 1:
        return protocols
    columns = zip(*((pairs.indices, pairs.genuine, pairs.folds) for _, pairs, _ in variants), strict=True)
    indices, genuine, folds = map(np.concatenate, columns)
    return [Protocol(name, "RFW", samples, Pairs(indices, genuine, folds), variant="all groups"), *protocols]


def _pair_lists(folder: Path) -> dict[str, Path]:
    lists = {group: folder / "txts" / group / f"{group}_pairs.txt" for group in RFW_GROUPS}
    return {group: file for group, file in lists.items() if file.is_file()}
