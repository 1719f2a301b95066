"""What a study found, as the tables that its report is made from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import numpy as np

from faceproof.errors import Failure

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class CaseSummary:
    """What the report says about a case, apart from its rates."""

    paper: Mapping[str, float]  # the published rates by architecture, or by the published table's column
    summary: str = ""
    baselines: Sequence[str] = ()  # only those that were run
    training_cells: Sequence[Row] = ()  # each cell that has training pictures, with their number in `images`
    examples: Sequence[np.ndarray] = ()


@dataclass(frozen=True, eq=False)
class StudyResults:
    """The outcome of all runs. A cell is one combination of the axes' values, such as a yaw and a light.

    Attributes:
        rows: In a bias study, a row for each run and cell. In an ablation, a row for each run and test.
        axes: The columns by which a bias study splits its rates. An ablation has none.
        runs: In a bias study, each run's recognition rate on its own training pictures.
    """

    rows: list[Row]
    cases: Mapping[str, CaseSummary]
    axes: Sequence[str] = ()
    runs: Sequence[Row] = ()
    failures: Sequence[Failure] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def compared_column(self) -> str:
        """The column that tells a case's totals apart."""
        return "architecture" if self.axes else "test"

    def seed_totals(self) -> dict[tuple[str, str], list[float]]:
        """Return each seed's total rate, by the case and the architecture or test."""
        return {key: rates_by_seed(rows) for key, rows in grouped(self.rows, "case", self.compared_column).items()}

    def totals(self) -> list[Row]:
        """Return the rows of totals.csv."""
        totals = []
        for (case, name), rows in grouped(self.rows, "case", self.compared_column).items():
            rates = rates_by_seed(rows)
            total = {"case": case, self.compared_column: name, "seeds": len(rates), "accuracy": fmean(rates)}
            total |= {"std": stdev(rates) if len(rates) > 1 else None, "min": min(rates), "max": max(rates)}
            if self.axes:
                for side, is_seen in (("seen", True), ("unseen", False)):
                    side_rows = [row for row in rows if bool(row["training_images"]) == is_seen]
                    total[side] = fmean(rates_by_seed(side_rows)) if side_rows else None
                total["paper"] = self.cases[case].paper.get(name)
            totals.append(total)
        return totals


def grouped(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """Group rows by one column's value, or by the tuple of several columns' values."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[columns[0]] if len(columns) == 1 else tuple(map(row.get, columns)), []).append(row)
    return groups


def rates_by_seed(rows: Iterable[Row]) -> list[float]:
    """Return the mean accuracy of each seed's rows, weighted by their numbers of images."""
    runs = grouped(rows, "seed").values()
    return [fmean([row["accuracy"] for row in run], [row.get("images", 1) for row in run]) for run in runs]
