"""All that the first screen of a report and its summaries show, worked out once from the results."""

from dataclasses import dataclass
from functools import cached_property

from faceproof.auditing import findings
from faceproof.auditing.columns import key_of
from faceproof.auditing.gate import Gate
from faceproof.auditing.groups import group_findings
from faceproof.auditing.keys import Key
from faceproof.auditing.next_steps import Step, next_steps
from faceproof.auditing.operating_range import Limit, limits_of
from faceproof.auditing.recommendation import Recommendation, ranked_models, recommend
from faceproof.auditing.results import AuditResults, ModelAudit
from faceproof.auditing.side_by_side import Table, side_by_side
from faceproof.auditing.wording import everyday_phrase, listed
from faceproof.report.wording import percent


@dataclass(frozen=True, eq=False)
class Decision:
    results: AuditResults
    verdict: Recommendation | None = None  # It replaces the audit's own recommendation.

    @cached_property
    def gate(self) -> Gate:
        return Gate.of(self.results)

    @cached_property
    def recommendation(self) -> Recommendation:
        return self.verdict or recommend(self.results, self.gate)

    @cached_property
    def leader(self) -> ModelAudit:
        """The best model of this sample, which the example faces and the next steps are about."""
        return ranked_models(self.results, self.gate)[0]

    @cached_property
    def limits(self) -> dict[str, list[Limit]]:
        """Each model's limits. A suite degrades both faces of a pair, and so gives none."""
        results = self.results
        return {
            model.name: [] if results.suite else limits_of(model, results.options.max_fnmr) for model in results.models
        }

    def has_range(self, model: ModelAudit) -> bool:
        return bool(self.limits[model.name]) and model.rows[0]["fnmr"] <= self.results.options.max_fnmr

    def operating_range(self, model: ModelAudit) -> str:
        """Say in everyday units up to which conditions the rejections stay acceptable."""
        limits, bound = self.limits[model.name], percent(self.results.options.max_fnmr)
        if not limits:
            return ""
        if not self.has_range(model):
            unaltered = percent(model.rows[0]["fnmr"])
            return f"{model.name} has none, as it rejects {unaltered} of unaltered pairs, and --max-fnmr is {bound}."
        clauses = {
            "holds as far as": [limit for limit in limits if limit.holds_to and limit.harmful],
            "holds to the end of the levels tried, with": [limit for limit in limits if not limit.harmful],
            "fails already with": [limit for limit in limits if limit.holds_to is None],
        }
        sentences = [
            f"{verb} {listed([everyday_phrase(limit.shown) for limit in some], limit=len(some))}."
            for verb, some in clauses.items()
            if some
        ]
        return f"{model.name} {' It '.join(sentences)}"

    @cached_property
    def telling_conditions(self) -> list[Key]:
        """One condition of each kind, in the order of all tables: the mildest that harms any model, or the harshest."""
        results = self.results
        if results.suite:
            return list(map(key_of, findings.worst_of_each_kind(results, self.leader)))
        by_kind: dict[str, Key] = {}
        for limit in sorted((one for some in self.limits.values() for one in some), key=lambda one: one.urgency):
            by_kind.setdefault(limit.kind, key_of(limit.harmful or limit.rows[-1]))
        return list(by_kind.values())

    def table(self, conditions: list[Key]) -> Table:
        return side_by_side(self.results, (self.results.baseline or self.leader).name, conditions)

    def groups(self, model: ModelAudit) -> list[str]:
        return group_findings(model, self.results.options.max_fnmr)

    @cached_property
    def next_steps(self) -> list[Step]:
        return [] if self.results.suite else next_steps(self.results, self.leader, self.limits[self.leader.name])
