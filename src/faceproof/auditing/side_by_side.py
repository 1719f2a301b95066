"""The table that sets the models side by side, as the report and `summary.md` both show it."""

from collections.abc import Sequence
from dataclasses import dataclass

from faceproof.auditing.keys import CLEAN_KEY, MEAN_KEY, Key
from faceproof.auditing.results import AuditResults
from faceproof.auditing.tallies import Contender, Measure
from faceproof.auditing.wording import everyday_phrase, label
from faceproof.report.wording import percent


@dataclass(frozen=True)
class Cell:
    text: str
    verdict: str = ""  # It is "better" or "worse" if the model surely differs from the one that all are compared with.

    @property
    def marked_text(self) -> str:
        return {"worse": "▲ ", "better": "▼ ", "": ""}[self.verdict] + self.text


@dataclass(frozen=True)
class Table:
    """Each row is a heading and a cell for each of `models`. Rates are compared with those of `reference`."""

    heading = "Genuine pairs rejected"

    models: list[str]
    reference: str
    rows: list[tuple[str, list[Cell]]]
    other_rows: list[tuple[str, list[Cell]]]  # These hold no rejections.

    @property
    def legend(self) -> str:
        if len(self.models) == 1:
            return ""
        return (
            f"▲ is surely worse than {self.reference}, and ▼ surely better. Differences are paired by person, and "
            "corrected for the number of conditions."
        )


def side_by_side(results: AuditResults, reference: str, conditions: Sequence[Key]) -> Table:
    """Return the rejections under these conditions, between the rows that sum up each model."""
    models = results.contenders

    def rates(measure: Measure) -> list[Cell]:
        return [Cell(percent(model.ledger[measure].rate), verdict(measure, model)) for model in models]

    def verdict(measure: Measure, model: Contender) -> str:
        comparison = results.by_condition.get((reference, model.name))
        difference = comparison.differences.get(measure) if comparison else None
        if difference is None or difference.low <= 0 <= difference.high:
            return ""
        return "worse" if difference.low > 0 else "better"

    rows = [("Unaltered photos", rates(Measure("fnmr", CLEAN_KEY)))]
    if len(models[0].ledger.conditions) > 2:
        rows.append(("Mean of all conditions", rates(Measure("fnmr", MEAN_KEY))))
    rows += [
        (label(key) if results.suite else _capitalised(everyday_phrase(key)), rates(Measure("fnmr", key)))
        for key in conditions
    ]
    facts = {
        "Threshold": [_threshold(results, model) for model in models],
        "Time per photo": [_milliseconds(model.seconds_per_photo) for model in models],
        "Size": ["unknown" if model.graph_bytes is None else f"{model.graph_bytes / 1e6:,.1f} MB" for model in models],
        "Licence": [model.licence for model in models],
    }
    other_rows = [("False matches on unaltered photos", rates(Measure("fmr", CLEAN_KEY)))]
    other_rows += [(heading, [Cell(text) for text in texts]) for heading, texts in facts.items()]
    return Table([model.name for model in models], reference, rows, other_rows)


def _threshold(results: AuditResults, contender: Contender) -> str:
    """A baseline is decided by the same rule as the models."""
    model = next((model for model in results.models if model.name == contender.name), results.models[0])
    return "deployed" if model.rule == "deployed" else "this sample's"


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


def _milliseconds(seconds: float | None) -> str:
    return "not measured" if seconds is None else f"{1000 * seconds:,.{1 if seconds < 0.01 else 0}f} ms"
