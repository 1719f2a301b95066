"""Find the people whom a labelled set files under two names."""

import numpy as np

from faceproof.metrics.all_pairs import all_pairs_curve, upper_blocks

# No stranger lies this many times as far above the median as one pair in a hundred does, even among millions of pairs.
_ALIAS_DISTANCE, _RARE_RATE = 3, 0.01
_GENUINE_BELOW_ALIAS, _MAX_ALIAS_SHARE = 0.1, 0.01


def without_aliases(embeddings: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Return the labels (N,) with one number for a person who is filed under two names, as a few are in LFW.

    Their pairs would otherwise set the thresholds of the lowest rates. Two names count as one person only if two of
    their photos are as alike as most genuine pairs, and far more alike than any two strangers of so large a set.
    """
    curve = all_pairs_curve(embeddings, people)
    if not curve.genuines or not curve.impostors:
        return people
    median, high = curve.thresholds[np.searchsorted(curve.fmr, [0.5, _RARE_RATE]).clip(min=1)]
    typical = curve.thresholds[max(1, int(np.searchsorted(-curve.fnmr, -_GENUINE_BELOW_ALIAS)))]
    limit, merged = max(typical, median + _ALIAS_DISTANCE * (high - median)), people.copy()
    for rows, columns, is_new in upper_blocks(len(people)):
        is_alias = (
            is_new & (embeddings[rows] @ embeddings[columns].T >= limit) & (people[rows, None] != people[columns])
        )
        for row, column in np.argwhere(is_alias) + rows.start:
            merged[merged == merged[column]] = merged[row]
    # If that happens to many, it shows a weak model and not wrong labels.
    return merged if len(set(merged)) >= (1 - _MAX_ALIAS_SHARE) * len(set(people)) else people
