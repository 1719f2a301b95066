"""Measure `group` at its default threshold: python -m benchmarks.grouping [PART...]"""

import tempfile
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import publish_parts
from faceproof.datasets.validation_split import validation_files
from faceproof.gallery.clustering import Faces, cluster
from faceproof.media.discovery import find_media


def pairwise(people, groups):
    def pairs(labels):
        return sum(count * (count - 1) // 2 for count in Counter(labels).values())

    correct_pairs = pairs(zip(people, groups, strict=True))
    return {
        "photos": len(people),
        "precision": correct_pairs / max(pairs(groups), 1),
        "recall": correct_pairs / pairs(people),
    }


def grouped(model, paths, person_of):
    """Group all faces, and score each photo's most prominent one. A photo without a face is a group of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        grouping = fp.group(fp.Recognizer(model, workers=None), paths, scratch)
    group_of_photo = {face.path: face.group for face in sorted(grouping.faces, key=lambda face: -number_of(face))}
    people, groups = [person_of(Path(path)) for path in paths], [group_of_photo.get(str(path), path) for path in paths]
    return pairwise(people, groups) | {"faces": len(grouping.faces), "groups": len(grouping.sizes)}


def number_of(face):
    return int(Path(face.crop).stem.rpartition("-")[2])


def accuracy(data, model="dlib"):
    london = validation_files(data, "london")
    return {
        "lfw": grouped(model, list(find_media(data / "lfw")), lambda path: path.parent.name),
        "mfr2": grouped(model, list(find_media(data / "mfr2")), lambda path: path.parent.name),
        "london": grouped(model, london, lambda path: path.name[:3]),
        "london_without_profiles": grouped(
            model, [path for path in london if "profile" not in str(path)], lambda path: path.name[:3]
        ),
    }


def mobileface(data):
    return accuracy(data, "mobileface")


def mobileface_small(data):
    return accuracy(data, "mobileface-small")


def memory(_):
    """Measure the flat threshold's peak memory, on random vectors with four faces for each person."""
    results, rng, calibration = {}, np.random.default_rng(0), fp.Recognizer().spec.calibration
    for count in (10_000, 20_000, 40_000):
        vectors = 2.2 + rng.normal(size=(count // 4, 128)).repeat(4, axis=0) + 0.3 * rng.normal(size=(count, 128))
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
        faces = Faces(vectors, np.ones(count, bool), [(index, [[0, 0]]) for index in range(count)])
        tracemalloc.start()
        started, groups = time.perf_counter(), cluster(faces, calibration, flat=True)
        seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        results[count] = {"megabytes": peak / 1e6, "seconds": seconds, "groups": int(groups.max() + 1)}
    return results


if __name__ == "__main__":
    publish_parts("grouping", accuracy, mobileface, mobileface_small, memory)
