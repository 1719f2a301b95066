"""Put an audit's findings into plain sentences, worst first."""

from faceproof.auditing.results import CLEAN_KEY, AuditResults, ModelAudit, Row, key_of
from faceproof.auditing.video_suite import BLURRED, SHARP, STRANGERS
from faceproof.auditing.wording import label, phrase
from faceproof.report.wording import percent, title, with_interval

_SLIGHT_RISE = 0.05  # A condition is harmless if rejections rise by less than this, and may not have risen at all.
_GRAVE_FACTOR = 3  # False matches lead the findings if they rise to this many times their clean or asked rate.
_LAXER_FACTOR = 1.5  # A finding says so if the audit decides as `verify` does at this many times the asked rate.
_RATE_NAMES = {"fnmr": "rejected genuine pairs", "fmr": "false matches"}


def worst_of_each_kind(results: AuditResults, model: ModelAudit) -> list[Row]:
    """Return the worst row of each kind, worst first. A suite ranks by accuracy, and other audits by rejections."""
    rows = [row for row in model.overall_rows if key_of(row) != CLEAN_KEY]
    worst: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: (row["accuracy"],) if results.suite else (-row["fnmr"], row["accuracy"])):
        worst.setdefault(row["condition"], row)
    return list(worst.values())


def findings(results: AuditResults, model: ModelAudit) -> list[str]:
    """Return sentences on where the model fails."""
    if results.suite == "video":
        return _video_findings(model)
    worst = worst_of_each_kind(results, model)
    if results.suite:
        return _suite_findings(model, worst[0])
    sentences = _service_findings(model, worst)
    if both := _both_finding(results, model):
        sentence, is_grave = both
        sentences.insert(0 if is_grave else len(sentences), sentence)
    return sentences + _group_findings(model)


def threshold_meaning(model: ModelAudit) -> str:
    """Return sentences on what the stated threshold means if each pair has its own, or "" if it is flat."""
    if model.adjustment is None:
        return ""
    rate = model.adjustment.rate_at(model.threshold)
    return (
        "Each pair has its own threshold, which is higher for faces of a kind that the model confuses. The stated one "
        "only says how strict they are, on the scale of a flat threshold, and is no value for --threshold."
        + (f" To decide as this audit does, run verify with --fmr {rate:.2g}." if rate else "")
    )


def baseline(results: AuditResults, model: ModelAudit) -> str:
    """Return a sentence on how the model does on clean photos."""
    clean = model.rows[0]
    if results.suite:
        return f"On clean crops, {model.name} has an accuracy of {with_interval(clean, 'accuracy')}."
    return (
        f"On clean photos, {model.name} rejects {with_interval(clean, 'fnmr')} of genuine pairs and accepts "
        f"{with_interval(clean, 'fmr')} of impostor pairs."
    )


def comparison(results: AuditResults) -> list[str]:
    """Compare each further model with the first. A difference counts only if the two intervals do not overlap."""
    first, *others = results.models
    figure = "accuracy" if results.suite else "fnmr"
    sentences = []
    for other in others:
        rows = list(zip(first.overall_rows, other.overall_rows, strict=True))
        lower = sum(b[f"{figure}_high"] < a[f"{figure}_low"] for a, b in rows)
        higher = sum(b[f"{figure}_low"] > a[f"{figure}_high"] for a, b in rows)
        better, worse = (higher, lower) if results.suite else (lower, higher)
        what = "accuracy" if results.suite else "rejected genuine pairs, each at its own threshold"
        sentences.append(
            f"Against {first.name}, {other.name} is clearly better in {better} and clearly worse in {worse} of "
            f"{len(rows)} conditions (by {what})."
        )
    return sentences


