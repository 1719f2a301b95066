"""Read Racial Faces in the Wild, which has `txts/GROUP/GROUP_pairs.txt` beside `data/GROUP/PERSON/`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.folders import RFW_GROUPS, RFW_TEST_FOLDERS, check_folder, rfw_samples
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.protocols import Pairs, Protocol, Request, Samples
from faceproof.media.discovery import find_media, is_folder, labelled_media


def find_test_folder(request: Request) -> Path | None:
    """Find the folder that holds `txts` and `data`, given that folder, one of its parents, or its `data`."""
    places = [request.path / place for place in RFW_TEST_FOLDERS]
    if request.path.absolute().name == "data":
        places.append(request.path.absolute().parent)
    return next((place for place in places if _pair_lists(place) and is_folder(place / "data")), None)


def read_rfw(request: Request) -> list[Protocol]:
    """Return the pairs of all groups together, and then each group's. Without `own_pairs`, return all photos."""
    folder = find_test_folder(request)
    assert folder
    name = request.path.resolve().name
    if not request.own_pairs:
        return [Protocol(name, "RFW", _all_photos(folder / "data"))]

    pair_lists = _pair_lists(folder)
    paths: list[str] = []
    people, groups, pairs_of_group = [], [], {}
    for group, pair_list in pair_lists.items():
        photos = folder / "data" / group
        check_folder(photos)
        listed = read_pair_list(pair_list, FileIndex(find_media(photos), photos), name)
        assert listed.pairs
        pairs_of_group[group] = replace(listed.pairs, indices=listed.pairs.indices + len(paths))
        paths += listed.samples.paths
        people += listed.samples.identities or []
        groups += [group] * len(listed.samples)
    samples = Samples(paths, people, str(folder / "data"), {"group": groups})
    protocols = [
        Protocol(name, "RFW", samples, pairs, variant=group, list_file=str(pair_lists[group]))
        for group, pairs in pairs_of_group.items()
    ]
    if len(protocols) == 1:
        return protocols
    columns = zip(*((pairs.indices, pairs.genuine, pairs.folds) for pairs in pairs_of_group.values()), strict=True)
    indices, genuine, folds = map(np.concatenate, columns)
    return [Protocol(name, "RFW", samples, Pairs(indices, genuine, folds), variant="all groups"), *protocols]


def _all_photos(data: Path) -> Samples:
    groups = [group for group in RFW_GROUPS if is_folder(data / group)]
    return rfw_samples([(group, path) for group in groups for _, path in labelled_media(data / group)[0]], str(data))


def _pair_lists(folder: Path) -> dict[str, Path]:
    lists = {group: folder / "txts" / group / f"{group}_pairs.txt" for group in RFW_GROUPS}
    return {group: file for group, file in lists.items() if file.is_file()}
