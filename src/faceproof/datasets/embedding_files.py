"""Read an `.npz` file of embeddings, which may come from another system, as a data set."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from faceproof.datasets.file_index import FileIndex
from faceproof.datasets.pair_lists import read_pair_list
from faceproof.datasets.protocols import Protocol, Request, Samples
from faceproof.errors import DatasetError
from faceproof.recognition.embeddings import Embeddings


def read_embeddings(request: Request) -> list[Protocol]:
    """Without a pair list, the people are the file's `names`, or else follow from its paths."""
    file = request.path
    table = Embeddings.load(file)
    if len(set(table.paths)) < len(table) and table.names is None:
        raise DatasetError(f"{file} has several rows for one path. Expected one each: embed without --all-faces.")
    paths = table.paths + [failure.path for failure in table.failed]
    norms = np.linalg.norm(table.embeddings, axis=1, keepdims=True)
    vectors = np.zeros((len(paths) + 1, table.embeddings.shape[1]), np.float32)  # the last row is for missing files
    usable = np.isfinite(norms) & (norms > 0)
    np.divide(table.embeddings * table.coherence[:, None], norms, out=vectors[: len(table)], where=usable)

    if request.pair_list is None:
        folders = _first_differing_folders(paths)
        people = folders if table.names is None else table.names + folders[len(table) :]
        return [Protocol(file.stem, "embeddings", Samples(paths, people, embeddings=vectors[:-1]))]
    protocol = read_pair_list(request.pair_list, FileIndex(paths, file), file.stem)
    rows = {path: row for row, path in enumerate(paths)}
    samples = replace(protocol.samples, embeddings=vectors[[rows.get(path, -1) for path in protocol.samples.paths]])
    return [replace(protocol, samples=samples, layout=f"embeddings, {protocol.layout}")]


def _first_differing_folders(paths: list[str]) -> list[str]:
    """Return each path's first folder below those that all paths share, or an empty name if it has none."""
    parents = [path.replace("\\", "/").split("/")[:-1] for path in paths]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))))
    return [parts[shared] if len(parts) > shared else "" for parts in parents]
