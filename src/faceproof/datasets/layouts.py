"""Recognise a data set's layout, and read it."""

import os
import re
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
from faceproof.datasets.rfw import read_rfw, rfw_folder, rfw_group_folder
from faceproof.datasets.tables import Protocol
from faceproof.errors import DatasetError, UsageError
from faceproof.media.discovery import find_media, is_folder, is_media, list_folder
from faceproof.storage.files import PathLike
from faceproof.storage.text_tables import is_photo_name

# In order of preference; a corrected YTF list is used only if it is named, or the only one.
_BENCHMARK_LISTS = ("pairs_calfw.txt", "pairs_cplfw.txt", "splits.txt", "splits_corrected.txt")
_PAIR_LISTS = ("pairs.txt", "pairs.csv", *_BENCHMARK_LISTS)
_BENCHMARKS = ((is_cfp, read_cfp), (is_ijb, read_ijb), (is_megaface, read_megaface))
# CALFW, CPLFW and YTF come with two copies of each photo. This one is centred on the person that the list means.
_ALIGNED_COPY = re.compile(r"(^|[/\\])aligned[ _]images(_DB)?[/\\]")
_MAX_WRAPPING_FOLDERS = 20


def read_dataset(data: PathLike, pairs: PathLike | None = None, *, own_pairs: bool = True) -> list[Protocol]:
    """The set's protocols, the usual one first. Without `own_pairs`, a folder per person's pair list is ignored."""
    path = Path(data)
    if path.is_file():
        return [_read_file(path, pairs)]
    check_folder(data)
    if pairs is not None:
        return [_with_pair_list(data, pairs)]
    if (benchmark := _benchmark_below(path)) is not None:
        data = path = benchmark
    if (test := rfw_folder(path)) is not None:
        return read_rfw(test, path.resolve().name, own_pairs=own_pairs)
    for recognises, read in _BENCHMARKS:
        if recognises(path):
            return read(path)
    files = {entry.name.lower(): entry.path for entry in list_folder(data)}
    if names := [name for name in (_PAIR_LISTS if own_pairs else _BENCHMARK_LISTS) if name in files]:
        return [_with_pair_list(data, files[names[0]])]
    if "metadata.csv" in files and lists_people(files["metadata.csv"]):
        return [replace(_read_file(Path(files["metadata.csv"]), None), name=path.resolve().name)]
    return [read_folder(data)]


def _is_benchmark(folder: Path) -> bool:
    if rfw_folder(folder) is not None or any(recognises(folder) for recognises, _ in _BENCHMARKS):
        return True
    return any(entry.name.lower() in _BENCHMARK_LISTS for entry in list_folder(folder))


def _benchmark_below(folder: Path, depth: int = 2) -> Path | None:
    """The benchmark that an archive unpacked into a sub-folder, whose name must not be taken for a person's."""
    if _is_benchmark(folder):
        return folder
    entries = list_folder(folder)
    below = [Path(entry.path) for entry in entries if is_folder(entry) and os.access(entry, os.R_OK | os.X_OK)]
    if not depth or len(below) > _MAX_WRAPPING_FOLDERS or any(is_photo_name(entry.name) for entry in entries):
        return None
    if len(below) == 1:
        return _benchmark_below(below[0], depth - 1)
    if found := [one for one in below if _is_benchmark(one)]:
        raise DatasetError(f"{folder} holds the benchmark {found[0]} beside other folders. Name one of them.")
    return None


def _with_pair_list(data: PathLike, pairs: PathLike) -> Protocol:
    photos = list(find_media(rfw_group_folder(Path(data), Path(pairs)) or data))
    if Path(pairs).name.lower() in _BENCHMARK_LISTS:
        photos = [photo for photo in photos if _ALIGNED_COPY.search(photo)] or photos
    protocol = read_pair_list(pairs, FileIndex(photos, data), Path(data).resolve().name)
    return replace(protocol, samples=replace(protocol.samples, root=os.fspath(data)))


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
    if file.name.lower() in _PAIR_LISTS or file.stem.lower().startswith("pairs") or file.name.endswith("_pairs.txt"):
        raise DatasetError(f"{file} looks like a pair list. Name the folder of its photos, and pass it as --pairs.")
    if is_score_file(file):
        return read_scores(file)
    return Protocol(file.stem, "CSV", read_sample_table(file), list_file=str(file))
