import numpy as np
import pytest
from scipy.stats import binomtest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import faceproof as fp
from faceproof.metrics.intervals import Rate, rate_with_interval, worst_to_geometric_mean
from tests.support.photos import grace, variant


def test_with_one_trial_a_person_the_interval_is_near_the_exact_binomial_one():
    rate, exact = rate_with_interval(np.arange(400) < 40, np.arange(400)), binomtest(40, 400).proportion_ci()
    assert (rate.value, rate.count, rate.total) == (0.1, 40, 400)
    assert (rate.low, rate.high) == pytest.approx((exact.low, exact.high), abs=0.006)


def test_more_photos_of_the_same_people_do_not_narrow_the_interval():
    people = np.repeat(np.arange(40), 50)
    rate = rate_with_interval(people < 10, people)
    assert rate.high - rate.low > 0.23  # 2,000 independent trials would give 0.04


def test_intervals_of_pairs_cover_the_true_rate_when_some_people_match_many():
    rng, (first, second), covered = np.random.default_rng(0), np.triu_indices(80, 1), 0
    for _ in range(100):
        proneness = rng.gamma(2, 0.5, 80)  # its mean is 1
        rate = rate_with_interval(rng.random(len(first)) < 0.03 * proneness[first] * proneness[second], first, second)
        covered += rate.low <= 0.03 <= rate.high
    assert covered >= 90


def test_no_error_gives_a_bound_by_the_rule_of_three_on_people():
    rate = rate_with_interval(np.zeros(3000, bool), np.repeat(np.arange(300), 10))
    assert (rate.value, rate.low, rate.high) == (0, 0, pytest.approx(3 / 300, rel=0.01))
    assert rate_with_interval(np.zeros(0, bool), np.zeros(0, int)).value is None


def test_more_errors_never_lower_the_upper_bound():
    bounds = [rate_with_interval(np.arange(1000) < errors, np.arange(1000) % 38).high for errors in (0, 1, 5, 40, 400)]
    assert bounds == sorted(bounds)


def test_the_worst_group_is_set_against_the_geometric_mean():
    assert worst_to_geometric_mean([Rate(count, 1000, 0, 1) for count in (1, 10, 100)]) == pytest.approx(10)
    assert worst_to_geometric_mean([Rate(0, 100, 0, 1), Rate(8, 100, 0, 1)]) == pytest.approx(4)
    assert worst_to_geometric_mean([Rate(0, 100, 0, 1)] * 2) == 1


@pytest.mark.parametrize("grey", [False, True])
def test_psnr_and_ssim_are_scikit_images(grey):
    first, second = (photo[..., 0] if grey else photo for photo in (grace(), variant(grace(), 0)))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": None if grey else 2}
    assert fp.psnr(first, second) == pytest.approx(peak_signal_noise_ratio(first, second))
    assert fp.ssim(first, second) == pytest.approx(structural_similarity(first, second, **options), abs=1e-6)
    assert (fp.psnr(first, first), fp.ssim(first, first)) == (np.inf, pytest.approx(1))
