"""Recognise a data set's layout, and read it."""

import os
from dataclasses import replace
from pathlib import Path

from faceproof.datasets.cfp import is_cfp, read_cfp
from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.folders import check_folder, read_folder
from faceproof.datasets.ijb import is_ijb, read_ijb
from faceproof.datasets.megaface import is_megaface, read_megaface
from faceproof.datasets.metadata import lists_people, read_sample_table
from faceproof.datasets.other_systems import is_score_file, read_embeddings, read_scores
from faceproof.datasets.packs import read_pack
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.tables import Protocol
from faceproof.errors import DatasetError, UsageError
from faceproof.media.discovery import find_media, is_media, list_folder
from faceproof.media.files import PathLike

# In order of preference; a corrected YTF list is used only if it is named, or the only one.
_PAIR_LISTS = ("pairs.txt", "pairs.csv", "pairs_calfw.txt", "pairs_cplfw.txt", "splits.txt", "splits_corrected.txt")


def read_dataset(data: PathLike, pairs: PathLike | None = None, *, own_pairs: bool = True) -> list[Protocol]:
    """The set's protocols, the usual one first. Without `own_pairs`, a folder per person's pair list is ignored."""
    path = Path(data)
    if path.is_file():
        return [_read_file(path, pairs)]
    check_folder(data)
    if pairs is None:
        for recognises, read in ((is_cfp, read_cfp), (is_ijb, read_ijb), (is_megaface, read_megaface)):
            if recognises(path):
                return read(path)
        files = {entry.name.lower(): entry.path for entry in list_folder(data)}
        names = [name for name in _PAIR_LISTS[0 if own_pairs else 2 :] if name in files]
        if not names and "metadata.csv" in files and lists_people(files["metadata.csv"]):
            return [replace(_read_file(Path(files["metadata.csv"]), None), name=path.resolve().name)]
        if not names:
            return [read_folder(data)]
        pairs = files[names[0]]
    protocol = read_pair_list(pairs, FileIndex(find_media(data), data), path.resolve().name)
    return [replace(protocol, samples=replace(protocol.samples, root=os.fspath(data)))]


def _read_file(file: Path, pairs: PathLike | None) -> Protocol:
    suffix = file.suffix.lower()
    if suffix == ".npz":
        return read_embeddings(file, pairs)
    if pairs is not None:
        raise UsageError(f"--pairs goes with a folder or an .npz file, not with {file}.")
    if suffix == ".bin":
        return read_pack(file)
    if is_media(str(file)):
        raise DatasetError(f"{file} is one photo or video. Expected a folder of them, or a file that lists them.")
    if file.name.lower() in _PAIR_LISTS or file.name.lower().startswith("pairs"):
        raise DatasetError(f"{file} looks like a pair list. Name the folder of its photos, and pass it as --pairs.")
    if is_score_file(file):
        return read_scores(file)
    return Protocol(file.stem, "CSV", read_sample_table(file), list_file=str(file))
