"""Read the scores that another system computed, in the formats of the bob toolkit."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from faceproof.datasets.csv_tables import names_samples
from faceproof.datasets.derived_pairs import check_pairs
from faceproof.datasets.protocols import Pairs, Protocol, Request, Samples
from faceproof.storage.files import PathLike
from faceproof.storage.header_tables import read_table
from faceproof.storage.text_tables import column_name, decimal_number, identities_in, read_rows, top_rows, unexpected

_SCORE_TITLES = ("bio_ref_subject_id", "probe_subject_id", "score")


def is_score_file(request: Request) -> bool:
    """Look for bob's header, or for a score in any of the first rows, so that a broken first row is reported."""
    file = request.path
    if any(map(_is_header, top_rows(file, table=True))):
        return True
    if file.suffix.lower() == ".csv":
        return False
    lists_samples = any(names_samples(fields) and not _is_scored(fields) for fields in top_rows(file, table=True))
    return not lists_samples and any(map(_is_scored, top_rows(file, table=False)))


def _is_scored(fields: list[str]) -> bool:
    return len(fields) in (4, 5) and decimal_number(fields[-1]) is not None


def _is_header(cells: list[str]) -> bool:
    return set(_SCORE_TITLES) <= set(map(column_name, cells))


def _plain_rows(file: PathLike) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows, which must all be as wide as the first: five columns that are cut short may look like four."""
    width = 0
    for line, fields in read_rows(file):
        width = width or len(fields)
        if width not in (4, 5):
            raise unexpected(file, (line, fields), "`claimed_id real_id probe score`")
        if len(fields) != width:
            raise unexpected(file, (line, fields), f"{width} cells with the score last, as in the rows above")
        yield line, fields


def read_scores(request: Request) -> list[Protocol]:
    """Read bob's four or five columns, or its CSV. A score of NaN, or an empty cell, is a comparison that failed."""
    file = request.path
    if any(map(_is_header, top_rows(file, table=True))):
        titles, rows = read_table(file, _is_header, f"a header with {', '.join(_SCORE_TITLES)}")
        columns = [titles.index(title) for title in _SCORE_TITLES]
    else:
        rows = _plain_rows(file)
        columns = [0, -3, -1]  # `claimed_id [model] real_id probe score`
    scores: list[float] = []
    ids: list[str] = []
    for line, fields in rows:
        claimed, real, text = (fields[column] for column in columns)
        score = decimal_number(text or "nan")
        if score is None or score == math.inf or not claimed or not real:
            raise unexpected(file, (line, fields), "two ids and a finite score")
        scores.append(-math.inf if math.isnan(score) else score)
        ids += map(sys.intern, (claimed, real))
    ids = identities_in(ids, file)
    genuine = np.array([claimed == real for claimed, real in zip(ids[::2], ids[1::2], strict=True)], bool)
    check_pairs(genuine, file)
    pairs = Pairs.of(np.empty((len(scores), 0), int), genuine, balanced=True)
    return [Protocol(file.stem, "scores", Samples([]), pairs, scores=np.array(scores), list_file=str(file))]
