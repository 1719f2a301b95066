"""An audit's findings in plain sentences, worst first."""

from faceproof.auditing.results import CLEAN_KEY, MAPS, AuditResults, ModelAudit, Row, key_of
from faceproof.auditing.video_suite import BLURRED, SHARP, STRANGERS
from faceproof.auditing.wording import label, phrase
from faceproof.report.wording import percent, title, with_interval

_SLIGHT = 0.05  # more genuine pairs rejected than on clean photos
_GRAVE = 3  # times the false matches of clean photos
_RATE_NAMES = {"fnmr": "rejected genuine pairs", "fmr": "false matches"}


def overall_rows(model: ModelAudit) -> list[Row]:
    """A row for each condition, region and level: no groups, no cells of the map, no means."""
    rows = (row for row in model.rows if not row["split"] and row["level"] is not None)
    return [row for row in rows if row["condition"] not in MAPS]


def worst_of_each_kind(model: ModelAudit, *, by_accuracy: bool) -> list[Row]:
    """The worst first."""
    rows = [row for row in overall_rows(model) if key_of(row) != CLEAN_KEY]
    worst: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: (row["accuracy"],) if by_accuracy else (-row["fnmr"], row["accuracy"])):
        worst.setdefault(row["condition"], row)
    return list(worst.values())


def findings(results: AuditResults, model: ModelAudit) -> list[str]:
    clean = model.rows[0]
    if results.suite == "video":
        return _of_videos(model)
    return _of_suite(model, clean) if results.suite else _in_service(model, clean) + _of_groups(model)


def baseline(results: AuditResults, model: ModelAudit) -> str:
    clean = model.rows[0]
    if results.suite:
        return f"On clean crops, {model.name} has an accuracy of {with_interval(clean, 'accuracy')}."
    return (
        f"On clean photos, {model.name} rejects {with_interval(clean, 'fnmr')} of genuine pairs and accepts "
        f"{with_interval(clean, 'fmr')} of impostor pairs."
    )


def comparison(results: AuditResults) -> list[str]:
    """Each further model against the first, where their intervals do not overlap."""
    first, *others = results.models
    figure, sign = ("accuracy", -1) if results.suite else ("fnmr", 1)
    sentences = []
    for other in others:
        rows = list(zip(overall_rows(first), overall_rows(other), strict=True))
        lower = sum(b[f"{figure}_high"] < a[f"{figure}_low"] for a, b in rows)
        higher = sum(b[f"{figure}_low"] > a[f"{figure}_high"] for a, b in rows)
        better, worse = (lower, higher)[::sign]
        what = "accuracy" if results.suite else "rejected genuine pairs, each at its own threshold"
        sentences.append(
            f"Against {first.name}, {other.name} is clearly better in {better} and clearly worse in {worse} of "
            f"{len(rows)} conditions (by {what})."
        )
    return sentences


def _in_service(model: ModelAudit, clean: Row) -> list[str]:
    sentences, harmless = [], []
    for row in worst_of_each_kind(model, by_accuracy=False):
        unsure = row["fnmr_low"] <= clean["fnmr_high"]
        if unsure and row["fnmr"] <= clean["fnmr"] + _SLIGHT:
            harmless.append(title(row["condition"]).lower().replace("jpeg", "JPEG"))
            continue
        sentence = f"With {phrase(key_of(row))}, {with_interval(row, 'fnmr')} of genuine pairs are rejected."
        sentence += " More people are needed to be sure of that rise." * unsure
        if row["no_face_low"] > clean["no_face_high"]:
            sentence += f" No face is found in {percent(row['no_face'])} of the probes."
        sentences.append(sentence)
    risky = [row for row in overall_rows(model) if row.get("fmr_low", 0) > clean["fmr_high"]]
    if risky:
        row = max(risky, key=lambda row: row["fmr"])
        sentences.insert(
            0 if row["fmr"] > _GRAVE * clean["fmr"] else len(sentences),
            f"Strangers get in more often: with {phrase(key_of(row))}, false matches rise from "
            f"{percent(clean['fmr'])} to {with_interval(row, 'fmr')}.",
        )
    if harmless:
        sentences.append(f"This sample shows no clear harm from {', '.join(harmless)}.")
    if model.failures:
        sentences.append(
            f"Files that could not be read, or that show no face even when clean: {len(model.failures)}. "
            "Their genuine pairs count as rejected."
        )
    if model.label_errors:
        sentences.append("Some photos may be labelled wrongly, which would make the model look worse than it is.")
    return sentences


def _of_groups(model: ModelAudit) -> list[str]:
    sentences = []
    clean = [row for row in model.rows if row["split"] and key_of(row) == CLEAN_KEY]
    for split in dict.fromkeys(row["split"] for row in clean):
        for name, words in _RATE_NAMES.items():
            rows = [row for row in clean if row["split"] == split and row.get(name) is not None]
            if not rows or rows[0][f"{name}_ratio"] is None:
                continue
            worst, best = max(rows, key=lambda row: row[f"{name}_low"]), min(rows, key=lambda row: row[f"{name}_high"])
            if worst[f"{name}_low"] > best[f"{name}_high"]:
                sentences.append(
                    f"By {split}, on clean photos, {words} are {with_interval(worst, name)} for “{worst['group']}” "
                    f"and {with_interval(best, name)} for “{best['group']}”. Of the groups of three or more "
                    f"people, the worst has "
                    f"{worst[f'{name}_ratio']:.1f} times the geometric mean."
                )
    return sentences


def _of_videos(model: ModelAudit) -> list[str]:
    """Each hardest condition: the plain mean, and the methods that are best there."""
    sentences = []
    for condition in (*BLURRED, STRANGERS, SHARP):
        own = [row for row in overall_rows(model) if row["condition"] == condition]
        plain, *others = (row for row in own if row["level"] == max(one["level"] for one in own))
        best = max(others, key=lambda row: row["accuracy"])
        names = ", ".join(row["region"] for row in others if row["accuracy"] == best["accuracy"])
        sentences.append(
            f"With {phrase(key_of(plain))}, accuracy is {with_interval(plain, 'accuracy')}. "
            f"The best of the others ({names}) has {with_interval(best, 'accuracy')}."
        )
    return sentences


def _of_suite(model: ModelAudit, clean: Row) -> list[str]:
    sentences = []
    for row in worst_of_each_kind(model, by_accuracy=True)[:1]:
        sentences.append(f"Accuracy is lowest with {phrase(key_of(row))}: {with_interval(row, 'accuracy')}.")
    *means, overall = (row for row in model.rows if row["level"] is None)
    for row in sorted(means, key=lambda row: row["accuracy"]):
        sentence = f"{label(key_of(row))}: accuracy {with_interval(row, 'accuracy')}"
        if row.get("rank1") is not None:
            sentence += f"; rank-1 among distractors is {percent(row['rank1'])} (clean: {percent(clean['rank1'])})"
        sentences.append(sentence + ".")
    return [*sentences, f"The mean accuracy of the whole suite is {with_interval(overall, 'accuracy')}."]
