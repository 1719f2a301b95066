"""The rates that every kind of audit measures, as columns of its results."""

import numpy as np

from faceproof.auditing.columns import Row
from faceproof.auditing.tallies import Trials
from faceproof.metrics.intervals import Rate, rate_with_interval


def rate_columns(name: str, events: np.ndarray, *people: np.ndarray) -> Row:
    """Return the columns of the rate `name`, from a boolean for each trial and the people whom it involves."""
    rate = rate_with_interval(events, *people)
    if not rate.total:
        return {f"{name}_count": 0, f"{name}_total": 0}
    return {name: rate.value} | {f"{name}_{part}": value for part, value in vars(rate).items()}


def rate_in(row: Row, name: str) -> Rate:
    return Rate(row[f"{name}_count"], row[f"{name}_total"], row.get(f"{name}_low", 0), row.get(f"{name}_high", 1))


def miss_rates(genuine: Trials, threshold: float) -> Row:
    """Return the columns for genuine pairs. `fnmr` counts a pair without a face as rejected, as a user would."""
    scores, (people,) = genuine
    rejected = scores < np.float64(threshold)
    compared = scores > -np.inf
    return rate_columns("fnmr", rejected, people) | rate_columns("fnmr_with_face", rejected[compared], people[compared])


def false_match_rate(impostor: Trials, threshold: float) -> Row:
    """Return the columns for impostor pairs. Pairs without a face are left out, or a model would look safe for them."""
    compared = impostor.scores > -np.inf
    accepted = impostor.scores[compared] >= np.float64(threshold)
    return rate_columns("fmr", accepted, *(side[compared] for side in impostor.people))
