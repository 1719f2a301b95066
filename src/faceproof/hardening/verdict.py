"""Say in plain sentences whether the second model of an audit is better than the first, or that it cannot be told."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from faceproof.auditing.results import CLEAN_KEY, Key, ModelAudit, key_of
from faceproof.auditing.wording import label
from faceproof.metrics.intervals import paired_difference
from faceproof.report.wording import percent

# Both are shares of the genuine pairs. A change counts if it is sure and exceeds the first, and there is said to be
# none only if one as large as the second is ruled out.
_MIN_CHANGE, _MAX_UNSEEN_CHANGE = 0.01, 0.03
_MAX_FALSE_MATCH_FACTOR = 3  # Two faces under the same condition may match this many times as often as clean ones.
_REMEDY = "Keep the original, or add faces and time."


class _Change(NamedTuple):
    """The share of genuine pairs that each model rejects, and the 95% interval of the second less the first."""

    before: float
    after: float
    low: float
    high: float

    @classmethod
    def over(cls, keys: Sequence[Key], old: ModelAudit, new: ModelAudit) -> "_Change":
        before, after = (np.mean([model.rejections[key] for key in keys], axis=0) for model in (old, new))
        pairs = old.genuine_pairs
        return cls(before.sum() / pairs.sum(), after.sum() / pairs.sum(), *paired_difference(before, after, pairs))

    @property
    def rose(self) -> bool:
        return self.low > 0 and self.after - self.before > _MIN_CHANGE

    @property
    def fell(self) -> bool:
        return self.high < 0 and self.before - self.after > _MIN_CHANGE

    def __str__(self) -> str:
        return f"from {percent(self.before)} to {percent(self.after)}"

    def with_interval(self) -> str:
        return f"{self} (a change of {100 * self.low:+.1f} to {100 * self.high:+.1f} points)"


def verdict_of(
    old: ModelAudit, new: ModelAudit, trained_kinds: Collection[str] = (), *, predicted: bool = False
) -> tuple[list[str], bool]:
    """Return the verdict's sentences, and whether the new model is surely worse.

    Only the conditions of `trained_kinds` count towards a gain, as the others would dilute it.
    """
    keys = [key for key in old.rejections if key != CLEAN_KEY]
    trained_keys = [key for key in keys if key[0] in trained_kinds] or keys
    clean, overall, trained = (_Change.over(some, old, new) for some in ([CLEAN_KEY], keys, trained_keys))
    risky, risky_both = _false_match_rises(old, new, "fmr", 1), _false_match_rises(old, new, "fmr_both")
    worse = clean.rose or overall.rose or 2 * len(risky) > len(keys)

    if worse:
        opening = f"The hardened model is WORSE{' on clean faces' if clean.rose else ''}. {_REMEDY}"
    elif trained.fell and clean.high < _MAX_UNSEEN_CHANGE:
        opening = "The hardened model is better."
    elif not trained.fell and trained.low > -_MAX_UNSEEN_CHANGE:
        opening = f"The hardened model is no better. {_REMEDY}"
    else:
        doubt = "has lost on clean faces, though it gained on degraded ones" if trained.fell else "is better"
        people = len(old.genuine_pairs)
        opening = f"This audit of {people} people cannot tell whether the hardened model {doubt}. Audit more people."
    sentences = [
        opening,
        f"{'Predicted rejections' if predicted else 'Rejections'} of genuine pairs went {clean.with_interval()} on "
        f"clean faces, and {overall.with_interval()} on average over {len(keys)} conditions.",
    ]
    if len(trained_keys) < len(keys):
        sentences.append(f"Over the {len(trained_keys)} that it was trained on, they went {trained.with_interval()}.")
    changes = {label(key): _Change.over([key], old, new) for key in keys}
    for heading, named in (
        ("Rejections fell", [f"{name} ({change})" for name, change in changes.items() if change.fell]),
        ("Rejections rose", [f"{name} ({change})" for name, change in changes.items() if change.rose]),
        ("False matches rose", risky),
        ("False matches of two equally degraded faces rose", risky_both),
    ):
        if named:
            sentences.append(f"{heading} under these conditions: {'; '.join(named)}.")
    return sentences, bool(worse)


def _false_match_rises(old: ModelAudit, new: ModelAudit, rate: str, factor: int = _MAX_FALSE_MATCH_FACTOR) -> list[str]:
    """Name the conditions under which this rate surely rose, and exceeds `factor` times the original's clean rate."""
    (clean, _), *degraded = zip(old.overall_rows, new.overall_rows, strict=True)
    allowed = factor * clean.get("fmr_high", 0)  # Where the original recognised nobody, it had no false matches either.
    return [
        f"{label(key_of(after))} (to {percent(after[rate])})"
        for before, after in degraded
        if after.get(f"{rate}_low", 0) > max(before.get(f"{rate}_high", 0), allowed)
    ]
