"""What a study found, as the tables that its report is made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import numpy as np

from faceproof.errors import Failure

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Case:
    paper: Mapping[str, float]  # by architecture, or by the published table's column
    summary: str = ""
    baselines: Sequence[str] = ()
    trained: Sequence[Row] = ()  # the cells with training pictures, and how many
    examples: Sequence[np.ndarray] = ()


@dataclass(frozen=True, eq=False)
class StudyResults:
    """`rows` has one for each run and cell or, in an ablation, which has no `axes`, for each run and test."""

    rows: list[Row]
    cases: Mapping[str, Case]
    axes: Sequence[str] = ()
    runs: Sequence[Row] = ()
    failures: Sequence[Failure] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def across(self) -> str:
        """The column that sets a case's totals apart."""
        return "architecture" if self.axes else "test"

    def seeds(self) -> dict[tuple[str, str], list[float]]:
        """Each seed's total, for each case and architecture or test."""
        return {key: rates_by_seed(rows) for key, rows in grouped(self.rows, "case", self.across).items()}

    def totals(self) -> list[Row]:
        totals = []
        for (case, name), rows in grouped(self.rows, "case", self.across).items():
            rates = rates_by_seed(rows)
            total = {"case": case, self.across: name, "seeds": len(rates), "accuracy": fmean(rates)}
            total |= {"std": stdev(rates) if len(rates) > 1 else None, "min": min(rates), "max": max(rates)}
            for side, is_seen in (("seen", True), ("unseen", False)) if self.axes else ():
                some = [row for row in rows if bool(row["training_images"]) == is_seen]
                total[side] = fmean(rates_by_seed(some)) if some else None
            totals.append(total | ({"paper": self.cases[case].paper.get(name)} if self.axes else {}))
        return totals


def grouped(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """By one column's value, or by a tuple of several."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[columns[0]] if len(columns) == 1 else tuple(map(row.get, columns)), []).append(row)
    return groups


def rates_by_seed(rows: Iterable[Row]) -> list[float]:
    return [
        fmean([row["accuracy"] for row in own], [row.get("images", 1) for row in own])
        for own in grouped(rows, "seed").values()
    ]
