"""From a protocol's embeddings or scores to its figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faceproof.datasets.tables import Pairs, Search, Sets
from faceproof.metrics.distractors import search_distractors
from faceproof.metrics.identification import Searches, cmc, search
from faceproof.metrics.pair_scores import score_matrix
from faceproof.metrics.verification import ErrorCurve, best_threshold, cross_validated, error_curve, fold_accuracies

_FARS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_FPIRS = (1e-1, 1e-2, 1e-3)
_RANKS = (1, 5, 10)
_BLOCK_SCORES = 2**23

Figures = dict[str, Any]


def pooled(vectors: np.ndarray, sets: Sets, weights: np.ndarray) -> np.ndarray:
    """A unit vector for each set. Hierarchically, a medium counts once, however many of its frames show a face."""
    from scipy import sparse

    weights = weights * (found := vectors.any(axis=1))
    if sets.pooling == "hierarchical":
        weights = weights / np.bincount(sets.media, found).clip(min=1)[sets.media]
    weights = weights / np.bincount(sets.of_sample, weights).clip(min=1e-300)[sets.of_sample]  # some are tiny
    sums = sparse.csr_array((weights.astype(np.float32), (sets.of_sample, np.arange(len(vectors))))) @ vectors
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)


def verification_figures(scores: np.ndarray, pairs: Pairs, *, on_grid: bool) -> Figures:
    correct = cross_validated(scores, pairs.genuine, pairs.folds, balanced=pairs.balanced, on_grid=on_grid)
    accuracies = fold_accuracies(correct, pairs.genuine, pairs.folds, balanced=pairs.balanced)
    curve, threshold = (
        error_curve(scores, pairs.genuine),
        best_threshold(scores, pairs.genuine, balanced=pairs.balanced),
    )
    return _of_curve(curve) | {
        "accuracy": float(accuracies.mean()),
        "accuracy_kind": "balanced ten-fold" if pairs.balanced else "ten-fold",
        "accuracy_std": float(accuracies.std()),
        "eer": curve.equal_error_rate(),
        "threshold": threshold if np.isfinite(threshold) else None,
        "folds": len(accuracies),
        "failed_pairs": int(np.isneginf(scores).sum()),
    }


def _of_curve(curve: ErrorCurve, highest_far: float = 1.0) -> Figures:
    tars = {f"{far:g}": curve.tar_at(far) for far in _FARS if far <= highest_far}
    return {
        "curve": curve,
        "tar_at_far": tars,
        "pairs": curve.genuines + curve.impostors,
        "genuine_pairs": curve.genuines,
    }


def _of_cmc(curve: np.ndarray) -> Figures:
    ranks = {str(rank): float(curve[rank - 1]) for rank in _RANKS}
    return {"cmc": curve, "rank": ranks, "accuracy": ranks["1"], "accuracy_kind": "rank-1"}


def identification_figures(vectors: np.ndarray, searches: Sequence[Search]) -> Figures:
    """The mean over the galleries, as for IJB's two."""
    results = [result for one in searches if (result := _search(vectors, one)).mated.any()]
    if not results:
        return {}
    tpirs = {f"{fpir:g}": [result.tpir_at(fpir) for result in results] for fpir in _FPIRS}
    means = {fpir: None if None in own else float(np.mean(np.array(own, float))) for fpir, own in tpirs.items()}
    open_set = {"tpir_at_fpir": means} if any((~result.mated).any() for result in results) else {}
    count = sum(len(result.rank) for result in results)
    return _of_cmc(np.mean([result.cmc() for result in results], axis=0)) | open_set | {"searches": count}


def _search(vectors: np.ndarray, one: Search) -> Searches:
    gallery, parts = vectors[one.gallery], []
    for rows in np.array_split(np.arange(len(one.probes)), len(one.probes) * len(gallery) // _BLOCK_SCORES + 1):
        parts.append(
            search(score_matrix(vectors[one.probes[rows]], gallery), one.probe_people[rows], one.gallery_people)
        )
    return Searches(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))


def _with_person_means(vectors: np.ndarray, people: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`vectors` of `people`, and below them the mean direction of each person in `others`."""
    sums = (others[:, None] == people).astype(vectors.dtype) @ vectors
    return np.vstack([vectors, sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)])


def distractor_figures(
    vectors: np.ndarray,
    people: np.ndarray,
    probes: np.ndarray,
    distractors: np.ndarray,
    noisy_probes: np.ndarray | None = None,
) -> Figures:
    """The last three are rows of `vectors`. A noisy probe counts as the mean of its person's `probes`."""
    noisy = probes[:0] if noisy_probes is None else noisy_probes
    sought = _with_person_means(vectors[probes], people[probes], people[noisy])
    sizes = [10**power for power in range(1, 8) if 10**power < len(distractors)] + [len(distractors)]
    in_a_row = distractors[-1] - distractors[0] + 1 == len(distractors)  # then a million of them need no copy
    others = vectors[distractors[0] : distractors[-1] + 1] if in_a_row else vectors[distractors]
    result = search_distractors(sought, people[np.r_[probes, noisy]], others, sizes)
    curve, by_size = result.curve, {str(size): float(np.mean(ranks == 1)) for size, ranks in result.ranks.items()}
    crosses = result.curve_is_whole or curve.fmr[-1] >= curve.fnmr[-1]
    return (
        _of_curve(curve, 1.0 if result.curve_is_whole else curve.fmr[-1])
        | _of_cmc(cmc(result.ranks[sizes[-1]]))
        | {"rank1_by_distractors": by_size, "searches": len(result.trials)}
        | {"eer": curve.equal_error_rate() if crosses else None}
    )
