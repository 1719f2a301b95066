"""Run benchmark protocols (Hörmann, sections 3.5.2 and 6.4.2)."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.clips import as_clips
from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.pairing import all_pairs, reference_search
from faceproof.datasets.tables import Pairs, Protocol, Search, Sets
from faceproof.errors import FaceproofWarning, UsageError
from faceproof.evaluation.clips import ClipView
from faceproof.evaluation.embedding import Embedded, Embedder, cached_journal
from faceproof.evaluation.results import Evaluation
from faceproof.evaluation.views import CLEAN
from faceproof.media.files import PathLike
from faceproof.metrics.distractors import search_distractors
from faceproof.metrics.identification import Searches, cmc, search
from faceproof.metrics.pair_scores import pair_scores
from faceproof.metrics.verification import ErrorCurve, best_threshold, cross_validated, error_curve, fold_accuracies
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.weights import file_sha256

CONVENTIONS = ("thesis", "insightface")
_FARS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_FPIRS = (1e-1, 1e-2, 1e-3)
_RANKS = (1, 5, 10)
_BLOCK_SCORES = 2**23

Figures = dict[str, Any]


def evaluate(
    recognizer: Recognizer, data: PathLike, *, pairs: PathLike | None = None, protocol: str = "thesis"
) -> Evaluation:
    """Recognise the layout of `data`, and run its protocol. `protocol="insightface"` follows that project's."""
    return evaluate_many(recognizer, [data], pairs=pairs, protocol=protocol)[0]


def evaluate_many(
    recognizer: Recognizer, data: Sequence[PathLike], *, pairs: PathLike | None = None, protocol: str = "thesis"
) -> list[Evaluation]:
    """`evaluate` for each set. All are read before any is embedded, and an interrupted call goes on."""
    if protocol not in CONVENTIONS:
        raise UsageError(f'There is no protocol "{protocol}". Choose from {", ".join(CONVENTIONS)}.')
    insightface = protocol == "insightface"
    if recognizer.pipeline.pooling.asked and (insightface or recognizer.spec.input == "photo"):
        cause = "InsightFace's protocol" if insightface else "A model that takes whole photos"
        raise UsageError(f"{cause} is evaluated with the benchmark's own pooling. Leave out --pool.")
    sets = [[_completed(variant) for variant in read_dataset(one, pairs)] for one in data]
    results = []
    with cached_journal(list(map(str, data)), pairs, protocol, recognizer.spec.name) as journal:
        for variants in sets:
            views, pooling = [CLEAN], recognizer.pipeline.pooling
            if pooling.asked and variants[0].sets and variants[0].samples.embeddings is None:
                variants, views = [replace(as_clips(variants[0]), variant=pooling.name)], [ClipView(pool=pooling.name)]
            samples, embed = variants[0].samples, Embedder(recognizer, journal, mirror=insightface, simulates=False)
            embedded = embed(samples, views) if len(samples) else None
            model = recognizer.label if embedded and samples.embeddings is None else "another system"
            if insightface and variants[0].layout == "IJB":
                variants = variants[1:]  # it pools by medium only
            first, *others = (_run(variant, embedded, model, insightface) for variant in variants)
            results.append(replace(first, variants=[replace(other, failures=[]) for other in others]))
    return results


def _completed(protocol: Protocol) -> Protocol:
    if protocol.pairs or protocol.searches or protocol.probes is not None:
        return protocol
    return replace(protocol, pairs=all_pairs(protocol), searches=(reference_search(protocol.samples),))


def _run(protocol: Protocol, embedded: Embedded | None, model: str, insightface: bool) -> Evaluation:
    figures: Figures = {}
    if embedded is None:
        assert protocol.pairs
        assert protocol.scores is not None
        figures = verification_figures(protocol.scores, protocol.pairs, on_grid=False)
        if figures["eer"] > 0.5 > figures["failed_pairs"] / figures["pairs"]:
            message = f"In {protocol.list_file}, impostors score higher than genuine pairs. Negate distances."
            warnings.warn(message, FaceproofWarning, stacklevel=2)
    else:
        vectors = embedded.vectors[0]
        if protocol.sets:
            scores, weights = protocol.samples.detector_scores, np.ones(len(vectors))
            if protocol.samples.contents is not None:  # clips, which bring their weights
                weights = embedded.norms[0]
            elif insightface and scores is not None:
                weights = embedded.norms[0] * scores
            vectors = pooled(vectors, protocol.sets, weights)
        if protocol.searches:
            figures |= _identification(vectors, protocol.searches)
        if protocol.pairs:
            figures |= verification_figures(
                pair_scores(vectors, protocol.pairs.indices), protocol.pairs, on_grid=insightface
            )
        if protocol.probes is not None and protocol.distractors is not None:
            figures |= _among_distractors(vectors, protocol.samples.people(), protocol.probes, protocol.distractors)
        figures |= {"images": len(protocol.samples), "failed_images": len(embedded.failed), "failures": embedded.failed}
    digest = file_sha256(Path(protocol.list_file)) if protocol.list_file else ""
    identity = (protocol.name, protocol.layout, model, CONVENTIONS[insightface], protocol.variant)
    return Evaluation(*identity, protocol.list_file, digest, **figures)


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


def _identification(vectors: np.ndarray, searches: Sequence[Search]) -> Figures:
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


def score_matrix(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Dot products; -inf where either side has no face."""
    scores = probes @ gallery.T
    scores[~probes.any(axis=1)], scores[:, ~gallery.any(axis=1)] = -np.inf, -np.inf
    return scores


def _among_distractors(vectors: np.ndarray, people: np.ndarray, probes: np.ndarray, distractors: np.ndarray) -> Figures:
    sizes = [10**power for power in range(1, 8) if 10**power < len(distractors)] + [len(distractors)]
    in_a_row = distractors[-1] - distractors[0] + 1 == len(distractors)  # then a million of them need no copy
    others = vectors[distractors[0] : distractors[-1] + 1] if in_a_row else vectors[distractors]
    result = search_distractors(vectors[probes], people[probes], others, sizes)
    curve, by_size = result.curve, {str(size): float(np.mean(ranks == 1)) for size, ranks in result.ranks.items()}
    crosses = result.curve_is_whole or curve.fmr[-1] >= curve.fnmr[-1]
    return (
        _of_curve(curve, 1.0 if result.curve_is_whole else curve.fmr[-1])
        | _of_cmc(cmc(result.ranks[sizes[-1]]))
        | {"rank1_by_distractors": by_size, "searches": len(result.trials)}
        | {"eer": curve.equal_error_rate() if crosses else None}
    )
