"""Compare error rates that were measured on the same people, many at once, by resampling those people.

If two models are equal, each person's difference between them is as likely to have the other sign. So signs are drawn
at random, and a difference is sure only if it exceeds the largest of all comparisons in 95% of the draws (Westfall and
Young's maximum statistic). For one comparison of independent pairs, that is McNemar's exact test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faceproof.metrics.verification import NEEDED_ERRORS, allowed_errors

_RESAMPLES, _RESAMPLES_PER_BLOCK = 10_000, 1000
_CONFIDENCE = 0.95
_SURE_DEVIATIONS, _POWER_DEVIATIONS = 1.96, 0.84  # A true change of their sum is found four times in five.
_MIN_TAIL = 12  # The slope of the impostor scores' tail is measured on at least this many.


@dataclass(frozen=True, eq=False)
class Tally:
    """One model's errors and trials, as counts (people,) for each person.

    Attributes:
        sides: The number of people in a trial. An impostor pair has two, and is counted for both.
        threshold_errors: If the threshold was set on the same people, how many errors each adds by moving it.
    """

    errors: np.ndarray
    trials: np.ndarray
    sides: int = 1
    threshold_errors: np.ndarray | float = 0.0

    def __add__(self, other: "Tally") -> "Tally":
        moved = self.threshold_errors + other.threshold_errors
        return Tally(self.errors + other.errors, self.trials + other.trials, self.sides, moved)

    @property
    def rate(self) -> float:
        return float(self.errors.sum() / max(self.trials.sum(), 1))

    @property
    def people(self) -> int:
        return int(np.count_nonzero(self.trials))


@dataclass(frozen=True)
class Difference:
    """Two rates, and an interval for the second less the first. All intervals of one call hold together at 95%."""

    before: float
    after: float
    low: float
    high: float
    people: int
    detectable: float  # These people would show a change of this size four times in five.

    @property
    def change(self) -> float:
        return self.after - self.before

    def people_needed(self, smallest: float) -> int:
        """Estimate how many people would show the change that was seen, or else one of the size `smallest`."""
        size = max(abs(self.change), smallest)
        return int(max(self.people * (self.detectable / size) ** 2, NEEDED_ERRORS / size, 1.5 * self.people))


def differences(pairs: Sequence[tuple[Tally, Tally]]) -> list[Difference]:
    """Compare each pair of tallies, and correct for the number of comparisons. All must list the same people."""
    if not pairs:
        return []
    shares = np.array([_shares_of_change(*pair) for pair in pairs])
    lengths = np.linalg.norm(shares, axis=1)
    critical = _critical_value((shares[lengths > 0] / lengths[lengths > 0, None]).astype(np.float32))
    results = []
    for (before, after), length in zip(pairs, lengths.tolist(), strict=True):
        change, deviation = after.rate - before.rate, before.sides * length
        reach = critical * deviation
        people = min(before.people, after.people)
        if not people:
            reach = 2.0
        elif abs(change) <= reach:  # Where no pair differed, a pair that was not drawn still might.
            reach = max(reach, NEEDED_ERRORS * before.sides / float(before.trials.sum()))
        low, high = max(change - reach, -1.0), min(change + reach, 1.0)
        detectable = (max(critical, _SURE_DEVIATIONS) + _POWER_DEVIATIONS) * deviation
        results.append(Difference(before.rate, after.rate, low, high, people, detectable))
    return results


def _shares_of_change(before: Tally, after: Tally) -> np.ndarray:
    """Return what each person adds to the change of the rate."""

    def shares(tally: Tally) -> np.ndarray:
        # Two models compare different impostor pairs if they miss different faces, so those count against their rate.
        expected = tally.rate * tally.trials if tally.sides == 2 else 0
        return (tally.errors - expected + tally.threshold_errors) / max(tally.trials.sum(), 1)

    return shares(after) - shares(before)


def _critical_value(shares: np.ndarray) -> float:
    """Return the number of deviations that chance rarely exceeds in any row. Each row has a length of 1."""
    rng, largest = np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _RESAMPLES_PER_BLOCK):
        signs = 2 * rng.integers(0, 2, (shares.shape[1], _RESAMPLES_PER_BLOCK), np.int8).astype(np.float32) - 1
        largest.append(np.abs(shares @ signs).max(axis=0, initial=0))
    return float(np.quantile(np.concatenate(largest), _CONFIDENCE, method="higher")) * (1 + 1e-5)  # A tie is not sure.


class ThresholdNoise(NamedTuple):
    """How much a threshold that was set on some impostor pairs depends on the choice of their people."""

    deviation: float  # This is the threshold's standard deviation.
    shares: np.ndarray  # This unit vector (people,) says how much each person raises the threshold.

    @classmethod
    def of(cls, scores: np.ndarray, first: np.ndarray, second: np.ndarray, fmr: float, people: int) -> "ThresholdNoise":
        """Estimate it from the finite impostor scores (N,) and the codes (N,) of their two people."""
        matches = max(allowed_errors(fmr, len(scores)), 1)
        count = min(max(2 * matches, _MIN_TAIL), len(scores) - 1)
        if count < 1:
            return cls(0.0, np.zeros(people))
        order = np.argpartition(-scores, count)
        tail = order[:count][np.argsort(-scores[order[:count]])]
        # In an exponential tail, the threshold falls by one step whenever the false matches grow e-fold. The highest
        # scores are left out of the estimate, as they may come from wrong labels.
        upper = count // 4
        step = float(scores[tail[upper]] - scores[order[count]]) / np.log((count + 0.5) / (upper + 0.5))
        pairs = np.bincount(first, minlength=people) + np.bincount(second, minlength=people)
        matched = np.bincount(np.r_[first[tail[:matches]], second[tail[:matches]]], minlength=people)
        surplus = matched - pairs * matches / len(scores)
        variance = max(float(surplus @ surplus) - matches, matches)  # The sum of squares has each match twice.
        return cls(step * variance**0.5 / matches, surplus / (np.linalg.norm(surplus) or 1))

    def errors(self, genuine_scores: np.ndarray, threshold: float) -> float:
        """Return how many more of these pairs are rejected if the threshold rises by one deviation."""
        return float(np.sum(np.abs(genuine_scores - threshold) < 2 * self.deviation) / 4)
