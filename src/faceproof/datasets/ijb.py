"""Read IJB-B and IJB-C, in the form in which InsightFace distributes them."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.derived_pairs import check_pairs
from faceproof.datasets.file_index import report_missing
from faceproof.datasets.protocols import Pairs, Protocol, Request, Samples, Search, Sets
from faceproof.errors import DatasetError
from faceproof.storage.text import read_text
from faceproof.storage.text_tables import decimal_number, is_photo_name, read_rows, unexpected

_IMAGE_LIST = "_face_tid_mid.txt"
_MAX_PAIR_BYTES = 2**30
_BROKEN_PAIR = re.compile(r"^(?![ \t]*(?:#.*|(?:-?\d+\b[ \t]*){3})?$).+", re.MULTILINE)


def image_lists(request: Request) -> list[Path]:
    return sorted((request.path / "meta").glob(f"*{_IMAGE_LIST}"))


def read_ijb(request: Request) -> list[Protocol]:
    """Return the 1:1 and 1:N tests whose lists are there, once with plain and once with hierarchical pooling."""
    folder = request.path
    listing = image_lists(request)[0]
    prefix = str(listing).removesuffix(_IMAGE_LIST)
    names, template_and_medium = _table(listing, "image template media", texts=1, numbers=2)
    landmark_list = Path(f"{prefix}_name_5pts_score.txt")
    _, points = _table(landmark_list, "an image, five x y and a score", texts=1, numbers=11)
    if len(points) != len(names):
        raise DatasetError(
            f"{landmark_list} has {len(points)} rows and {listing} has {len(names)}. They must go row for row."
        )
    paths = [os.path.join(folder, "loose_crop", name) for name in names]  # noqa: PTH118 (half a million of them)
    report_missing([path for path in paths if not os.path.isfile(path)], len(paths), listing, folder)  # noqa: PTH113
    templates, of_sample = np.unique(template_and_medium[:, 0].astype(int), return_inverse=True)
    media = np.unique(template_and_medium, axis=0, return_inverse=True)[1].ravel()

    def rows_of(ids: np.ndarray, origin: Path) -> np.ndarray:
        rows = np.searchsorted(templates, ids).clip(max=len(templates) - 1).astype(np.int32)
        if (unknown := ids[templates[rows] != ids]).size:
            raise DatasetError(f"{origin} names the template {unknown[0]}, which {listing.name} does not have.")
        return rows

    def templates_and_subjects(file: Path) -> tuple[np.ndarray, np.ndarray]:
        table = np.unique(_table(file, "template and subject first", texts=0, numbers=2)[1].astype(int), axis=0)
        return rows_of(table[:, 0], file), table[:, 1]

    pairs, searches = None, []
    if (pair_list := Path(f"{prefix}_template_pair_label.txt")).exists():
        table = _pair_table(pair_list)
        check_pairs(table[:, 2] > 0, pair_list)
        pairs = Pairs.of(rows_of(table[:, :2], pair_list), table[:, 2] > 0, balanced=True)
    if (probe_list := Path(f"{prefix}_1N_probe_mixed.csv")).exists():
        probes = templates_and_subjects(probe_list)
        galleries = sorted(listing.parent.glob("*_1N_gallery_*.csv"))
        searches = [Search(*templates_and_subjects(file), *probes) for file in galleries]
    people = np.array([f"template {template}" for template in templates], object)  # Only the 1:N lists name people.
    for search in searches:
        for rows, subjects in ((search.gallery, search.gallery_people), (search.probes, search.probe_people)):
            people[rows] = [f"subject {subject}" for subject in subjects]
    if pairs is None and not searches:
        raise DatasetError(f"{listing.parent} has neither {pair_list.name} nor the 1:N lists, so nothing to compare.")

    landmarks = points[:, :10].reshape(-1, 5, 2)
    samples = Samples(paths, list(people[of_sample]), str(folder), landmarks=landmarks, detector_scores=points[:, 10])
    name = folder.resolve().name
    list_file = str(pair_list) if pairs else ""
    plain = Protocol(name, "IJB", samples, pairs, Sets(of_sample, media), tuple(searches), list_file=list_file)
    hierarchical = replace(plain, sets=Sets(of_sample, media, "hierarchical"), variant="hierarchical")
    return [replace(plain, variant="plain"), hierarchical]


def _table(file: Path, expected: str, *, texts: int, numbers: int) -> tuple[list[str], np.ndarray]:
    """Return the first column, and the `numbers` columns that follow the first `texts`. A header is skipped."""
    names, values, width = [], [], texts + numbers
    for index, (line, cells) in enumerate(read_rows(file)):
        if index == 0 and not any(is_photo_name(cell) or decimal_number(cell) is not None for cell in cells):
            width = min(max(len(cells), width), width + 1)  # One more cell shows that the last number is not cut off.
            continue
        parsed = [decimal_number(field) for field in cells[texts : texts + numbers]]
        if len(cells) < width or not all(number is not None and abs(number) < 2**31 for number in parsed):
            raise unexpected(file, (line, cells), f"a whole row with {expected}")
        names.append(cells[0].replace("\\", "/"))
        values.append(parsed)
    if not names:
        raise DatasetError(f"{file} is empty. Expected {expected} on each line.")
    return names, np.array(values)


def _pair_table(file: Path) -> np.ndarray:
    """Read the pairs as integers (P, 3). A long list is read by NumPy, as IJB-C's has 15.7 million rows."""
    if file.stat().st_size < 2**24:
        return _table(file, "template template label", texts=0, numbers=3)[1].astype(np.int32)
    if file.stat().st_size > _MAX_PAIR_BYTES:
        raise DatasetError(f"{file} is larger than 1 GB, the limit for such a file.")
    try:
        return np.loadtxt(file, np.int32, usecols=(0, 1, 2), encoding="utf-8-sig")
    except ValueError as error:
        text = read_text(file, limit=_MAX_PAIR_BYTES, error=DatasetError)
        if broken := _BROKEN_PAIR.search(text):  # NumPy's message counts rows, not lines
            row = (text.count("\n", 0, broken.start()) + 1, [broken[0]])
            raise unexpected(file, row, "`template template label`") from error
        raise DatasetError(f"{file} cannot be read ({error}). Expected `template template label`.") from error
