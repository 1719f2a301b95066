"""Paired differences, against McNemar's test and against simulations whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from faceproof.metrics.paired import Tally, differences
from tests.support.simulated_audits import failure_rates, simulated_pair


def discordant(only_before, only_after, people=110, both=10):
    """Independent pairs, of which so many are rejected by one model alone."""
    counts = (only_before, only_after, both, people - only_before - only_after - both)
    return tuple(Tally(np.repeat(errors, counts), np.ones(people)) for errors in ([1, 0, 1, 0], [0, 1, 1, 0]))


@pytest.mark.parametrize("only_before", [0, 1, 2, 5, 12])
def test_on_independent_pairs_a_difference_is_sure_where_mcnemars_exact_test_says_so(only_before):
    for only_after in range(1, 32):
        (difference,) = differences([discordant(only_before, only_after)])
        chance = stats.binomtest(only_after, only_before + only_after).pvalue
        if abs(chance - 0.05) > 0.006:  # Nearer to the border, the draws decide.
            assert (difference.low > 0 or difference.high < 0) == (chance < 0.05), only_after


def test_31_against_15_rejections_of_110_photos_are_no_draw_among_60_conditions():
    rng = np.random.default_rng(0)
    others = [tuple(Tally(rng.random(110) < 0.3, np.ones(110)) for _ in "ab") for _ in range(59)]
    assert differences([discordant(1, 17, both=14), *others])[0].low > 0


def test_more_comparisons_ask_for_more_evidence_unless_they_are_the_same():
    rng, pair = np.random.default_rng(0), discordant(0, 7)
    others = [tuple(Tally(rng.random(110) < 0.3, np.ones(110)) for _ in "ab") for _ in range(30)]
    assert differences([pair] * 31)[0].low > 0 > differences([pair, *others])[0].low


def test_the_interval_covers_the_true_change_though_each_persons_trials_go_together():
    rng, trials, covered = np.random.default_rng(0), np.full(60, 5), 0
    for _ in range(300):
        hardness = rng.random(60)
        before, after = rng.binomial(trials, hardness), rng.binomial(trials, hardness * (rng.random(60) < 0.8))
        (difference,) = differences([(Tally(before, trials), Tally(after, trials))])
        covered += difference.low <= -0.1 <= difference.high
    assert 0.93 < covered / 300 < 0.99


def test_models_that_never_differ_leave_the_doubt_of_the_rule_of_three():
    (difference,) = differences([discordant(0, 0, people=100)])
    assert (difference.low, difference.high, difference.people_needed(0.01)) == pytest.approx((-0.03, 0.03, 300))


def test_the_people_that_are_asked_for_show_the_difference_four_times_in_five():
    needed = differences([discordant(3, 6)])[0].people_needed(0.01)
    rng = np.random.default_rng(0)
    draws = rng.multinomial(needed, [3 / 110, 6 / 110, 101 / 110], 400)
    assert 0.72 < np.mean([stats.binomtest(b, a + b).pvalue < 0.05 for a, b, _ in draws]) < 0.95


def test_the_noise_of_a_threshold_is_its_deviation_over_many_samples():
    rng = np.random.default_rng(0)
    ledgers = [simulated_pair(rng, 110, 1, 1, deployed=False)[0].ledger for _ in range(150)]
    estimated = np.sqrt(np.mean([ledger.noise.deviation**2 for ledger in ledgers]))
    assert estimated == pytest.approx(np.std([ledger.threshold for ledger in ledgers]), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("deployed", [True, False])
def test_equal_models_fail_a_gate_at_most_one_time_in_twenty_and_a_worse_one_mostly(deployed):
    assert failure_rates(200, [0], 60, 2, 6, deployed=deployed)[0] <= 0.05
    assert failure_rates(20, [0.01], 60, 2, 6, deployed=deployed, loss=1.3)[0] >= 0.8
