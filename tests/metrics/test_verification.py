import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from faceproof.metrics import all_pairs
from faceproof.metrics.verification import best_threshold, equal_error_rate, error_curve, fold_accuracies

seeds = st.integers(0, 10**6)


def tied_scores(seed):
    genuine = np.arange(60) % 3 == 0
    return np.round(np.random.default_rng(seed).normal(genuine, 0.7), 1), genuine


@given(seeds)
def test_the_curve_and_the_eer_are_scikit_learns(seed):
    scores, genuine = tied_scores(seed)
    fpr, tpr, thresholds = roc_curve(genuine, scores, drop_intermediate=False)
    curve = error_curve(scores, genuine)
    np.testing.assert_allclose([curve.fmr, 1 - curve.fnmr, curve.thresholds], [fpr, tpr, thresholds], atol=1e-12)
    crossing = brentq(lambda rate: 1 - rate - np.interp(rate, fpr + np.arange(len(fpr)) * 1e-12, tpr), 0, 1)
    assert equal_error_rate(scores, genuine) == pytest.approx(crossing, abs=1e-6)


@given(seeds)
def test_no_threshold_beats_the_best(seed):
    scores, genuine = tied_scores(seed)
    accuracies = [np.mean((scores >= t) == genuine) for t in [best_threshold(scores, genuine), *scores, np.inf]]
    assert accuracies[0] == max(accuracies)


def test_a_fold_does_not_choose_its_own_threshold():
    scores, genuine = np.array([0.2, 0.4, 0.6, 0.8]), np.array([False, True, False, True])
    assert fold_accuracies(scores, genuine, np.array([0, 0, 1, 1])).tolist() == [0.5, 0.5]


def test_a_pair_without_a_score_is_always_rejected():
    scores, genuine = np.array([0.9, -np.inf, 0.1, -np.inf] * 2), np.array([True, True, False, False] * 2)
    assert fold_accuracies(scores, genuine, np.repeat([0, 1], 4)).tolist() == [0.75, 0.75]
    assert equal_error_rate(scores, genuine) == 0.5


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
