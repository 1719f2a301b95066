"""Rates with their counts and a 95% interval that resamples people, as one person's pairs fail together."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_RESAMPLES = 400
_TAIL = 0.025


@dataclass(frozen=True)
class Rate:
    count: int
    total: int
    low: float
    high: float

    @property
    def value(self) -> float | None:
        return self.count / self.total if self.total else None


def people_rate(events: np.ndarray, first: np.ndarray, second: np.ndarray | None = None) -> Rate:
    """The share of trials that are `events`, where each trial is of one person, or of two (integer codes).

    Resampling cannot see what never happened, so the interval is at least the exact binomial one, and allows for a
    kind of person (or pair of people) too rare to be in the sample. With no event at all, that is the rule of three.
    """
    from scipy import sparse, special

    count, total = int(events.sum()), len(events)
    if total == 0:
        return Rate(0, 0, 0.0, 1.0)
    second = first if second is None else second
    present = np.bincount(np.concatenate([first, second])) > 0
    codes, people = np.cumsum(present) - 1, int(present.sum())
    first, second = codes[first], codes[second]

    def by_people(rows: np.ndarray, columns: np.ndarray) -> "np.ndarray | sparse.csr_array":
        if len(rows) * 20 > people**2:
            return np.bincount(rows * people + columns, minlength=people**2).reshape(people, -1).astype(np.float32)
        return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(people, people))

    trials = by_people(first, second)
    units = (((trials + trials.T) != 0).sum() + np.count_nonzero(trials.diagonal())) / 2
    unseen, value = float(1 - (2 * _TAIL) ** (1 / units)), count / total
    least = Rate(count, total, value * (1 - unseen), value + (1 - value) * unseen)
    if count in (0, total):
        return least

    weights = _draws(people)  # (people, resamples)
    # A pair of two people counts as often as both were drawn, and a person's own pair as often as they were.
    hits, totals = (
        (table @ weights * weights).sum(axis=0) - table.diagonal() @ (weights**2 - weights)
        for table in (by_people(first[events], second[events]), trials)
    )
    low, high = np.quantile(hits[totals > 0.5] / totals[totals > 0.5], [_TAIL, 1 - _TAIL])
    exact = special.betaincinv([count, count + 1], [total - count + 1, total - count], [_TAIL, 1 - _TAIL])
    return Rate(
        count, total, float(max(0, min(low, exact[0], least.low))), float(min(1, max(high, exact[1], least.high)))
    )


def worst_to_geometric_mean(rates: list[Rate]) -> float | None:
    """The worst group's rate over the geometric mean of all. A group without errors counts as having half of one."""
    measured = [rate for rate in rates if rate.total]
    if len(measured) < 2:
        return None
    values = np.array([max(rate.count, 0.5) / rate.total for rate in measured])
    worst = max(rate.count / rate.total for rate in measured)
    return max(1.0, float(worst / np.exp(np.log(values).mean())))


@lru_cache(maxsize=64)
def _draws(people: int) -> np.ndarray:
    drawn = np.random.default_rng(0).integers(0, people, (_RESAMPLES, people))
    return np.stack([np.bincount(row, minlength=people) for row in drawn], axis=1).astype(np.float32)
