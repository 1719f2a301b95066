"""Time scoring at the sizes of IJB-C and MegaFace, on random 512-d embeddings, and measure its extra memory."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.common import publish
from benchmarks.speed import seconds
from faceproof.metrics.distractors import search_distractors
from faceproof.metrics.pair_scores import pair_scores
from faceproof.metrics.verification import error_curve

DIMENSIONS = 512


def unit_vectors(count, rng):
    vectors = rng.standard_normal((count, DIMENSIONS), np.float32)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def gather(vectors, pairs):
    """Score pairs by plain indexing, as the baseline. It is fastest in chunks that stay in the processor's cache."""
    scores = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), 1024):
        chunk = pairs[start : start + 1024]
        scores[start : start + 1024] = np.einsum("ij,ij->i", vectors[chunk[:, 0]], vectors[chunk[:, 1]])
    return scores


def ijbc():
    """Score uniformly random pairs, which are slower than the real list's, as that pairs a gallery with probes."""
    rng = np.random.default_rng(0)
    vectors = unit_vectors(23_000, rng)
    before = megabytes("VmRSS")
    pairs = rng.integers(0, len(vectors), (15_700_000, 2), np.int32)
    first = seconds(pair_scores, vectors, pairs)
    scores = pair_scores(vectors, pairs)
    curve = seconds(error_curve, scores, np.arange(len(pairs)) < 19_557)
    memory = megabytes("VmHWM") - before
    np.testing.assert_allclose(scores[::157], gather(vectors, pairs[::157]), atol=1e-5)
    turns = [(seconds(pair_scores, vectors, pairs), seconds(gather, vectors, pairs)) for _ in range(3)]
    elapsed, baseline = map(statistics.median, zip(*turns, strict=True))
    times = {"first_call_seconds": first, "seconds": elapsed, "gather_seconds": baseline, "curve_seconds": curve}
    return times | {"times_faster": baseline / elapsed, "extra_mb": memory}


def megaface():
    rng = np.random.default_rng(0)
    probes, distractors = unit_vectors(3530, rng), unit_vectors(1_000_000, rng)
    before = megabytes("VmRSS")
    elapsed = seconds(
        search_distractors, probes, np.arange(3530) % 80, distractors, [10**power for power in range(1, 7)]
    )
    memory, block = megabytes("VmHWM") - before, np.empty((3530, 10_000), np.float32)
    product = sum(seconds(np.matmul, probes, part.T, out=block) for part in np.split(distractors, 100))
    return {"seconds": elapsed, "product_seconds": product, "ratio": elapsed / product, "extra_mb": memory}


def in_own_process(name):
    code = f"import json; from benchmarks.scoring import {name}; print(json.dumps({name}()))"
    return json.loads(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    publish("scoring", {name: in_own_process(name) for name in ("ijbc", "megaface")})
