import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import accuracy_score, auc, balanced_accuracy_score, roc_auc_score, roc_curve

from faceproof.metrics import all_pairs
from faceproof.metrics.verification import best_threshold, cross_validated, error_curve, grid_threshold, threshold_at

seeds = st.integers(0, 10**6)


def tied_scores(seed):
    genuine = np.arange(300) % 9 == 0
    return np.round(np.random.default_rng(seed).normal(genuine, 0.7), 1 + seed % 2), genuine


@given(seeds)
def test_the_curve_and_the_eer_are_scikit_learns(seed):
    scores, genuine = tied_scores(seed)
    fpr, tpr, thresholds = roc_curve(genuine, scores, drop_intermediate=False)
    curve, kept = error_curve(scores, genuine), np.isin(thresholds, error_curve(scores, genuine).thresholds)
    np.testing.assert_allclose([curve.fmr, 1 - curve.fnmr], [fpr[kept], tpr[kept]], atol=1e-12)
    assert auc(curve.fmr, 1 - curve.fnmr) == pytest.approx(roc_auc_score(genuine, scores))
    crossing = brentq(lambda rate: 1 - rate - np.interp(rate, fpr + np.arange(len(fpr)) * 1e-12, tpr), 0, 1)
    assert curve.equal_error_rate() == pytest.approx(crossing, abs=1e-6)


@given(seeds, st.floats(0.012, 0.9))
def test_a_rate_that_is_asked_for_is_never_exceeded(seed, far):
    scores, genuine = tied_scores(seed)
    fpr, tpr, _ = roc_curve(genuine, scores, drop_intermediate=False)
    assert error_curve(scores, genuine).tar_at(far) == pytest.approx(tpr[fpr <= far].max())
    assert np.mean(scores[~genuine] >= threshold_at(scores[~genuine], far)) == pytest.approx(fpr[fpr <= far].max())


def test_a_rate_that_the_pairs_cannot_support_has_no_figure():
    assert error_curve(*tied_scores(0)).tar_at(0.01) is None


@given(seeds)
def test_no_threshold_beats_the_best(seed):
    scores, genuine = tied_scores(seed)
    for balanced, measure in ((False, accuracy_score), (True, balanced_accuracy_score)):
        weights = np.where(genuine, 1 / genuine.sum(), 1 / (~genuine).sum()) if balanced else None
        best = max(np.average((scores >= t) == genuine, weights=weights) for t in [*scores, np.inf])
        assert measure(genuine, scores >= best_threshold(scores, genuine, balanced=balanced)) == pytest.approx(best)


@given(seeds)
def test_the_grid_threshold_is_the_first_best_squared_distance(seed):
    scores, genuine = np.random.default_rng(seed).uniform(-1, 1, 50), np.arange(50) % 2 == 0
    distances, grid = 2 - 2 * scores, np.arange(0, 4, 0.01)
    best = grid[np.argmax([np.mean((distances < limit) == genuine) for limit in grid])]
    assert 2 - 2 * grid_threshold(scores, genuine) == pytest.approx(best)


def test_a_fold_does_not_choose_its_own_threshold():
    scores, genuine = np.array([0.2, 0.4, 0.6, 0.8]), np.array([False, True, False, True])
    assert cross_validated(scores, genuine, np.array([0, 0, 1, 1])).tolist() == [True, False, False, True]


def test_a_pair_without_a_score_is_always_rejected():
    scores, genuine = np.array([0.9, -np.inf, 0.1, -np.inf] * 2), np.array([True, True, False, False] * 2)
    assert cross_validated(scores, genuine, np.repeat([0, 1], 4)).tolist() == [True, False, True, True] * 2
    assert error_curve(scores, genuine).equal_error_rate() == 0.5


def test_all_pairs_are_counted_once_across_blocks(monkeypatch):
    monkeypatch.setattr(all_pairs, "_BLOCK_SCORES", 700)
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(90, 4)), rng.integers(0, 12, 90)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    upper = np.triu_indices(90, 1)
    scores, genuine = (vectors @ vectors.T)[upper], (labels[:, None] == labels)[upper]
    curve = all_pairs.all_pairs_curve(vectors, labels)
    for index in (0, 9000, 30_000, 50_000, -1):
        accepted = scores >= curve.thresholds[index]
        assert curve.false_matches[index] == (accepted & ~genuine).sum()
        assert curve.false_non_matches[index] == (~accepted & genuine).sum()
