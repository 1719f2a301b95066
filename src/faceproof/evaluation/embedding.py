"""Embed a sample table, row for row."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import DatasetError, Failure
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.weights import cache_folder


@dataclass(frozen=True, eq=False)
class Embedded:
    """`vectors` (N, D) are zero where not `found`. A video's is the mean of its faces, a little shorter than 1."""

    vectors: np.ndarray
    found: np.ndarray
    failed: list[Failure]


def embed_samples(recognizer: Recognizer, paths: Sequence[str]) -> Embedded:
    """An interrupted run on the same files goes on from a checkpoint in the cache, which the finished run deletes."""
    job = hashlib.sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()[:16]
    table = recognizer.embed_many(paths, checkpoint=cache_folder() / "interrupted" / f"{job}.sqlite")
    if not len(table):
        raise DatasetError(f"None of the {len(paths)} photos gave a face. {table.failed[0].error}")
    failed = {failure.path for failure in table.failed}
    found = np.array([path not in failed for path in paths])
    vectors = np.zeros((len(paths), table.embeddings.shape[1]), np.float32)
    vectors[found] = table.embeddings * table.coherence[:, None]
    return Embedded(vectors, found, table.failed)
