"""Compute a protocol's figures from its embeddings or scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faceproof.datasets.protocols import Pairs, Protocol, Search, Sets
from faceproof.errors import warn
from faceproof.evaluation.embedding import Embedded
from faceproof.metrics.distractors import search_distractors
from faceproof.metrics.identification import Searches, cmc, search
from faceproof.metrics.pair_scores import pair_scores, score_matrix
from faceproof.metrics.verification import ErrorCurve, best_threshold, cross_validated, error_curve, fold_accuracies

_FARS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_FPIRS = (1e-1, 1e-2, 1e-3)
_RANKS = (1, 5, 10)
_BLOCK_SCORES = 2**23

Figures = dict[str, Any]  # The keys are attributes of `Evaluation`.


def score_figures(protocol: Protocol) -> Figures:
    """Judge the scores that another system gave."""
    assert protocol.pairs
    assert protocol.scores is not None
    figures = verification_figures(protocol.scores, protocol.pairs, on_grid=False)
    if figures["eer"] > 0.5 > figures["failed_pairs"] / figures["pairs"]:
        warn(f"In {protocol.list_file}, impostors score higher than genuine pairs. Negate distances.")
    return figures


def embedding_figures(protocol: Protocol, embedded: Embedded, insightface: bool) -> Figures:
    """Pool the protocol's sets, and run each of its tasks. With `insightface`, follow that project's conventions."""
    samples = protocol.samples
    vectors = embedded.vectors[0]
    if protocol.sets:
        weights = np.ones(len(vectors))
        if samples.contents is not None:  # The samples are clips, which bring their weights.
            weights = embedded.norms[0]
        elif insightface and samples.detector_scores is not None:
            weights = embedded.norms[0] * samples.detector_scores
        vectors = pool_sets(vectors, protocol.sets, weights)
    figures: Figures = {"images": len(samples), "failed_images": len(embedded.failed), "failures": embedded.failed}
    if protocol.searches:
        figures |= identification_figures(vectors, protocol.searches)
    if protocol.pairs:
        scores = pair_scores(vectors, protocol.pairs.indices)
        figures |= verification_figures(scores, protocol.pairs, on_grid=insightface)
    return figures | _distractor_figures(vectors, protocol)


def pool_sets(vectors: np.ndarray, sets: Sets, weights: np.ndarray) -> np.ndarray:
    """Pool vectors (N, D) with weights (N,) into a unit vector for each set.

    In hierarchical pooling, a photo or video counts once, however many of its frames show a face.
    """
    from scipy import sparse

    has_face = vectors.any(axis=1)
    weights = weights * has_face
    if sets.pooling == "hierarchical":
        weights = weights / np.bincount(sets.media, has_face).clip(min=1)[sets.media]
    weights = weights / np.bincount(sets.of_sample, weights).clip(min=1e-300)[sets.of_sample]  # Some are tiny.
    sums = sparse.csr_array((weights.astype(np.float32), (sets.of_sample, np.arange(len(vectors))))) @ vectors
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)


def verification_figures(scores: np.ndarray, pairs: Pairs, *, on_grid: bool) -> Figures:
    """Judge a score for each pair, where -inf is a failed one. `on_grid` takes thresholds from InsightFace's grid."""
    correct = cross_validated(scores, pairs.genuine, pairs.folds, balanced=pairs.balanced, on_grid=on_grid)
    accuracies = fold_accuracies(correct, pairs.genuine, pairs.folds, balanced=pairs.balanced)
    curve = error_curve(scores, pairs.genuine)
    threshold = best_threshold(scores, pairs.genuine, balanced=pairs.balanced)
    return _curve_figures(curve) | {
        "accuracy": float(accuracies.mean()),
        "accuracy_kind": "balanced ten-fold" if pairs.balanced else "ten-fold",
        "accuracy_std": float(accuracies.std()),
        "eer": curve.equal_error_rate(),
        "threshold": threshold if np.isfinite(threshold) else None,
        "folds": len(accuracies),
        "failed_pairs": int(np.isneginf(scores).sum()),
    }


def _curve_figures(curve: ErrorCurve, highest_far: float = 1.0) -> Figures:
    tars = {f"{far:g}": curve.tar_at(far) for far in _FARS if far <= highest_far}
    pairs = curve.genuines + curve.impostors
    return {"curve": curve, "tar_at_far": tars, "pairs": pairs, "genuine_pairs": curve.genuines}


def _cmc_figures(curve: np.ndarray) -> Figures:
    ranks = {str(rank): float(curve[rank - 1]) for rank in _RANKS}
    return {"cmc": curve, "rank": ranks, "accuracy": ranks["1"], "accuracy_kind": "rank-1"}


def identification_figures(vectors: np.ndarray, searches: Sequence[Search]) -> Figures:
    """Search each gallery, and average the figures over the galleries, as IJB does for its two."""
    results = [_search(vectors, task) for task in searches]
    results = [result for result in results if result.mated.any()]
    if not results:
        return {}
    figures = _cmc_figures(np.mean([result.cmc() for result in results], axis=0))
    figures["searches"] = sum(len(result.rank) for result in results)
    if not all(result.mated.all() for result in results):
        figures["tpir_at_fpir"] = {f"{fpir:g}": _mean([result.tpir_at(fpir) for result in results]) for fpir in _FPIRS}
    return figures


def _mean(rates: list[float | None]) -> float | None:
    return None if None in rates else float(np.mean(np.array(rates, float)))


def _search(vectors: np.ndarray, task: Search) -> Searches:
    """Search in blocks of probes, so that the matrix of scores stays small."""
    gallery = vectors[task.gallery]
    blocks = np.array_split(np.arange(len(task.probes)), len(task.probes) * len(gallery) // _BLOCK_SCORES + 1)
    parts = [
        vars(search(score_matrix(vectors[task.probes[rows]], gallery), task.probe_people[rows], task.gallery_people))
        for rows in blocks
    ]
    return Searches(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _with_person_means(vectors: np.ndarray, people: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the `vectors` of `people`, and below them the mean direction of each person in `others`."""
    sums = (others[:, None] == people).astype(vectors.dtype) @ vectors
    return np.vstack([vectors, sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)])


def _distractor_figures(vectors: np.ndarray, protocol: Protocol) -> Figures:
    """Run MegaFace's search, if the protocol has one. A noisy probe counts as the mean of its person's clean probes."""
    probes, distractors = protocol.probes, protocol.distractors
    if probes is None or distractors is None:
        return {}
    people = protocol.samples.people()
    noisy = probes[:0] if protocol.noisy_probes is None else protocol.noisy_probes
    probe_vectors = _with_person_means(vectors[probes], people[probes], people[noisy])
    sizes = [10**power for power in range(1, 8) if 10**power < len(distractors)] + [len(distractors)]
    is_slice = distractors[-1] - distractors[0] + 1 == len(distractors)  # Then a million of them need no copy.
    others = vectors[distractors[0] : distractors[-1] + 1] if is_slice else vectors[distractors]
    result = search_distractors(probe_vectors, people[np.r_[probes, noisy]], others, sizes)
    curve = result.curve
    reaches_eer = result.curve_is_whole or curve.fmr[-1] >= curve.fnmr[-1]
    return {
        **_curve_figures(curve, 1.0 if result.curve_is_whole else curve.fmr[-1]),
        **_cmc_figures(cmc(result.ranks[sizes[-1]])),
        "rank1_by_distractors": {str(size): float(np.mean(ranks == 1)) for size, ranks in result.ranks.items()},
        "searches": len(result.trials),
        "eer": curve.equal_error_rate() if reaches_eer else None,
    }
