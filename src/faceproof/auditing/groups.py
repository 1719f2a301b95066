"""Sentences on how a model treats the groups of each split."""

from faceproof.auditing.columns import Row
from faceproof.auditing.keys import CLEAN_KEY, MEAN_KEY
from faceproof.auditing.results import ModelAudit
from faceproof.auditing.tallies import Measure
from faceproof.auditing.wording import listed
from faceproof.report.wording import percent, with_interval

_MIN_PEOPLE = 10  # A smaller group is named as the worst only if its rate is surely too high.


def worst_group(model: ModelAudit, rows: list[Row], max_fnmr: float) -> Row | None:
    """Return the unaltered row of a split's group with the most rejections, or None if all groups are too small."""
    return max(_judged(model, rows, max_fnmr), key=lambda row: (row["fnmr"], row["fnmr_high"]), default=None)


def groups_beyond(model: ModelAudit, max_fnmr: float) -> list[str]:
    """Name the groups whose unaltered genuine pairs are surely rejected more often than `max_fnmr`."""
    rows = (row for rows in model.clean_rows_by_split.values() for row in rows)
    return [f"{row['split']} “{row['group']}”" for row in rows if row.get("fnmr_low", 0) > max_fnmr]


def group_findings(model: ModelAudit, max_fnmr: float) -> list[str]:
    """Return some sentences for each split."""
    return [
        " ".join([*_rejections(model, split, rows, max_fnmr), *_false_matches(rows)])
        for split, rows in model.clean_rows_by_split.items()
    ]


def _judged(model: ModelAudit, rows: list[Row], max_fnmr: float) -> list[Row]:
    return [row for row in rows if _people(model, row) >= _MIN_PEOPLE or row.get("fnmr_low", 0) > max_fnmr]


def _people(model: ModelAudit, row: Row) -> int:
    return model.ledger[Measure("fnmr", CLEAN_KEY, row["split"], row["group"])].people


def _rejections(model: ModelAudit, split: str, rows: list[Row], max_fnmr: float) -> list[str]:
    judged, worst = _judged(model, rows, max_fnmr), worst_group(model, rows, max_fnmr)
    if worst is None:
        return [f"By {split}, the sample is too small to name a worst group: none has {_MIN_PEOPLE} people."]
    best = min(judged, key=lambda row: row["fnmr_high"])
    rate = with_interval(worst, "fnmr")
    if not worst["fnmr_count"]:
        sentences = [f"By {split}, no group has an unaltered pair rejected: “{worst['group']}” has {rate}."]
    else:
        sentences = [f"By {split}, the worst group is “{worst['group']}”: {rate} of its unaltered pairs are rejected."]
        if worst["fnmr_low"] > best["fnmr_high"]:
            sentences.append(f"That is surely more than for “{best['group']}”, with {with_interval(best, 'fnmr')}.")
        elif len(judged) > 1:
            sentences.append("The sample is too small to be sure that the groups differ.")
    if others := [f"“{row['group']}”" for row in judged if row is not worst and row["fnmr"] > max_fnmr]:
        sentences.append(f"Rejections also pass {percent(max_fnmr)} for {listed(others)}.")
    if len(judged) > 1 and Measure("fnmr", MEAN_KEY) in model.ledger.counts:
        means = {row["group"]: model.ledger[Measure("fnmr", MEAN_KEY, split, row["group"])].rate for row in judged}
        group, overall = max(means, key=means.__getitem__), model.ledger[Measure("fnmr", MEAN_KEY)].rate
        if means[group] > overall:
            rates = f"{percent(means[group])} against {percent(overall)} for everyone"
            sentences.append(f"On average over the conditions, “{group}” fares worst, with {rates}.")
    if small := [f"“{row['group']}”" for row in rows if row not in judged]:
        sentences.append(f"Too few people are in {listed(small)} to judge.")
    return sentences


def _false_matches(rows: list[Row]) -> list[str]:
    measured = [row for row in rows if row.get("fmr") is not None]
    if not measured:
        return []
    worst, best = max(measured, key=lambda row: row["fmr_low"]), min(measured, key=lambda row: row["fmr_high"])
    if worst["fmr_low"] <= best["fmr_high"]:
        return []
    return [
        f"False matches are {with_interval(worst, 'fmr')} within “{worst['group']}”, and "
        f"{with_interval(best, 'fmr')} within “{best['group']}”."
    ]
