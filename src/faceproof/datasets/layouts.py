"""The tables of known layouts, and `read_dataset`, which picks a layout from them.

To add a layout, write a module with a function that recognises it and a function that reads it, and add a `Layout`
to one of the tables. The first entry that recognises the data reads it.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from faceproof.datasets import (
    bin_packs,
    cfp,
    csv_tables,
    embedding_files,
    folders,
    ijb,
    megaface,
    pair_lists,
    rfw,
    score_files,
)
from faceproof.datasets.protocols import Protocol, Request
from faceproof.errors import DatasetError, UsageError
from faceproof.media.discovery import is_folder, is_media, list_folder
from faceproof.storage.files import PathLike
from faceproof.storage.text_tables import is_photo_name

_MAX_WRAPPING_FOLDERS = 20


@dataclass(frozen=True)
class Layout:
    """A way in which a data set lies on disk.

    `recognises` returns a true value, such as the files that it found, for data in this layout. `read` returns the
    data's protocols, the usual one first.
    """

    recognises: Callable[[Request], object]
    read: Callable[[Request], list[Protocol]]


def _refuse_single_photo(request: Request) -> NoReturn:
    raise DatasetError(f"{request.path} is one photo or video. Expected a folder of them, or a file that lists them.")


def _refuse_pair_list(request: Request) -> NoReturn:
    raise DatasetError(f"{request.path} looks like a pair list. Name the folder of its photos, and pass it as --pairs.")


# Benchmarks are also found in a sub-folder, where their archives often unpack them.
BENCHMARK_LAYOUTS = (
    Layout(rfw.find_test_folder, rfw.read_rfw),
    Layout(cfp.is_cfp, cfp.read_cfp),
    Layout(ijb.image_lists, ijb.read_ijb),
    Layout(megaface.is_megaface, megaface.read_megaface),
    Layout(pair_lists.has_benchmark_list, pair_lists.read_folder_with_own_list),
)
FOLDER_LAYOUTS = (
    *BENCHMARK_LAYOUTS,
    Layout(pair_lists.own_lists, pair_lists.read_folder_with_own_list),
    Layout(csv_tables.has_sample_table, csv_tables.read_folder_with_table),
    Layout(lambda _: True, folders.read_folder),
)
FILE_LAYOUTS: tuple[Layout, ...] = (
    Layout(lambda request: request.path.suffix.lower() == ".npz", embedding_files.read_embeddings),
    Layout(lambda request: request.path.suffix.lower() == ".bin", bin_packs.read_pack),
    Layout(lambda request: is_media(str(request.path)), _refuse_single_photo),
    Layout(pair_lists.is_named_like_pair_list, _refuse_pair_list),
    Layout(score_files.is_score_file, score_files.read_scores),
    Layout(lambda _: True, csv_tables.read_table_file),
)


def read_dataset(data: PathLike, pairs: PathLike | None = None, *, own_pairs: bool = True) -> list[Protocol]:
    """Recognise the layout of a file or folder, and return its protocols, the usual one first.

    Args:
        data: A folder of photos or videos, a benchmark's folder, or a table, pack, embedding file or score file.
        pairs: A pair list that names photos in the folder or embedding file.
        own_pairs: Pass False to ignore the pair list that comes with a folder per person, and get all its photos.

    Raises:
        DatasetError: The data does not exist, or is damaged or ambiguous.
        UsageError: `pairs` is given with a file that has its own comparisons or labels.
    """
    request = Request(data, pairs, own_pairs)
    if request.path.is_file():
        if pairs is not None and request.path.suffix.lower() != ".npz":
            raise UsageError(f"--pairs goes with a folder or an .npz file, not with {request.path}.")
        layouts = FILE_LAYOUTS
    else:
        folders.check_folder(data)
        if pairs is not None:
            return [pair_lists.read_folder_with_list(data, pairs)]
        request = replace(request, data=_benchmark_below(request.path) or data)
        layouts = FOLDER_LAYOUTS
    return next(layout for layout in layouts if layout.recognises(request)).read(request)


def _is_benchmark(folder: Path) -> bool:
    return any(layout.recognises(Request(folder)) for layout in BENCHMARK_LAYOUTS)


def _benchmark_below(folder: Path, depth: int = 2) -> Path | None:
    """Find a benchmark in `folder` or in its only sub-folder, whose name must not be taken for a person's."""
    if _is_benchmark(folder):
        return folder
    entries = list_folder(folder)
    sub_folders = [Path(entry.path) for entry in entries if is_folder(entry) and os.access(entry, os.R_OK | os.X_OK)]
    if not depth or len(sub_folders) > _MAX_WRAPPING_FOLDERS or any(is_photo_name(entry.name) for entry in entries):
        return None
    if len(sub_folders) == 1:
        return _benchmark_below(sub_folders[0], depth - 1)
    if benchmark := next(filter(_is_benchmark, sub_folders), None):
        raise DatasetError(f"{folder} holds the benchmark {benchmark} beside other folders. Name one of them.")
    return None
