"""Put an audit's findings into plain sentences, starting with the conditions that do harm at their mildest."""

from faceproof.auditing.columns import Row, key_of
from faceproof.auditing.groups import group_findings
from faceproof.auditing.keys import CLEAN_KEY
from faceproof.auditing.operating_range import harm_bound, limits_of
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.tallies import Measure
from faceproof.auditing.video_suite import BLURRED, SHARP, STRANGERS
from faceproof.auditing.wording import kind_words, label, listed, phrase
from faceproof.metrics.paired import differences
from faceproof.report.wording import percent, with_interval

_GRAVE_FACTOR = 3  # False matches lead the findings if they rise to this many times their clean or asked rate.
_LAXER_FACTOR = 1.5  # A finding says so if the audit decides as `verify` does at this many times the asked rate.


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
    if results.suite:
        return _suite_findings(model, worst_of_each_kind(results, model)[0])
    sentences = _service_findings(model, results.options.max_fnmr)
    if both := _both_finding(results, model):
        sentence, is_grave = both
        sentences.insert(0 if is_grave else len(sentences), sentence)
    return sentences + group_findings(model, results.options.max_fnmr)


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


def on_unaltered(results: AuditResults, model: ModelAudit) -> str:
    """Return a sentence on how the model does on the photos as they are."""
    clean = model.rows[0]
    if results.suite:
        accuracy = with_interval(clean, "accuracy")
        return f"On unaltered crops, {model.name} has an accuracy of {accuracy}, at the best threshold for them."
    return (
        f"On unaltered photos, {model.name} rejects {with_interval(clean, 'fnmr')} of genuine pairs and accepts "
        f"{with_interval(clean, 'fmr')} of impostor pairs."
    )


def comparison(results: AuditResults) -> list[str]:
    """Compare each further model's rejections with those of the first."""
    first, *others = results.models
    measures = {Measure("fnmr", key) for key in first.ledger.conditions}
    sentences = []
    for other in others:
        found = results.by_condition[first.name, other.name]
        better, worse = (len(measures.intersection(some)) for some in (found.better(), found.worse()))
        sentences.append(
            f"Against {first.name}, {other.name} is surely better in {better} and surely worse in {worse} of "
            f"{len(measures)} conditions (by rejected genuine pairs, each at its own threshold)."
        )
    return sentences


def _service_findings(model: ModelAudit, max_fnmr: float) -> list[str]:
    clean, limits = model.rows[0], limits_of(model, max_fnmr)
    harmful = [(limit.harmful, limit.rows[-1]) for limit in limits if limit.harmful]
    unaltered = model.ledger[Measure("fnmr", CLEAN_KEY)]
    rises = differences([(unaltered, model.ledger[Measure("fnmr", key_of(row))]) for row, _ in harmful])
    sentences = []
    for (row, harshest), rise in zip(harmful, rises, strict=True):
        sentence = f"With {phrase(key_of(row))}, {with_interval(row, 'fnmr')} of genuine pairs are rejected."
        if rise.low <= 0:
            sentence += " More people are needed to be sure of that rise."
        if row["no_face_low"] > clean["no_face_high"]:
            sentence += f" No face is found in {percent(row['no_face'])} of the probes."
        if harshest is not row:
            sentence += f" At the level {harshest['level']:g}, it is {percent(harshest['fnmr'])}."
        sentences.append(sentence)
    harmless = [kind_words(key_of(limit.rows[0])) for limit in limits if not limit.harmful]
    risky = [row for row in model.overall_rows if row.get("fmr_low", 0) > clean["fmr_high"]]
    if risky:
        row = max(risky, key=lambda row: row["fmr"])
        sentences.insert(
            0 if row["fmr"] > _GRAVE_FACTOR * clean["fmr"] else len(sentences),
            f"Strangers get in more often: with {phrase(key_of(row))}, false matches rise from "
            f"{percent(clean['fmr'])} to {with_interval(row, 'fmr')}.",
        )
    if harmless:
        bound = percent(harm_bound(model, max_fnmr))
        sentences.append(f"Rejections stay within {bound} with {listed(harmless, limit=len(harmless))}.")
    if model.failures:
        sentences.append(
            f"Files that could not be read, or that show no face even when unaltered: {len(model.failures)}. "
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
    is_asked = model.given_threshold is None
    expected = results.options.fmr if is_asked else clean["fmr_high"]
    target = f"the asked rate of {percent(expected)}" if is_asked else "the rate on unaltered photos"
    figure = f"with {phrase(key_of(worst))}, {with_interval(worst, 'fmr_both')} of impostor pairs are accepted"
    grave = sum(row["fmr_both_low"] > _GRAVE_FACTOR * expected for row in rows)
    if not grave:
        return f"When both faces are under the same condition, this is the worst case: {figure}.", False
    sentence = (
        f"Strangers match each other when both faces are under the same condition: {figure}. The rate is surely more "
        f"than {_GRAVE_FACTOR} times {target} under {grave} of {len(degraded)} conditions."
    )
    if (clean.get("fmr_both") or 0) > _GRAVE_FACTOR * expected:
        sentence += f" Two unaltered probes match often too: {with_interval(clean, 'fmr_both')}."
    rate = model.adjustment.rate_at(model.threshold) if model.adjustment else None
    if rate and rate > _LAXER_FACTOR * expected:
        sentence += (
            f" These unaltered photos allowed thresholds as lax as those of verify with --fmr {rate:.2g}, so verify "
            f"with --fmr {expected:g} accepts fewer."
        )
    return sentence, True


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
            sentence += f"; rank-1 among distractors goes from {percent(clean['rank1'])} to {percent(row['rank1'])}"
        sentences.append(sentence + ".")
    return [*sentences, f"The mean accuracy of the whole suite is {with_interval(overall, 'accuracy')}."]
