"""The decision that an audit supports: which model to use, whether it is good enough, or that it cannot tell."""

from dataclasses import dataclass, replace
from typing import Literal

from faceproof.auditing.comparison import Comparison, compare_all
from faceproof.auditing.gate import Gate
from faceproof.auditing.groups import groups_beyond
from faceproof.auditing.keys import CLEAN_KEY, MEAN_KEY
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.tallies import Measure
from faceproof.auditing.wording import change_words, label, listed, points
from faceproof.metrics.verification import NEEDED_ERRORS
from faceproof.report.wording import percent, with_interval

_UNALTERED, _AVERAGE = Measure("fnmr", CLEAN_KEY), Measure("fnmr", MEAN_KEY)
_WHERE = {_UNALTERED: "on unaltered photos", _AVERAGE: "on average over the conditions"}
_FALSE_MATCH_FACTOR = 3  # False matches count against a model at this many times the asked rate.
_MIN_GAP = 0.005  # The number of people needed is never estimated for a smaller difference than this.
_SHOWN_FAILURES = 3


@dataclass(frozen=True)
class Recommendation:
    """A decision with its reasons, in whole sentences.

    Attributes:
        tone: Whether the decision is in favour ("good"), against ("bad") or open ("unsure").
        model: The model that is recommended, if one is.
        people_needed: If the sample cannot tell, about how many people could.
    """

    headline: str
    reasons: list[str]
    tone: Literal["good", "unsure", "bad"]
    model: str | None = None
    people_needed: int | None = None


def ranked_models(results: AuditResults, gate: Gate) -> list[ModelAudit]:
    """Put the models that pass the gate first, and order them by their rejections, unaltered and on average."""

    def rank(model: ModelAudit) -> tuple[bool, float]:
        return bool(gate.unmet(model.name)), sum(model.ledger[measure].rate for measure in _rejections(model))

    return sorted(results.models, key=rank)


def recommend(results: AuditResults, gate: Gate) -> Recommendation:
    ranked = ranked_models(results, gate)
    passing = [model for model in ranked if not gate.unmet(model.name)]
    if not passing:
        failures = gate.unmet()
        more = [f"{len(failures) - _SHOWN_FAILURES} more checks fail."] if len(failures) > _SHOWN_FAILURES else []
        who = ranked[0].name if len(ranked) == 1 else "any of these models"
        return Recommendation(f"Do not release {who}.", failures[:_SHOWN_FAILURES] + more, "bad")
    leader = passing[0]
    fitness = _fitness(results, leader)
    excluded = [f"{model.name} is ruled out. {gate.unmet(model.name)[0]}" for model in ranked[len(passing) :]]
    if len(passing) > 1:
        choice = _choice(results, passing)
    elif gate.against_baseline:
        comparison = next(one for one in gate.against_baseline if one.second.name == leader.name)
        choice = _against_baseline(comparison, results.options.tolerance)
    elif excluded:
        choice = Recommendation(f"Use {leader.name}.", ["It alone meets the requirements."], "good", leader.name)
    else:
        return fitness
    if results.suite:
        return replace(choice, reasons=choice.reasons + excluded)
    is_doubted = fitness.tone == "bad" or groups_beyond(leader, results.options.max_fnmr)
    reasons = [*choice.reasons, *excluded, " ".join([fitness.headline, *fitness.reasons])]
    return replace(choice, reasons=reasons, tone="unsure" if is_doubted else choice.tone)


def _rejections(model: ModelAudit) -> list[Measure]:
    return [measure for measure in _WHERE if measure in model.ledger.counts]


def _fitness(results: AuditResults, model: ModelAudit) -> Recommendation:
    """Judge one model's unaltered photos by `max_fnmr` and by the asked false match rate."""
    name, clean, options = model.name, model.rows[0], results.options
    if results.suite:
        mean = with_interval(model.mean_rows[-1], "accuracy")
        reason = "A suite is a benchmark. To decide on a deployment, audit your own photos without --suite."
        return Recommendation(f"{name} has an accuracy of {mean} in this suite.", [reason], "unsure")
    if results.samples.generated or (results.samples.identities is None and not options.predict):
        lack = "the people are generated" if results.samples.generated else "each photo is compared with its own copy"
        reason = f"It shows which conditions do harm, but {lack}. Audit two or more real photos of each person."
        return Recommendation(f"This audit cannot tell whether {name} is good enough.", [reason], "unsure")
    limit = f"the limit of {percent(options.max_fnmr)}"
    rejects = f"It {'is predicted to reject' if options.predict else 'rejects'} {with_interval(clean, 'fnmr')}"
    accepts = f"accepts {with_interval(clean, 'fmr')} of impostor pairs"
    reasons = [f"{rejects} of unaltered genuine pairs, against {limit}, and {accepts}."]
    if clean["fnmr_low"] > options.max_fnmr:
        return Recommendation(f"{name} rejects too many genuine pairs, even on unaltered photos.", reasons, "bad")
    if _accepts_too_many(results, model):
        reasons.append(f"That is surely more than {_FALSE_MATCH_FACTOR} times the rate of {percent(options.fmr)}.")
        return Recommendation(f"{name} accepts too many strangers at its threshold.", reasons, "bad")
    if clean["fnmr_high"] > options.max_fnmr:
        needed = _people_to_settle(model, options.max_fnmr)
        headline = f"This sample cannot tell whether {name} is good enough; it would take about {needed:,} people."
        if groups := groups_beyond(model, options.max_fnmr):
            reasons.append(f"Rejections are surely above {limit} for {listed(groups)}.")
        return Recommendation(headline, reasons, "unsure", people_needed=needed)
    if groups := groups_beyond(model, options.max_fnmr):
        reasons.append(f"Rejections are surely above {limit} for {listed(groups)}.")
        return Recommendation(f"{name} is good enough on average, but not for every group.", reasons, "unsure")
    return Recommendation(f"{name} is good enough within its operating range.", reasons, "good", name)


