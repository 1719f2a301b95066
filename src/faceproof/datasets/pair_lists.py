"""Read a folder of photos with a pair list: those of LFW, CALFW, CPLFW and YTF, or plain `file file label` rows.

`pair_list_parser` parses the list's text. This module finds the list, and the files that it names.
"""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.derived_pairs import check_pairs, linked_people
from faceproof.datasets.file_index import FileIndex, path_parts, refuse_ambiguous, report_missing
from faceproof.datasets.folders import rfw_group_folder
from faceproof.datasets.pair_list_parser import parse_pair_list
from faceproof.datasets.protocols import FOLDS, Pairs, Protocol, Request, Samples, Sets
from faceproof.errors import warn
from faceproof.media.discovery import find_media, list_folder
from faceproof.storage.files import PathLike

# These are in order of preference, so the corrected YTF list is used only if it is named or is the only one.
_BENCHMARK_LISTS = ("pairs_calfw.txt", "pairs_cplfw.txt", "splits.txt", "splits_corrected.txt")
_PAIR_LISTS = ("pairs.txt", "pairs.csv", *_BENCHMARK_LISTS)
# CALFW, CPLFW and YTF come with two copies of each photo. This one is centred on the person that the list means.
_ALIGNED_COPY = re.compile(r"(^|[/\\])aligned[ _]images(_DB)?[/\\]")
# If more labels than this disagree with the people in the files' names, those names do not tell the person.
_MAX_STRAY_LABELS = 0.01


def is_named_like_pair_list(request: Request) -> bool:
    name = request.path.name
    return name.lower() in _PAIR_LISTS or name.lower().startswith("pairs") or name.endswith("_pairs.txt")


def has_benchmark_list(request: Request) -> bool:
    return bool(own_lists(replace(request, own_pairs=False)))


def own_lists(request: Request) -> list[str]:
    """Find the folder's pair lists. A benchmark's counts even without `own_pairs`, as only it says who is shown."""
    files = {entry.name.lower(): entry.path for entry in list_folder(request.data)}
    return [files[name] for name in (_PAIR_LISTS if request.own_pairs else _BENCHMARK_LISTS) if name in files]


def read_folder_with_own_list(request: Request) -> list[Protocol]:
    return [read_folder_with_list(request.data, own_lists(request)[0])]


def read_folder_with_list(folder: PathLike, pair_list: PathLike) -> Protocol:
    photos = list(find_media(rfw_group_folder(Path(folder), Path(pair_list)) or folder))
    if Path(pair_list).name.lower() in _BENCHMARK_LISTS:
        photos = [photo for photo in photos if _ALIGNED_COPY.search(photo)] or photos
    protocol = read_pair_list(pair_list, FileIndex(photos, folder), Path(folder).resolve().name)
    return replace(protocol, samples=replace(protocol.samples, root=os.fspath(folder)))


def read_pair_list(pair_list: PathLike, files: FileIndex, name: str) -> Protocol:
    """Return the protocol called `name` that compares the listed pairs among `files`."""
    listed = parse_pair_list(pair_list, files)
    genuine = np.array(listed.genuine, bool)
    check_pairs(genuine, pair_list)
    if listed.counts and (promised := 2 * int(np.prod(listed.counts))) != len(genuine):
        warn(f"The header of {pair_list} promises {promised} pairs, but it holds {len(genuine)}. Is it cut off?")
    folds = listed.counts[0] if len(listed.counts) == 2 and listed.counts[0] > 1 else FOLDS
    sides: dict[Any, int] = {}
    indices = np.array([sides.setdefault(side, len(sides)) for side in listed.sides]).reshape(-1, 2)
    pairs = Pairs.of(indices, genuine, folds)

    if listed.style == "YTF":
        splits = np.unique(listed.splits, return_inverse=True)[1]
        if splits.max() > 0:
            pairs = replace(pairs, folds=splits)
        samples, sets = _video_frames(list(sides), files, pair_list)
        return Protocol(name, listed.style, samples, pairs, sets, list_file=os.fspath(pair_list))

    samples, row_of_side = _photos(list(sides), listed.style, files, pair_list)
    pairs = replace(pairs, indices=row_of_side[indices])
    people = samples.people()[pairs.indices]
    if ((people[:, 0] == people[:, 1]) != genuine).mean() > _MAX_STRAY_LABELS:
        samples = Samples(samples.paths, linked_people(pairs.indices[genuine], len(samples)), people_inferred=True)
    return Protocol(name, listed.style, samples, pairs, list_file=os.fspath(pair_list))


def _photos(sides: list[Any], style: str, files: FileIndex, pair_list: PathLike) -> tuple[Samples, np.ndarray]:
    """Return the photos that the sides name, and each side's row among them, as two spellings may name one file.

    A missing file keeps its listed name, and fails when it is read.
    """
    if style == "LFW":
        names = [f"{person}/{person}_{number:04d}.jpg" for person, number in sides]
        found = [files.numbered(person, number) for person, number in sides]
    else:
        names = sides
        found = [files.named(name) for name in names]
    missing = [name for name, path in zip(names, found, strict=True) if not path]
    report_missing(missing, len(names), pair_list, files.root)
    paths = [path or str(Path(files.root, name)) for name, path in zip(names, found, strict=True)]
    person_of_path = dict(zip(paths, map(_person, names), strict=True))
    row_of_path = {path: row for row, path in enumerate(person_of_path)}
    return Samples(list(person_of_path), list(person_of_path.values())), np.array([row_of_path[path] for path in paths])


def _person(name: str) -> str:
    """Take the person from the file's folder or, as in `Ann_0001.jpg`, from its name."""
    *folders, file = path_parts(name) or ("",)
    return folders[-1] if folders else file.rpartition("_")[0] or file


def _video_frames(videos: list[str], files: FileIndex, pair_list: PathLike) -> tuple[Samples, Sets]:
    """Return the frames of the videos, with each video as a set."""
    paths, people, lengths, missing = [], [], [], []
    for video in videos:
        frames = files.under(video)
        refuse_ambiguous(video, sorted(set(map(os.path.dirname, frames))))
        if not frames:
            missing.append(video)
            frames = [str(Path(files.root, video))]
        paths += frames
        people += [_person(video)] * len(frames)
        lengths.append(len(frames))
    report_missing(missing, len(videos), pair_list, files.root)
    video_of_frame = np.repeat(np.arange(len(videos)), lengths)
    return Samples(paths, people), Sets(video_of_frame, video_of_frame)
