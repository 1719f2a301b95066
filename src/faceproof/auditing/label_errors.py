"""Find the pairs of photos whose labels are likely to be wrong."""

from statistics import NormalDist

import numpy as np

from faceproof.auditing.results import NotablePair
from faceproof.auditing.sampling import Design

_MAX_LABEL_ERRORS = 12
# No label is doubted if more than this share of clean genuine pairs is rejected at a false match rate of 0.01,
_MAX_MISS_RATE = 0.25
# or if the suspects are more than this share of the number of genuine pairs.
_MAX_SUSPECT_SHARE = 0.05


def label_errors(design: Design, clean: np.ndarray) -> list[NotablePair]:
    """Find strangers who are as alike as most genuine pairs, and genuine pairs as far apart as most strangers.

    Where such pairs are common, they show a weak model or hard photos, and say nothing of the labels.
    """
    same, finite = design.same, np.isfinite(clean)
    strangers = clean[~same & finite]
    # The audit's threshold is of no use here, because in a small set a wrong label is what sets it.
    if np.mean(clean[same & finite] < np.quantile(strangers, 0.99, method="lower")) > _MAX_MISS_RATE:
        return []
    # Among a million impostor pairs, some look-alikes are to be expected.
    by_chance = strangers.mean() + strangers.std() * NormalDist().inv_cdf(1 - 0.1 / len(strangers))
    alike = max(np.median(clean[same & finite]), by_chance)
    unlike = np.quantile(strangers, 0.95)
    suspects = []
    for mask, sign, remark in (
        (~same & (clean >= alike), -1, "Two names, but as alike as one person's photos"),
        (same & finite & (clean < unlike), 1, "One name, but as unlike as strangers"),
    ):
        if mask.sum() > max(3, _MAX_SUSPECT_SHARE * same.sum()):
            continue
        for probe, reference in np.argwhere(mask)[np.argsort(sign * clean[mask])][: _MAX_LABEL_ERRORS // 2]:
            score = float(clean[probe, reference])
            suspects.append(NotablePair(int(design.probes[probe]), int(design.references[reference]), score, remark))
    return suspects