def _accepts_too_many(results: AuditResults, model: ModelAudit) -> bool:
    return bool(model.rows[0].get("fmr_low", 0) > _FALSE_MATCH_FACTOR * results.options.fmr)


def _people_to_settle(model: ModelAudit, bound: float) -> int:
    """Estimate how many people would put the interval of the unaltered rate on one side of the bound."""
    clean, people = model.rows[0], model.ledger[_UNALTERED].people
    reach = clean["fnmr_high"] - clean["fnmr"] if clean["fnmr"] <= bound else clean["fnmr"] - clean["fnmr_low"]
    # Without errors an interval shrinks with the number of people, and otherwise with its root.
    growth = (reach / max(abs(clean["fnmr"] - bound), bound / 5)) ** (2 if clean["fnmr_count"] else 1)
    return _rounded_up(max(people * growth, NEEDED_ERRORS / bound, 1.5 * people))


def _against_baseline(comparison: Comparison, tolerance: float) -> Recommendation:
    name, found = comparison.second.name, comparison.differences
    reasons = [
        f"Nowhere is it surely worse than {comparison.first.name} by more than {points(tolerance)}.",
        *(f"Rejections {where} went {change_words(found[key])}." for key, where in _WHERE.items() if key in found),
    ]
    return Recommendation(f"{name} passes the comparison with the baseline.", reasons, "good", name)


def _choice(results: AuditResults, models: list[ModelAudit]) -> Recommendation:
    """Recommend a model only if it surely beats each of the others. `models` has the likeliest first."""
    tolerance, leader = results.options.tolerance, models[0]
    comparisons = compare_all([model.contender for model in models], _rejections(leader))
    against = {rival: comparisons[rival.name, leader.name] for rival in models[1:]}
    reasons = [sentence for one in against.values() for sentence in _reasons(results, one)]
    for rival, comparison in against.items():
        if _accepts_too_many(results, leader) and leader.rows[0]["fmr_low"] > rival.rows[0].get("fmr_high", 1):
            rates = f"{percent(leader.rows[0]['fmr'])} of impostor pairs, and {rival.name} "
            reasons.append(f"It accepts {rates}{percent(rival.rows[0]['fmr'])}. Compare them at one false match rate.")
            return Recommendation(f"{leader.name} rejects least, but its threshold is laxer.", reasons, "unsure")
        if losses := [key for key in comparison.worse() if comparison.differences[key].change > tolerance]:
            headline = (
                f"It depends on your photos: {leader.name} leads, but {rival.name} is better {_WHERE[losses[0]]}."
            )
            return Recommendation(headline, reasons, "unsure")
    unbeaten = {rival: comparison for rival, comparison in against.items() if not comparison.better()}
    if not unbeaten:
        return Recommendation(f"Use {leader.name}.", reasons, "good", leader.name)
    tied = [leader, *unbeaten]
    names = listed([model.name for model in tied])
    fastest = min(tied, key=lambda model: model.seconds_per_photo or float("inf"))
    open_gaps = [list(one.differences.values()) for one in unbeaten.values()]
    if all(max(gap.high, -gap.low) <= tolerance for gaps in open_gaps for gap in gaps):
        headline = f"{names} are equal to within {points(tolerance)}. Choose by time, size and licence."
        return Recommendation(headline, [*reasons, f"{fastest.name} was the fastest of them."], "good")
    smallest = max(tolerance, _MIN_GAP)
    needed = _rounded_up(max(min(gap.people_needed(smallest) for gap in gaps) for gaps in open_gaps))
    headline = f"This sample cannot tell {names} apart; it would take about {needed:,} people."
    return Recommendation(headline, reasons, "unsure", people_needed=needed)


def _reasons(results: AuditResults, comparison: Comparison) -> list[str]:
    """Set the leader, which is the second model of the comparison, against one rival."""
    rival, leader = comparison.first.name, comparison.second.name
    parts = [
        f"{percent(one.after)} against {percent(one.before)} {_WHERE[measure]}"
        + (" (which may be chance)" if one.low <= 0 <= one.high and one.change else "")
        for measure, one in comparison.differences.items()
    ]
    sentence = f"Beside {rival}, {leader} rejects {', and '.join(parts)}."
    if losses := [label(measure.key) for measure in results.by_condition[rival, leader].worse()]:
        sentence += f" {rival} is surely better with: {listed(losses, separator='; ')}."
    return [sentence]


def _rounded_up(people: float) -> int:
    """Keep two digits, and only tens."""
    step = max(10, 10 ** (len(str(int(people))) - 2))
    return int(-(-people // step) * step)
