"""Read benchmarks/results, and write its numbers as the manual shows them."""

import csv
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parents[2] / "benchmarks/results"


def results() -> dict[str, Any]:
    """Return each script's results by its name."""
    return {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(RESULTS.glob("*.json"))}


def rows(table: str, **wanted: str | float) -> list[dict[str, Any]]:
    """Return the rows of a CSV file, such as "audits/lfw", whose cells have the wanted values."""
    with (RESULTS / f"{table}.csv").open(encoding="utf-8", newline="") as file:
        parsed = [{column: _value(cell) for column, cell in row.items()} for row in csv.DictReader(file)]
    return [row for row in parsed if all(row[column] == value for column, value in wanted.items())]


def percent(share: float, decimals: int = 1) -> str:
    return f"{100 * share:.{decimals}f}%"


def figure(value: float) -> str:
    """Give two significant digits, or all that stand before the decimal point."""
    return f"{value:,.0f}" if abs(value) >= 9.95 or value == 0 else f"{value:#.2g}"


def _value(cell: str) -> str | float:
    with suppress(ValueError):
        return float(cell)
    return cell
