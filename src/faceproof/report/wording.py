"""Format rates, intervals, durations and names for people to read."""

from collections.abc import Mapping
from typing import Any


def percent(value: float | None) -> str:
    """Format a fraction as a percentage. A small rate keeps two significant digits, and none rounds to 0% or 100%."""
    if value is None:
        return "n/a"
    points = 100 * value
    if 0 < points < 1:
        return f"{points:.2g}%" if points >= 0.001 else f"{points:.5f}%"
    return f"{points:.0f}%" if value in (0, 1) else f"{min(points, 99.9):.1f}%"


def duration(seconds: float) -> str:
    """Format an estimated time roughly, such as "3 hours"."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute"


def interval(row: Mapping[str, Any], name: str) -> str:
    """Format the interval of the rate `name`, from a result row's `NAME_count`, `NAME_low` and `NAME_high`."""
    if row.get(name) is None:
        return ""
    if row[f"{name}_count"] == 0:
        return f"at most {percent(row[f'{name}_high'])}"
    return f"{percent(row[f'{name}_low']).rstrip('%')} to {percent(row[f'{name}_high'])}"


def with_interval(row: Mapping[str, Any], name: str) -> str:
    """Format the rate `name` of a result row, followed by its interval in brackets."""
    return "n/a" if row.get(name) is None else f"{percent(row[name])} ({interval(row, name)})"


def title(name: str) -> str:
    """Turn a key such as `motion_blur` into a heading such as "Motion blur"."""
    return "JPEG" if name == "jpeg" else name.replace("_", " ").capitalize()