def _service_findings(model: ModelAudit, worst_rows: list[Row]) -> list[str]:
    clean = model.rows[0]
    sentences, harmless = [], []
    for row in worst_rows:
        unsure = row["fnmr_low"] <= clean["fnmr_high"]
        if unsure and row["fnmr"] <= clean["fnmr"] + _SLIGHT_RISE:
            harmless.append(title(row["condition"]).lower().replace("jpeg", "JPEG"))
            continue
        sentence = f"With {phrase(key_of(row))}, {with_interval(row, 'fnmr')} of genuine pairs are rejected."
        if unsure:
            sentence += " More people are needed to be sure of that rise."
        if row["no_face_low"] > clean["no_face_high"]:
            sentence += f" No face is found in {percent(row['no_face'])} of the probes."
        sentences.append(sentence)
    risky = [row for row in model.overall_rows if row.get("fmr_low", 0) > clean["fmr_high"]]
    if risky:
        row = max(risky, key=lambda row: row["fmr"])
        sentences.insert(
            0 if row["fmr"] > _GRAVE_FACTOR * clean["fmr"] else len(sentences),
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


def _both_finding(results: AuditResults, model: ModelAudit) -> tuple[str, bool] | None:
    """Return a sentence on strangers who are both under one condition, and whether they surely match far too often."""
    clean, *degraded = model.overall_rows
    rows = [row for row in degraded if row["fmr_both_total"]]
    if not rows:
        return None
    worst = max(rows, key=lambda row: (row["fmr_both_low"], row["fmr_both"]))
    if not worst["fmr_both_count"]:
        largest = max(row["fmr_both_total"] for row in rows)
        return f"With both faces under the same condition, no strangers match, in up to {largest:,} pairs each.", False
    # Nobody asked for a rate if the threshold was given.
    is_asked = model.deployed_threshold is None
    expected = results.options.fmr if is_asked else clean["fmr_high"]
    target = f"the asked rate of {percent(expected)}" if is_asked else "the rate on clean photos"
    figure = f"with {phrase(key_of(worst))}, {with_interval(worst, 'fmr_both')} of impostor pairs are accepted"
    grave = sum(row["fmr_both_low"] > _GRAVE_FACTOR * expected for row in rows)
    if not grave:
        return f"When both faces are under the same condition, this is the worst case: {figure}.", False
    sentence = (
        f"Strangers match each other when both faces are under the same condition: {figure}. The rate is surely more "
        f"than {_GRAVE_FACTOR} times {target} under {grave} of {len(degraded)} conditions."
    )
    if (clean.get("fmr_both") or 0) > _GRAVE_FACTOR * expected:
        sentence += f" Two clean probes match often too: {with_interval(clean, 'fmr_both')}."
    rate = model.adjustment.rate_at(model.threshold) if model.adjustment else None
    if rate and rate > _LAXER_FACTOR * expected:
        sentence += (
            f" These clean photos allowed thresholds as lax as those of verify with --fmr {rate:.2g}, so verify with "
            f"--fmr {expected:g} accepts fewer."
        )
    return sentence, True


def _group_findings(model: ModelAudit) -> list[str]:
    sentences = []
    for split, groups in model.clean_rows_by_split.items():
        for name, words in _RATE_NAMES.items():
            rows = [row for row in groups if row.get(name) is not None]
            if not rows or rows[0][f"{name}_ratio"] is None:
                continue
            worst = max(rows, key=lambda row: row[f"{name}_low"])
            best = min(rows, key=lambda row: row[f"{name}_high"])
            if worst[f"{name}_low"] > best[f"{name}_high"]:
                sentences.append(
                    f"By {split}, on clean photos, {words} are {with_interval(worst, name)} for “{worst['group']}” "
                    f"and {with_interval(best, name)} for “{best['group']}”. Of the groups of three or more "
                    f"people, the worst has {worst[f'{name}_ratio']:.1f} times the geometric mean."
                )
    return sentences


def _video_findings(model: ModelAudit) -> list[str]:
    """At the hardest level of each condition, compare the plain mean with the best other pooling methods."""
    sentences = []
    for condition in (*BLURRED, STRANGERS, SHARP):
        rows = [row for row in model.overall_rows if row["condition"] == condition]
        hardest = max(row["level"] for row in rows)
        plain, *others = (row for row in rows if row["level"] == hardest)
        best = max(others, key=lambda row: row["accuracy"])
        names = ", ".join(row["region"] for row in others if row["accuracy"] == best["accuracy"])
        sentences.append(
            f"With {phrase(key_of(plain))}, accuracy is {with_interval(plain, 'accuracy')}. "
            f"The best of the others ({names}) has {with_interval(best, 'accuracy')}."
        )
    return sentences


def _suite_findings(model: ModelAudit, worst: Row) -> list[str]:
    clean = model.rows[0]
    sentences = [f"Accuracy is lowest with {phrase(key_of(worst))}: {with_interval(worst, 'accuracy')}."]
    *means, overall = model.mean_rows
    for row in sorted(means, key=lambda row: row["accuracy"]):
        sentence = f"{label(key_of(row))}: accuracy {with_interval(row, 'accuracy')}"
        if row.get("rank1") is not None:
            sentence += f"; rank-1 among distractors is {percent(row['rank1'])} (clean: {percent(clean['rank1'])})"
        sentences.append(sentence + ".")
    return [*sentences, f"The mean accuracy of the whole suite is {with_interval(overall, 'accuracy')}."]
