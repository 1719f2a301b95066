"""Time 100 queries against a million enrolled faces, beside the bare NumPy product of the same matrices."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import publish
from benchmarks.speed import seconds

FACES, QUERIES, DIMENSIONS = 1_000_000, 100, 128


def after_additions(gallery, path, query):
    """Return the median seconds of a search that follows no change, an addition here, and one by another process."""
    times = {"warm_seconds": [], "after_add_seconds": [], "after_add_elsewhere_seconds": []}
    elsewhere = "import sys, faceproof as fp, numpy as np\n"
    elsewhere += f"fp.Gallery(sys.argv[1]).add_embeddings(['there'], np.random.randn({DIMENSIONS}))"
    for _ in range(7):
        times["warm_seconds"].append(seconds(gallery.search, query))
        gallery.add_embeddings(["here"], np.random.default_rng().standard_normal(DIMENSIONS))
        times["after_add_seconds"].append(seconds(gallery.search, query))
        subprocess.run([sys.executable, "-c", elsewhere, path], check=True)
        times["after_add_elsewhere_seconds"].append(seconds(gallery.search, query))
    gallery.remove("here", "there")
    return {name: statistics.median(values) for name, values in times.items()}


def main(path):
    vectors = np.random.default_rng(0).standard_normal((FACES + QUERIES, DIMENSIONS), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    faces, queries = vectors[:FACES], vectors[FACES:]
    names = [f"person {row // 2}" for row in range(FACES)]
    with fp.Gallery(path) as gallery:
        results = {"enrol_seconds": seconds(gallery.add_embeddings, names, faces)}
    with fp.Gallery(path, fp.Recognizer()) as gallery:
        results["first_search_seconds"] = seconds(gallery.search, queries)
        turns = [(seconds(gallery.search, queries), seconds(np.matmul, queries, faces.T)) for _ in range(9)]
        found = [answer.candidates[0].name for answer in gallery.search(queries)]
        results["one_query"] = after_additions(gallery, path, queries[0])
    with fp.Gallery(path, fp.Recognizer(flat_threshold=True)) as gallery:
        results["flat_search_seconds"] = statistics.median([seconds(gallery.search, queries) for _ in range(10)][1:])
    if found != [names[row] for row in (queries @ faces.T).argmax(axis=1)]:
        raise SystemExit("The search disagrees with the product.")
    search, product = map(statistics.median, zip(*turns, strict=True))
    results |= {"search_seconds": search, "product_seconds": product, "ratio": search / product}
    publish("gallery", results | {"file_mb": path.stat().st_size / 1e6})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "million.db"))
