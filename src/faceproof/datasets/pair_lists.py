"""Pair lists in the styles of LFW, CALFW and CPLFW, and YTF, and plain `file file label` rows."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.file_index import FileIndex, path_parts
from faceproof.datasets.pair_rows import read_pair_rows
from faceproof.datasets.pairing import check_pairs, linked_people
from faceproof.datasets.tables import FOLDS, Pairs, Protocol, Samples, Sets
from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.storage.files import PathLike

_STRAY_LABELS = 0.01


def read_pair_list(pair_list: PathLike, files: FileIndex, name: str) -> Protocol:
    listed = read_pair_rows(pair_list, files)
    style, sides, header, genuine = listed.style, listed.sides, listed.counts, np.array(listed.genuine, bool)
    check_pairs(genuine, pair_list)
    if header and (promised := 2 * int(np.prod(header))) != len(genuine):
        message = f"The header of {pair_list} promises {promised} pairs, but it holds {len(genuine)}. Is it cut off?"
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    codes: dict[Any, int] = {}
    indices = np.array([codes.setdefault(side, len(codes)) for side in sides]).reshape(-1, 2)
    pairs = Pairs.of(indices, genuine, header[0] if len(header) == 2 and header[0] > 1 else FOLDS)

    if style == "YTF":
        splits = np.unique(listed.splits, return_inverse=True)[1]
        pairs = replace(pairs, folds=splits) if splits.max() > 0 else pairs
        samples, sets = _frames(list(codes), files, pair_list)
        return Protocol(name, style, samples, pairs, sets, list_file=os.fspath(pair_list))
    if style == "LFW":
        expected = [f"{person}/{person}_{number:04d}.jpg" for person, number in codes]
        paths, identities = _located(list(codes), expected, lambda side: files.numbered(*side), files, pair_list)
    else:
        paths, identities = _located(list(codes), list(codes), files.named, files, pair_list)
    rows_of = {path: row for row, path in enumerate(dict.fromkeys(paths))}  # two spellings may name one file
    pairs = replace(pairs, indices=np.array([rows_of[path] for path in paths])[indices])
    samples = Samples(list(rows_of), list(dict(zip(paths, identities, strict=True)).values()))
    people = samples.people()[pairs.indices]
    if ((people[:, 0] == people[:, 1]) != genuine).mean() > _STRAY_LABELS:  # the file names do not tell the person
        samples = Samples(samples.paths, linked_people(pairs.indices[genuine], len(samples)), people_inferred=True)
    return Protocol(name, style, samples, pairs, list_file=os.fspath(pair_list))


def _located(
    sides: list[Any], expected: list[str], find: Callable[[Any], str | None], files: FileIndex, pair_list: PathLike
) -> tuple[list[str], list[str]]:
    """Each side's file and person. A missing file keeps its expected name, and fails when it is read."""
    found = [find(side) for side in sides]
    files.report_missing([name for name, path in zip(expected, found, strict=True) if not path], len(found), pair_list)
    paths = [path or str(Path(str(files.where), name)) for name, path in zip(expected, found, strict=True)]
    return paths, [_person(name) for name in expected]


def _person(name: str) -> str:
    *folders, file = path_parts(name) or ("",)
    return folders[-1] if folders else file.rpartition("_")[0] or file


def _frames(videos: list[str], files: FileIndex, pair_list: PathLike) -> tuple[Samples, Sets]:
    frames = [files.under(video) for video in videos]
    for video, own in zip(videos, frames, strict=True):
        if len(folders := sorted({os.path.dirname(path) for path in own})) > 1:  # noqa: PTH120 (620,000 frames)
            raise DatasetError(
                f'"{video}" could be {folders[0]} or {folders[1]}. Name the folder that holds only the right ones.'
            )
    files.report_missing([video for video, own in zip(videos, frames, strict=True) if not own], len(videos), pair_list)
    frames = [own or [str(Path(str(files.where), video))] for video, own in zip(videos, frames, strict=True)]
    owner = np.repeat(np.arange(len(videos)), [len(own) for own in frames])
    return Samples([path for own in frames for path in own], [_person(videos[at]) for at in owner]), Sets(owner, owner)
