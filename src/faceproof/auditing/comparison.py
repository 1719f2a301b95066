"""The paired differences between the models of an audit, and between each of them and a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from faceproof.auditing.tallies import Contender, Measure
from faceproof.metrics.paired import Difference, differences


@dataclass(frozen=True, eq=False)
class Comparison:
    """How `second` differs from `first` in each of some measures."""

    first: Contender
    second: Contender
    differences: dict[Measure, Difference]

    def reversed(self) -> "Comparison":
        turned = {
            measure: Difference(one.after, one.before, -one.high, -one.low, one.people, one.detectable)
            for measure, one in self.differences.items()
        }
        return Comparison(self.second, self.first, turned)

    def worse(self, tolerance: float = 0) -> list[Measure]:
        """The measures in which the second model is surely worse by more than `tolerance`, the worst first."""
        measures = [measure for measure, one in self.differences.items() if one.low > tolerance]
        return sorted(measures, key=lambda measure: -self.differences[measure].change)

    def better(self) -> list[Measure]:
        return self.reversed().worse()


def compare(pairs: Sequence[tuple[Contender, Contender]], measures: Sequence[Measure]) -> list[Comparison]:
    """Compare each pair of models in each measure. In 95% of audits, all of the intervals hold."""
    found = iter(differences([(a.ledger[measure], b.ledger[measure]) for a, b in pairs for measure in measures]))
    return [Comparison(*pair, {measure: next(found) for measure in measures}) for pair in pairs]


def compare_all(models: Sequence[Contender], measures: Sequence[Measure]) -> dict[tuple[str, str], Comparison]:
    """Compare every two models. The result has each pair of names in both orders."""
    found = compare(list(combinations(models, 2)), measures)
    return {(one.first.name, one.second.name): one for one in [*found, *(one.reversed() for one in found)]}
