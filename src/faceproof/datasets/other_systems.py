"""Embeddings and scores that another system computed."""

import math
import os
import sys
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.pairing import check_pairs
from faceproof.datasets.tables import Pairs, Protocol, Samples
from faceproof.datasets.text_tables import column_name, decimal_number, identities_in, read_rows, unexpected
from faceproof.errors import DatasetError
from faceproof.media.files import PathLike
from faceproof.recognition.embeddings import Embeddings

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
    if _is_titled(file):
        return True
    _, fields = next(read_rows(file), (0, []))
    return len(fields) in (4, 5) and decimal_number(fields[-1]) is not None and Path(file).suffix.lower() != ".csv"


def _is_titled(file: PathLike) -> bool:
    return any(set(_SCORE_TITLES) <= set(map(column_name, fields)) for _, fields in islice(read_rows(file), 3))


def read_scores(file: PathLike) -> Protocol:
    """bob's four or five columns, or its CSV. A score of NaN, or none, is a comparison that failed."""
    titled = _is_titled(file)
    rows, columns = read_rows(file, table=titled), [0, -3, -1]
    while titled and not set(_SCORE_TITLES) <= set(titles := [column_name(field) for field in next(rows)[1]]):
        pass
    if titled:
        columns = [titles.index(title) for title in _SCORE_TITLES]
    scores: list[float] = []
    ids: list[str] = []
    for row in rows:
        fields = row[1]
        if not (len(fields) > max(columns) if titled else len(fields) in (4, 5)):
            raise unexpected(file, row, "a cell for each column" if titled else "`claimed_id real_id probe score`")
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
