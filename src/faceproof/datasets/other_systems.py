"""Embeddings and scores that another system computed."""

import math
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.metadata import names_samples
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.pairing import check_pairs
from faceproof.datasets.tables import Pairs, Protocol, Samples
from faceproof.errors import DatasetError
from faceproof.recognition.embeddings import Embeddings
from faceproof.storage.files import PathLike
from faceproof.storage.header_tables import read_table
from faceproof.storage.text_tables import (
    MAX_TITLE_ROWS,
    Row,
    column_name,
    decimal_number,
    identities_in,
    read_rows,
    unexpected,
)

_SCORE_TITLES = ("bio_ref_subject_id", "probe_subject_id", "score")


def read_embeddings(file: PathLike, pair_list: PathLike | None) -> Protocol:
    """People are the file's `names`, or else the first folder in which its paths differ."""
    table = Embeddings.load(file)
    if len(set(table.paths)) < len(table) and table.names is None:
        raise DatasetError(f"{file} has several rows for one path. Expected one each: embed without --all-faces.")
    failed = [failure.path for failure in table.failed]
    paths = table.paths + failed
    norms = np.linalg.norm(table.embeddings, axis=1, keepdims=True)
    vectors = np.zeros((len(paths) + 1, table.embeddings.shape[1]), np.float32)  # the last row is for missing files
    usable = np.isfinite(norms) & (norms > 0)
    np.divide(table.embeddings * table.coherence[:, None], norms, out=vectors[: len(table)], where=usable)

    if pair_list is None:
        parents = [path.replace("\\", "/").split("/")[:-1] for path in paths]
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))))
        folders = ["".join(parts[shared : shared + 1]) for parts in parents]
        people = folders if table.names is None else table.names + folders[len(table) :]
        return Protocol(Path(file).stem, "embeddings", Samples(paths, people, embeddings=vectors[:-1]))
    protocol = read_pair_list(pair_list, FileIndex(paths, file), Path(file).stem)
    rows = {path: row for row, path in enumerate(paths)}
    samples = replace(protocol.samples, embeddings=vectors[[rows.get(path, -1) for path in protocol.samples.paths]])
    return replace(protocol, samples=samples, layout=f"embeddings, {protocol.layout}")


def is_score_file(file: PathLike) -> bool:
    """By bob's header, or by any of the first rows, so that a broken first row is reported as one."""
    if _is_titled(file):
        return True
    if Path(file).suffix.lower() == ".csv" or any(
        names_samples(fields) and not _is_scored(fields) for fields in _top_rows(file, table=True)
    ):
        return False
    return any(map(_is_scored, _top_rows(file, table=False)))


def _top_rows(file: PathLike, *, table: bool) -> Iterator[list[str]]:
    return (fields for _, fields in islice(read_rows(file, table=table), MAX_TITLE_ROWS))


def _is_scored(fields: list[str]) -> bool:
    return len(fields) in (4, 5) and decimal_number(fields[-1]) is not None


def _is_header(titles: list[str]) -> bool:
    return set(_SCORE_TITLES) <= set(titles)


def _is_titled(file: PathLike) -> bool:
    return any(_is_header(list(map(column_name, fields))) for fields in _top_rows(file, table=True))


def _plain_rows(file: PathLike) -> Iterator[Row]:
    """All as wide as the first, since five columns that are cut short may look like four."""
    width = 0
    for line, fields in read_rows(file):
        width = width or len(fields)
        if width not in (4, 5):
            raise unexpected(file, (line, fields), "`claimed_id real_id probe score`")
        if len(fields) != width:
            raise unexpected(file, (line, fields), f"{width} cells with the score last, as in the rows above")
        yield line, fields


def read_scores(file: PathLike) -> Protocol:
    """bob's four or five columns, or its CSV. A score of NaN, or an empty cell, is a comparison that failed."""
    if _is_titled(file):
        titles, rows = read_table(file, _is_header, f"a header with {', '.join(_SCORE_TITLES)}")
        columns = [titles.index(title) for title in _SCORE_TITLES]
    else:
        rows, columns = _plain_rows(file), [0, -3, -1]
    scores: list[float] = []
    ids: list[str] = []
    for row in rows:
        fields = row[1]
        claimed, real, text = (fields[column] for column in columns)
        if (score := decimal_number(text or "nan")) is None or score == math.inf or not claimed or not real:
            raise unexpected(file, row, "two ids and a finite score")
        scores.append(-math.inf if math.isnan(score) else score)
        ids += map(sys.intern, (claimed, real))
    ids = identities_in(ids, file)
    genuine = np.array([claimed == real for claimed, real in zip(ids[::2], ids[1::2], strict=True)], bool)
    check_pairs(genuine, file)
    pairs = Pairs.of(np.empty((len(scores), 0), int), genuine, balanced=True)
    return Protocol(Path(file).stem, "scores", Samples([]), pairs, scores=np.array(scores), list_file=os.fspath(file))
