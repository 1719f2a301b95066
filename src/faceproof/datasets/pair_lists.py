"""Pair lists in the styles of LFW, CALFW and CPLFW, and YTF, and plain `file file label` rows."""

import os
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.file_index import FileIndex, path_parts
from faceproof.datasets.pairing import check_pairs, linked_people
from faceproof.datasets.tables import FOLDS, Pairs, Protocol, Samples, Sets
from faceproof.datasets.text_tables import Row, read_rows, unexpected, whole_number
from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.media.files import PathLike

_EXPECTED = {
    "LFW": "`name number number` for a genuine pair, or `name number name number` for an impostor pair",
    "CALFW": "`file label`, two lines to a pair",
    "YTF": "`split, pair, Name/1, Name/5, same`",
    "pair list": "`file file label`",
}
_TITLE_ROWS = 5
_STRAY_LABELS = 0.01


def read_pair_list(pair_list: PathLike, files: FileIndex, name: str) -> Protocol:
    rows, header = list(read_rows(pair_list)), []
    start = next((index for index, (_, fields) in enumerate(rows[: _TITLE_ROWS + 1]) if _style(fields)), None)
    for row in rows[: _TITLE_ROWS if start is None else start]:
        numbers = [number for number in map(whole_number, row[1]) if number is not None]
        if len(numbers) == len(row[1]) <= 2:
            header = numbers
        elif numbers or start is None:  # a row without any number is a title
            raise unexpected(pair_list, row, "one of: " + "; ".join(_EXPECTED.values()))
    if start is None:
        raise DatasetError(f"{pair_list} has 0 genuine and 0 impostor pairs. At least two of each are needed.")
    rows, style = rows[start:], _style(rows[start][1]) or ""
    for row in rows:
        if _style(row[1]) != style:
            raise unexpected(pair_list, row, _EXPECTED[style])

    sides, genuine = _sides(style, rows, pair_list)
    check_pairs(genuine, pair_list)
    if header and (promised := 2 * int(np.prod(header))) != len(genuine):
        message = f"The header of {pair_list} promises {promised} pairs, but it holds {len(genuine)}. Is it cut off?"
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    codes: dict[Any, int] = {}
    indices = np.array([codes.setdefault(side, len(codes)) for side in sides]).reshape(-1, 2)
    pairs = Pairs.of(indices, genuine, header[0] if len(header) == 2 and header[0] > 1 else FOLDS)

    if style == "YTF":
        splits = np.unique([whole_number(fields[0]) or 0 for _, fields in rows], return_inverse=True)[1]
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


def _style(fields: list[str]) -> str | None:
    shape = "".join("t" if whole_number(field) is None else "n" for field in fields)
    if re.fullmatch(".nn|.n.n", shape):
        return "LFW"
    return {"tn": "CALFW", "ttn": "pair list", "nnttn": "YTF", "nnttnn": "YTF"}.get(shape)


def _sides(style: str, rows: list[Row], pair_list: PathLike) -> tuple[Sequence[Hashable], np.ndarray]:
    """Both sides of each pair in one flat list, and which pairs are genuine."""
    lines = [fields for _, fields in rows]
    if style == "LFW":
        photos = [
            (person, whole_number(number))
            for fields in lines
            for person, number in (fields[:2], (fields[2 if len(fields) == 4 else 0], fields[-1]))
        ]
        return photos, np.array([len(f) == 3 or path_parts(f[0]) == path_parts(f[2]) for f in lines])
    labels = np.array([whole_number(fields[-1]) != 0 for fields in lines])
    if style != "CALFW":
        first = 2 if style == "YTF" else 0
        return [side for fields in lines for side in fields[first : first + 2]], labels
    uneven = np.flatnonzero(labels[: len(labels) // 2 * 2 : 2] != labels[1::2])
    if len(uneven) or len(labels) % 2:
        row = rows[2 * uneven[0] + 1] if len(uneven) else rows[-1]
        raise unexpected(pair_list, row, "two lines with the same label for each pair; is a line missing?")
    return [fields[0] for fields in lines], labels[::2]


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
    files.report_missing([video for video, own in zip(videos, frames, strict=True) if not own], len(videos), pair_list)
    frames = [own or [str(Path(str(files.where), video))] for video, own in zip(videos, frames, strict=True)]
    owner = np.repeat(np.arange(len(videos)), [len(own) for own in frames])
    return Samples([path for own in frames for path in own], [_person(videos[at]) for at in owner]), Sets(owner, owner)
