"""The checks that decide whether an audit passes: its requirements, and that no model is worse than the baseline."""

from dataclasses import dataclass

from faceproof.auditing.comparison import Comparison, compare
from faceproof.auditing.keys import key_text
from faceproof.auditing.results import AuditResults
from faceproof.auditing.tallies import Measure
from faceproof.auditing.wording import change_words, listed, measure_words


@dataclass(frozen=True)
class Check:
    """One requirement, or one comparison with the baseline, for one model. It has passed if it has no failures."""

    model: str
    name: str
    failures: list[str]


@dataclass(frozen=True, eq=False)
class Gate:
    checks: list[Check]
    warnings: list[str]
    against_baseline: list[Comparison]

    @classmethod
    def of(cls, results: AuditResults) -> "Gate":
        checks, warnings, comparisons = [], [], []
        for rule in results.requirements:
            for model in results.models:
                if rule.model not in (None, model.name):
                    continue
                checks.append(Check(model.name, rule.text, rule.unmet(model.rows)))
                if not checks[-1].failures and (groups := rule.unbound_groups(model.rows)):
                    warnings.append(
                        f"{model.name} meets {rule.text} over all people, but not in these groups: {listed(groups)}. "
                        "Add “in each group” to the rule to bind them."
                    )
        if baseline := results.baseline:
            pairs = [(baseline, model.contender) for model in results.models]
            comparisons = compare(pairs, list(results.models[0].ledger.counts))
            checks += [check for one in comparisons for check in _regression_checks(one, results.options.tolerance)]
        return cls(checks, warnings, comparisons)

    def unmet(self, model: str | None = None) -> list[str]:
        """Return a sentence for each failure of this model, or of any."""
        lines = (line for check in self.checks if model in (None, check.model) for line in check.failures)
        return list(dict.fromkeys(lines))


def _regression_checks(comparison: Comparison, tolerance: float) -> list[Check]:
    """Return a check for each measure, with the worst failures first."""
    name, worse = comparison.second.name, comparison.worse(tolerance)
    checks = []
    for measure in dict.fromkeys([*worse, *comparison.differences]):
        change = change_words(comparison.differences[measure])
        failure = f"{name} is worse than the baseline: {measure_words(measure)} rose {change}."
        checks.append(Check(name, f"baseline: {_measure_name(measure)}", [failure] if measure in worse else []))
    return checks


def _measure_name(measure: Measure) -> str:
    name = f"{key_text(measure.key)}:{measure.figure}"
    return f"{name} by {measure.split}: {measure.group}" if measure.split else name
