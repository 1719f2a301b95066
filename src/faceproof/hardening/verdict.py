"""Say in plain sentences whether the second model of an audit is better than the first, or that it cannot be told."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import add

from faceproof.auditing.columns import key_of
from faceproof.auditing.keys import CLEAN_KEY, Key
from faceproof.auditing.results import ModelAudit
from faceproof.auditing.tallies import Measure
from faceproof.auditing.wording import change_words, label
from faceproof.metrics.paired import Difference, Tally, differences
from faceproof.report.wording import percent

# Both are shares of the genuine pairs. A change counts if it is sure and exceeds the first, and there is said to be
# none only if one as large as the second is ruled out.
_MIN_CHANGE, _MAX_UNSEEN_CHANGE = 0.01, 0.03
_MAX_FALSE_MATCH_FACTOR = 3  # Two faces under the same condition may match this many times as often as clean ones.
BETTER = "The hardened model is better."
_REMEDY = "Keep the original, or add faces and time."


def verdict_of(
    old: ModelAudit, new: ModelAudit, trained_kinds: Collection[str] = (), *, predicted: bool = False
) -> tuple[list[str], bool]:
    """Return the verdict's sentences, and whether the new model is surely worse.

    Only the conditions of `trained_kinds` count towards a gain, as the others would dilute it.
    """
    keys = old.ledger.conditions[1:]
    trained_keys = [key for key in keys if key[0] in trained_kinds] or keys
    (clean,), (overall,), (trained,) = (_changes([some], old, new) for some in ([CLEAN_KEY], keys, trained_keys))
    risky, risky_both = _false_match_rises(old, new, "fmr", 1), _false_match_rises(old, new, "fmr_both")
    worse = _rose(clean) or _rose(overall) or 2 * len(risky) > len(keys)

    if worse:
        opening = f"The hardened model is WORSE{' on unaltered faces' if _rose(clean) else ''}. {_REMEDY}"
    elif _fell(trained) and clean.high < _MAX_UNSEEN_CHANGE:
        opening = BETTER
    elif not _fell(trained) and trained.low > -_MAX_UNSEEN_CHANGE:
        opening = f"The hardened model is no better. {_REMEDY}"
    else:
        doubt = "has lost on unaltered faces, though it gained on degraded ones" if _fell(trained) else "is better"
        opening = (
            f"This audit of {clean.people} people cannot tell whether the hardened model {doubt}. Audit more people."
        )
    sentences = [
        opening,
        f"{'Predicted rejections' if predicted else 'Rejections'} of genuine pairs went {change_words(clean)} on "
        f"unaltered faces, and {change_words(overall)} on average over {len(keys)} conditions.",
    ]
    if len(trained_keys) < len(keys):
        sentences.append(f"Over the {len(trained_keys)} that it was trained on, they went {change_words(trained)}.")
    changes = {
        f"{label(key)} (from {percent(change.before)} to {percent(change.after)})": change
        for key, change in zip(keys, _changes([[key] for key in keys], old, new), strict=True)
    }
    for heading, named in (
        ("Rejections fell", [words for words, change in changes.items() if _fell(change)]),
        ("Rejections rose", [words for words, change in changes.items() if _rose(change)]),
        ("False matches rose", risky),
        ("False matches of two equally degraded faces rose", risky_both),
    ):
        if named:
            sentences.append(f"{heading} under these conditions: {'; '.join(named)}.")
    return sentences, bool(worse)


def _changes(sets: Sequence[Sequence[Key]], old: ModelAudit, new: ModelAudit) -> list[Difference]:
    """Return the change in rejections over each set of conditions, corrected for the number of sets."""

    def total(model: ModelAudit, keys: Sequence[Key]) -> Tally:
        return reduce(add, (model.ledger[Measure("fnmr", key)] for key in keys))

    return differences([(total(old, keys), total(new, keys)) for keys in sets])


def _rose(change: Difference) -> bool:
    return change.low > 0 and change.change > _MIN_CHANGE


def _fell(change: Difference) -> bool:
    return change.high < 0 and change.change < -_MIN_CHANGE


def _false_match_rises(old: ModelAudit, new: ModelAudit, rate: str, factor: int = _MAX_FALSE_MATCH_FACTOR) -> list[str]:
    """Name the conditions under which this rate surely rose, and exceeds `factor` times the original's clean rate."""
    (clean, _), *degraded = zip(old.overall_rows, new.overall_rows, strict=True)
    allowed = factor * clean.get("fmr_high", 0)  # Where the original recognised nobody, it had no false matches either.
    return [
        f"{label(key_of(after))} (to {percent(after[rate])})"
        for before, after in degraded
        if after.get(f"{rate}_low", 0) > max(before.get(f"{rate}_high", 0), allowed)
    ]
