"""Measure `group` at its default threshold: python -m benchmarks.grouping [PART...]"""

import tempfile
import time
from collections import Counter
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from unittest.mock import patch

import numpy as np

import faceproof as fp
from benchmarks.common import publish_parts
from faceproof.datasets.validation_split import validation_files
from faceproof.gallery import neighbours
from faceproof.gallery.grouping import clustering
from faceproof.gallery.grouping.clustering import Faces, cluster
from faceproof.media.discovery import find_media
from faceproof.storage.cache import cache_folder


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


def lfw_faces(data, model):
    """Return the means of LFW's most prominent faces and their people, which are kept in the cache."""
    file = cache_folder() / f"grouping-lfw-{model}.npz"
    if not file.exists():
        fp.Recognizer(model, workers=None).embed_many(data / "lfw").save(file)
    table = fp.Embeddings.load(file)
    return table.embeddings, np.unique([Path(path).parent.name for path in table.paths], return_inverse=True)[1]


def clustered(vectors, model):
    faces = Faces(vectors, np.ones(len(vectors), bool), [(index, [[0, 0]]) for index in range(len(vectors))])
    return cluster(faces, fp.model_spec(model).calibration).tolist()


def shortcuts(data):
    """Group LFW's embeddings as a small job is, and with all the shortcuts of a large one."""
    results = {}
    for model in ("dlib", "mobileface"):
        vectors, people = lfw_faces(data, model)
        with patch.object(neighbours, "_MANY_PAIRS", 0), patch.object(clustering, "_SAMPLED_FACES", len(people) // 3):
            large = pairwise(people, clustered(vectors, model))
        results[model] = {"small": pairwise(people, clustered(vectors, model)), "large": large}
    return results


def made_up(data, model, count, people):
    """Group vectors that vary between and within people as LFW's do. Run it in a new process, for its peak memory."""
    real, real_people = lfw_faces(data, model)
    sizes, random = np.bincount(real_people), np.random.default_rng(0)
    centres = np.array([real[real_people == person].mean(axis=0) for person in np.flatnonzero(sizes > 1)])
    deviations = [real[real_people == person] for person in np.flatnonzero(sizes > 1)]
    within = sum((rows - centre).T @ (rows - centre) for rows, centre in zip(deviations, centres, strict=True))
    within /= (sizes[sizes > 1] - 1).sum()

    def sample(covariance, rows):
        values, axes = np.linalg.eigh(covariance)
        root = (axes * np.sqrt(values.clip(min=0))).T.astype(np.float32)
        return random.standard_normal((rows, len(root)), np.float32) @ root

    identities = real.mean(axis=0) + sample(np.cov(real.T) - within, people)
    labels = random.integers(people, size=count)
    vectors = np.empty((count, real.shape[1]), np.float32)
    for start in range(0, count, 10_000):
        block = identities[labels[start : start + 10_000]] + sample(within, 10_000)
        vectors[start : start + 10_000] = block / np.linalg.norm(block, axis=1, keepdims=True)
    del identities
    started = time.perf_counter()
    groups = clustered(vectors, model)
    cost = {"seconds": time.perf_counter() - started, "megabytes": getrusage(RUSAGE_SELF).ru_maxrss / 1e3}
    return cost | pairwise(labels.tolist(), groups)


def scale(data):
    cases = [("mobileface", count, people) for count in (20_000, 200_000) for people in (count // 4, 50)]
    results = {}
    for model, count, people in cases:
        lfw_faces(data, model)
        with get_context("spawn").Pool(1) as pool:
            results[f"{model}, {count} faces of {people} people"] = pool.apply(made_up, (data, model, count, people))
        print(results, flush=True)
    return results


if __name__ == "__main__":
    publish_parts("grouping", accuracy, mobileface, mobileface_small, shortcuts, scale)
