"""Say in plain sentences whether the second model of an audit is better than the first."""

from collections.abc import Collection, Sequence
from statistics import fmean

from faceproof.auditing.results import MAPS, Row, key_of
from faceproof.auditing.wording import label
from faceproof.report.wording import percent

# A change counts if it exceeds this share of the genuine pairs, and concerns at least this many of them.
_MIN_CHANGE, _MIN_CHANGED_PAIRS = 0.02, 2
_RELIABLE_PAIRS = 200
_REMEDY = "Keep the original, or add faces and time."


def verdict_of(rows: Sequence[Row], trained_kinds: Collection[str] = ()) -> tuple[list[str], bool]:
    """Return the verdict's sentences, and whether the second model is worse on clean faces or over all conditions.

    `rows` holds the original's results, clean faces first, and then the hardened model's in the same order. Only the
    conditions of `trained_kinds` count towards a gain, as the others would dilute it.
    """
    rows = [row for row in rows if not row["split"] and row["condition"] not in MAPS]
    (old_clean, new_clean), *degraded = zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=True)
    trained = [(old, new) for old, new in degraded if old["condition"] in trained_kinds] or degraded
    before, after = _mean_rates(degraded)
    trained_before, trained_after = _mean_rates(trained)
    genuine_pairs = old_clean["fnmr_total"]
    margin = max(_MIN_CHANGE, (_MIN_CHANGED_PAIRS - 0.5) / genuine_pairs)
    gained = [(old, new) for old, new in degraded if new["fnmr"] < old["fnmr"] - margin]
    lost = [(old, new) for old, new in degraded if new["fnmr"] > old["fnmr"] + margin]
    # Where the original recognised nobody it had no false matches either, so its clean rate is always allowed.
    clean_fmr = old_clean["fmr_high"] or 0
    risky = [new for old, new in degraded if (new["fmr_low"] or 0) > max(old["fmr_high"] or 0, clean_fmr)]
    clean_is_worse = new_clean["fnmr"] > old_clean["fnmr"] + margin
    worse = clean_is_worse or after > before + _MIN_CHANGE / 2 or 2 * len(risky) > len(degraded)

    if clean_is_worse:
        opening = f"The hardened model is WORSE on clean faces. {_REMEDY}"
    elif worse:
        opening = f"The hardened model is WORSE. {_REMEDY}"
    elif trained_before - trained_after > margin / len(trained) ** 0.5:
        opening = "The hardened model is better."
    else:
        opening = f"The hardened model is no better. {_REMEDY}"
    sentences = [
        opening,
        f"Rejections of genuine pairs went {_change(old_clean['fnmr'], new_clean['fnmr'])} on clean faces, and "
        f"{_change(before, after)} on average over {len(degraded)} conditions.",
    ]
    if len(trained) < len(degraded):
        change = _change(trained_before, trained_after)
        sentences.append(f"Over the {len(trained)} that it was trained on, they went {change}.")
    for verb, pairs in (("fell", gained), ("rose", lost)):
        if changes := [f"{label(key_of(old))} ({_change(old['fnmr'], new['fnmr'])})" for old, new in pairs]:
            sentences.append(f"Rejections {verb} under these conditions: {'; '.join(changes)}.")
    if genuine_pairs < _RELIABLE_PAIRS:
        sentences.append(f"With only {genuine_pairs} genuine pairs, the change in any one condition may be chance.")
    if rates := [f"{label(key_of(row))} (to {percent(row['fmr'])})" for row in risky]:
        sentences.append(f"False matches rose under these conditions: {'; '.join(rates)}.")
    return sentences, worse


def _mean_rates(pairs: Sequence[tuple[Row, Row]]) -> tuple[float, float]:
    return fmean(old["fnmr"] for old, _ in pairs), fmean(new["fnmr"] for _, new in pairs)


def _change(before: float, after: float) -> str:
    return f"from {percent(before)} to {percent(after)}"
