"""Rates with 95% intervals. The bootstrap resamples people and not trials, as one person's trials fail together."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

_RESAMPLES = 400
_TAIL = 0.025


@dataclass(frozen=True)
class Rate:
    """`count` events in `total` trials, and the bounds of the 95% interval of their share."""

    count: int
    total: int
    low: float
    high: float

    @property
    def value(self) -> float | None:
        return self.count / self.total if self.total else None


def rate_with_interval(events: np.ndarray, first: np.ndarray, second: np.ndarray | None = None) -> Rate:
    """Return the share of trials in which an event happened, with its 95% interval.

    A bootstrap cannot see what never happened. So the interval is at least the exact binomial one, and allows for a
    kind of person, or pair of people, too rare to be in the sample. With no event at all, that is the rule of three.

    Args:
        events: A boolean (N,) for each trial.
        first: The integer code (N,) of each trial's person.
        second: The code (N,) of the second person, for trials that compare two.
    """
    from scipy import special

    count, total = int(events.sum()), len(events)
    if total == 0:
        return Rate(0, 0, 0.0, 1.0)
    second = first if second is None else second
    present = np.bincount(np.concatenate([first, second])) > 0
    codes = np.cumsum(present) - 1
    first, second = codes[first], codes[second]
    people = int(present.sum())

    trials = _count_by_people(first, second, people)
    distinct_pairs = (((trials + trials.T) != 0).sum() + np.count_nonzero(trials.diagonal())) / 2
    unseen_share = float(1 - (2 * _TAIL) ** (1 / distinct_pairs))
    value = count / total
    low, high = value * (1 - unseen_share), value + (1 - value) * unseen_share
    if count in (0, total):
        return Rate(count, total, low, high)

    counts = _resampled_sums(_count_by_people(first[events], second[events], people))
    totals = _resampled_sums(trials)
    bootstrap = np.quantile(counts[totals > 0.5] / totals[totals > 0.5], [_TAIL, 1 - _TAIL])
    exact = special.betaincinv([count, count + 1], [total - count + 1, total - count], [_TAIL, 1 - _TAIL])
    low, high = min(bootstrap[0], exact[0], low), max(bootstrap[1], exact[1], high)
    return Rate(count, total, float(max(0, low)), float(min(1, high)))


def _count_by_people(first: np.ndarray, second: np.ndarray, people: int) -> Any:
    """Count the trials of each pair of people in a table (people, people), which is sparse if most have none."""
    from scipy import sparse

    if len(first) * 20 > people**2:
        return np.bincount(first * people + second, minlength=people**2).reshape(people, -1).astype(np.float32)
    return sparse.csr_array((np.ones(len(first), np.float32), (first, second)), shape=(people, people))


def _resampled_sums(table: Any) -> np.ndarray:
    """Sum a table (people, people) in each bootstrap resample."""
    weights = _draws(table.shape[0])
    # A pair of two people counts as often as both were drawn, and a person's own pair as often as they were.
    return (table @ weights * weights).sum(axis=0) - table.diagonal() @ (weights**2 - weights)


def worst_to_geometric_mean(rates: list[Rate]) -> float | None:
    """Divide the worst group's rate by the geometric mean of all. A group without errors counts as half an error."""
    measured = [rate for rate in rates if rate.total]
    if len(measured) < 2:
        return None
    values = np.array([max(rate.count, 0.5) / rate.total for rate in measured])
    worst = max(rate.count / rate.total for rate in measured)
    return max(1.0, float(worst / np.exp(np.log(values).mean())))


@lru_cache(maxsize=64)
def _draws(people: int) -> np.ndarray:
    """Return how often each person is drawn in each resample, as (people, resamples)."""
    drawn = np.random.default_rng(0).integers(0, people, (_RESAMPLES, people))
    return np.stack([np.bincount(row, minlength=people) for row in drawn], axis=1).astype(np.float32)
