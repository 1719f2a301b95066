"""Figures in words."""

from collections.abc import Mapping
from typing import Any


def percent(value: float | None) -> str:
    """Two significant digits for a small rate, and never 0% or 100% for what is not."""
    if value is None:
        return "n/a"
    points = 100 * value
    if 0 < points < 1:
        return f"{points:.2g}%" if points >= 0.001 else f"{points:.5f}%"
    return f"{points:.0f}%" if value in (0, 1) else f"{min(points, 99.9):.1f}%"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute"


def interval(row: Mapping[str, Any], name: str) -> str:
    if row.get(name) is None:
        return ""
    if row[f"{name}_count"] == 0:
        return f"at most {percent(row[f'{name}_high'])}"
    return f"{percent(row[f'{name}_low']).rstrip('%')} to {percent(row[f'{name}_high'])}"


def with_interval(row: Mapping[str, Any], name: str) -> str:
    return "n/a" if row.get(name) is None else f"{percent(row[name])} ({interval(row, name)})"


def title(name: str) -> str:
    return "JPEG" if name == "jpeg" else name.replace("_", " ").capitalize()
