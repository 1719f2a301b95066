"""Move bare embeddings into and out of a gallery: as arrays, as an `.npz` file or as a CSV table."""

import re
from array import array
from collections.abc import Sequence
from functools import cache
from itertools import count, islice
from pathlib import Path

import numpy as np

from faceproof.errors import DatasetError, GalleryError, UsageError, warn
from faceproof.gallery.enrolment import check_owner
from faceproof.gallery.matcher import Matcher
from faceproof.gallery.names import name_key
from faceproof.gallery.origins import Origin
from faceproof.gallery.store import Store, stored_model
from faceproof.parallel.progress import progress
from faceproof.recognition.backend import Backend
from faceproof.recognition.embeddings import Embeddings
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.storage.files import PathLike, unescaped_cell, write_csv
from faceproof.storage.text_tables import MAX_TITLE_ROWS, column_name, decimal_number, read_rows, unexpected

_SAME_EMBEDDING = 0.99999


def unit_rows(embeddings: np.ndarray) -> np.ndarray:
    vectors = np.atleast_2d(np.asarray(embeddings, np.float32))
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    if vectors.ndim != 2 or not (np.isfinite(norms).all() and norms.all()):
        raise UsageError("Embeddings must be an array (N, D) of finite vectors, none of them zero.")
    return np.divide(vectors, norms[:, None], order="C")


def add_embeddings(matcher: Matcher, names: Sequence[str], embeddings: np.ndarray) -> int:
    vectors = unit_rows(embeddings)
    if isinstance(names, str) or len(names) != len(vectors):
        raise UsageError(f"{len(vectors)} embeddings need a list of as many names.")
    backend = matcher.backend()
    with matcher.store.database.write():
        matcher.bind_model(backend, vectors.shape[1])
        rows = progress(zip(names, vectors, strict=True), "Enrolling", total=len(names), unit="face")
        return sum(_add(matcher.store, name, Origin.of_embedding(vector), vector, 1.0) for name, vector in rows)


def export_gallery(store: Store, path: PathLike) -> int:
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".csv") or Path(path).resolve() == store.path.resolve():
        raise UsageError(f"{path} must end in .npz or .csv, and not be the gallery itself.")
    model, faces, labels = store.labelled_faces()
    if suffix == ".csv":
        header = ["name", "path", "coherence", *(f"e{index}" for index in range(faces.embeddings.shape[1]))]
        rows = zip(labels, faces.coherence, faces.embeddings, strict=True)
        write_csv(path, header, ([*label, coherence, *vector] for label, coherence, vector in rows))
    else:
        names, paths = [name for name, _ in labels], [source for _, source in labels]
        boxes = np.full((len(labels), 4), np.nan, np.float32)
        identity = (model.name, model.fingerprint) if model else ("", "")
        Embeddings(paths, faces.embeddings, boxes, faces.coherence, *identity, names=names).save(path)
    return len(labels)


def read_export(path: PathLike) -> Embeddings:
    """Read what `export_gallery` wrote. A CSV table does not say which model it came from."""
    if not Path(path).is_file():
        raise DatasetError(f"{path} does not exist, or is no file.")
    table = Embeddings.load(path) if Path(path).suffix.lower() == ".npz" else _read_table(path)
    if table.names is None:
        raise DatasetError(f"{path} holds no names. Import a file that `faceproof gallery export` wrote.")
    is_valid = np.isfinite(table.embeddings).all(axis=1) & table.embeddings.any(axis=1)
    if table.coherence.shape != is_valid.shape or not (is_valid & (table.coherence > 0) & (table.coherence <= 1)).all():
        raise DatasetError(f"{path} has an embedding that is zero or not finite, or a coherence outside 0 to 1.")
    return table


def model_brought_by(table: Embeddings, gallery: PathLike) -> str | None:
    """Return the named model that made an export, if the gallery has no model yet and so should take that one."""
    is_new = stored_model(gallery, may_be_new=True) is None
    return table.model if is_new and table.model in RECOGNIZERS else None


