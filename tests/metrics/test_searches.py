import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve, top_k_accuracy_score

from faceproof.metrics import distractors, pair_scores
from faceproof.metrics.identification import search

seeds = st.integers(0, 10**6)


@given(seeds)
def test_the_cmc_is_scikit_learns_top_k_accuracy(seed):
    rng = np.random.default_rng(seed)
    people = rng.integers(0, 30, 80)
    scores = rng.normal(people[:, None] == np.arange(30), 1)
    expected = [top_k_accuracy_score(people, scores, k=k, labels=range(30)) for k in (1, 5, 20)]
    assert search(scores, people, np.arange(30)).cmc()[[0, 4, 19]] == pytest.approx(expected)


def test_a_tie_or_a_missing_face_counts_against_the_right_person():
    scores = np.array([[0.5, 0.5, 0.1], [0.2, 0.9, 0.7], [-np.inf] * 3])
    assert search(scores, np.array([0, 1, 1]), np.array([0, 1, 1])).rank.tolist() == [2, 1, np.inf]


@given(seeds)
def test_open_set_search_equals_the_thesis_equations(seed):
    rng = np.random.default_rng(seed)
    people = rng.integers(0, 20, 150)
    scores = np.round(rng.normal(2 * (people[:, None] == np.arange(10)), 1), 1)
    mated, rates = people < 10, [0.0]
    for threshold in np.unique(scores):
        if np.mean(scores[~mated].max(axis=1) >= threshold) <= 0.1:
            own = scores[mated, people[mated]]
            rates.append(np.mean((own >= threshold) & ((scores[mated] >= own[:, None]).sum(axis=1) == 1)))
    result = search(scores, people, np.arange(10))
    assert result.tpir_at(0.1) == pytest.approx(max(rates))
    assert result.tpir_at(0.001) is None


@pytest.mark.parametrize("tail", [10**6, 400])
def test_the_search_among_distractors_equals_brute_force(tail, monkeypatch):
    monkeypatch.setattr(distractors, "_BLOCK_SCORES", 2000)
    monkeypatch.setattr(distractors, "_TAIL", tail)
    rng, people = np.random.default_rng(0), np.arange(30) % 7
    # Small whole numbers give exact products, and many ties.
    probes = (rng.integers(-3, 4, (7, 8))[people] + rng.integers(-2, 3, (30, 8))).astype(np.float32)
    others = rng.integers(-4, 5, (900, 8)).astype(np.float32)
    probes[3] = others[5] = 0
    result = distractors.search_distractors(probes, people, others, [10, 100, 900])

    scores, mates = probes @ others.T, probes @ probes.T
    scores[3] = scores[:, 5] = mates[3] = mates[:, 3] = -np.inf
    assert sorted(map(tuple, result.trials)) == [
        (a, b) for a in range(30) for b in range(30) if a != b and a % 7 == b % 7
    ]
    for size, ranks in result.ranks.items():
        direct = np.array(
            [1 + (scores[a, :size] >= mates[a, b]).sum() if 3 not in (a, b) else 99 for a, b in result.trials]
        )
        assert np.minimum(ranks, 21).tolist() == np.minimum(direct, 21).tolist()
    genuine = mates[np.triu(people[:, None] == people, 1)]
    fpr, tpr, _ = roc_curve(
        np.arange(len(genuine) + scores.size) < len(genuine), np.r_[genuine, scores.ravel()].clip(-999)
    )
    assert result.curve_is_whole == (tail > scores.size)
    assert [result.curve.tar_at(far) for far in (1e-3, 5e-3)] == pytest.approx(
        [tpr[fpr <= far].max() for far in (1e-3, 5e-3)]
    )


@pytest.mark.parametrize("limit", [0, 10**9])
def test_pair_scores_are_dot_products_on_either_path(limit, monkeypatch):
    monkeypatch.setattr(pair_scores, "_GATHER_LIMIT", limit)
    rng = np.random.default_rng(0)
    vectors, pairs = rng.normal(size=(700, 257)).astype(np.float32), rng.integers(0, 700, (9001, 2))
    vectors[13] = 0
    expected = np.where((pairs == 13).any(axis=1), -np.inf, (vectors @ vectors.T)[tuple(pairs.T)])
    np.testing.assert_allclose(pair_scores.pair_scores(vectors, pairs), expected, atol=1e-3)
    with pytest.raises(IndexError):
        pair_scores.pair_scores(vectors, np.array([[0, 700]]))
