"""Whether the second model of an audit is better than the first, in plain sentences."""

from collections.abc import Collection, Sequence
from statistics import fmean

from faceproof.auditing.results import MAPS, Row, key_of
from faceproof.auditing.wording import label
from faceproof.report.wording import percent

_NOTICEABLE = 0.02  # of the genuine pairs; and at least
_LEAST_PAIRS = 2
_ENOUGH_PAIRS = 200
_REMEDY = "Keep the original, or add faces and time."


def judge(rows: Sequence[Row], aims: Collection[str] = ()) -> tuple[list[str], bool]:
    """The sentences, and whether it is worse on clean faces or over all conditions.

    A gain counts on the kinds of condition that were the `aims`, as the others would dilute it.
    """
    rows = [row for row in rows if not row["split"] and row["condition"] not in MAPS]
    clean, *degraded = zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=True)
    aimed = [pair for pair in degraded if pair[0]["condition"] in aims] or degraded
    (before, after), (aimed_before, aimed_after) = (
        [fmean(pair[side]["fnmr"] for pair in pairs) for side in (0, 1)] for pairs in (degraded, aimed)
    )
    step = max(_NOTICEABLE, (_LEAST_PAIRS - 0.5) / clean[0]["fnmr_total"])
    lost = [pair for pair in degraded if pair[1]["fnmr"] > pair[0]["fnmr"] + step]
    gained = [pair for pair in degraded if pair[1]["fnmr"] < pair[0]["fnmr"] - step]
    clean_is_worse = clean[1]["fnmr"] > clean[0]["fnmr"] + step
    # A model that recognises nobody lets no stranger in either, so its clean rate is the least that is allowed.
    risky = [
        new for old, new in degraded if (new["fmr_low"] or 0) > max(one["fmr_high"] or 0 for one in (old, clean[0]))
    ]
    worse = clean_is_worse or after > before + _NOTICEABLE / 2 or 2 * len(risky) > len(degraded)

    if worse:
        opening = f"The hardened model is WORSE{' on clean faces' * clean_is_worse}. {_REMEDY}"
    elif aimed_before - aimed_after > step / len(aimed) ** 0.5:
        opening = "The hardened model is better."
    else:
        opening = f"The hardened model is no better. {_REMEDY}"
    sentences = [
        opening,
        f"Genuine pairs rejected, before and after: {_change(*clean)} when clean, and {percent(before)} to "
        f"{percent(after)} on average over {len(degraded)} conditions.",
    ]
    if len(aimed) < len(degraded):
        sentences.append(
            f"Over the {len(aimed)} that it trained on: {percent(aimed_before)} to {percent(aimed_after)}."
        )
    for word, pairs in (("better", gained), ("worse", lost)):
        if changes := "; ".join(f"{label(key_of(old))} ({_change(old, new)})" for old, new in pairs):
            sentences.append(f"It is {word} with: {changes}.")
    if (pairs_each := clean[0]["fnmr_total"]) < _ENOUGH_PAIRS:
        sentences.append(f"With only {pairs_each} genuine pairs, the change in any one condition may be chance.")
    if risky:
        rates = "; ".join(f"{label(key_of(row))} ({percent(row['fmr'])})" for row in risky)
        sentences.append(f"Strangers match more often with: {rates}.")
    return sentences, worse


def _change(old: Row, new: Row) -> str:
    return f"{percent(old['fnmr'])} to {percent(new['fnmr'])}"