def import_table(matcher: Matcher, table: Embeddings, label: str) -> int:
    """Store all rows or none, and return how many were new. `label` is the table's name in messages."""
    store, added = matcher.store, 0
    if not len(table):
        return added
    model = None if matcher.given else model_brought_by(table, store.path)
    backend = backend_of(Recognizer(model)) if model else matcher.backend()
    _check_model(backend, table, label)
    names, vectors = table.names or [], unit_rows(table.embeddings)
    with store.database.write():
        matcher.bind_model(backend, vectors.shape[1])
        # A face that was enrolled from a photo is known by that photo's digest, so it is compared by value.
        enrolled_before = {name_key(person.name) for person in store.people()}
        embeddings_of = cache(store.embeddings_of)
        for row in progress(range(len(names)), "Importing", unit="face"):
            name, vector = names[row], vectors[row]
            if name_key(name) not in enrolled_before or (embeddings_of(name) @ vector).max() < _SAME_EMBEDDING:
                added += _add(store, name, Origin.of_embedding(vector, table.paths[row]), vector, table.coherence[row])
    return added


def _add(store: Store, name: str, origin: Origin, vector: np.ndarray, coherence: float) -> bool:
    owner = store.owner(origin)
    check_owner(name, owner, "An embedding")
    if owner is None:
        store.insert(name, origin, vector, coherence)
    return owner is None


def _check_model(backend: Backend, table: Embeddings, label: str) -> None:
    spec, width = backend.model.spec, table.embeddings.shape[1]
    if table.fingerprint and table.fingerprint not in (spec.fingerprint, *spec.space):
        made_by = f'other weights or another pre-processing of "{spec.name}"'
        if table.model != spec.name:
            made_by = f'model "{table.model}", not "{spec.name}"'
        raise GalleryError(f"{label} was made with {made_by}. Import it into a new gallery, with that --model.")
    if not table.fingerprint:
        normalisation = spec.calibration and spec.calibration.normalisation
        if normalisation and normalisation.dimensions != width:
            raise GalleryError(
                f'{label} holds embeddings of {width} numbers, and "{spec.name}" gives {normalisation.dimensions}. '
                "Pass the --model that made them."
            )
        warn(f'{label} does not say which model made it, so "{spec.name}" is assumed. An .npz export records that.')


def _read_table(path: PathLike) -> Embeddings:
    rows = read_rows(path, table=True)
    expected = "the columns name, path, coherence and e0 onwards, as `faceproof gallery export` writes them"
    header = next((row for row in islice(rows, MAX_TITLE_ROWS) if "e0" in map(column_name, row[1])), None)
    titles = list(map(column_name, header[1])) if header else []
    width = next(index for index in count() if f"e{index}" not in titles)
    wanted = ["name", "path", "coherence", *(f"e{index}" for index in range(width))]
    has_gap = width != sum(re.fullmatch(r"e\d+", title) is not None for title in titles)
    if has_gap or not width or any(titles.count(title) != 1 for title in wanted):
        raise DatasetError(f"{path} needs one each of {expected}.")
    columns = [titles.index(title) for title in wanted]
    names, paths, numbers = [], [], array("f")
    for line, cells in rows:
        if len(cells) <= max(columns) or any(cells[len(titles) :]):
            raise unexpected(path, (line, cells), f"{len(titles)} cells, as in the header")
        name, source, *figures = (cells[column] for column in columns)
        values = [value for value in map(decimal_number, figures) if value is not None]
        if not name or len(values) != len(figures):
            raise unexpected(path, (line, cells), "a name, and numbers for the coherence and the embedding")
        names.append(unescaped_cell(name))
        paths.append(unescaped_cell(source))
        numbers.extend(values)
    matrix = np.array(numbers, np.float32).reshape(len(names), width + 1)
    return Embeddings(paths, matrix[:, 1:], np.full((len(names), 4), np.nan), matrix[:, 0], "", "", names=names)
