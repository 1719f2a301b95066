"""Figures and conditions in words."""

from faceproof.evaluation.audit.table import Key, Row
from faceproof.evaluation.audit.video import CLIP_KINDS
from faceproof.synth.stagings import CONDITIONS

KNOWN_KINDS = CONDITIONS | CLIP_KINDS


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


def interval(row: Row, name: str) -> str:
    if row.get(name) is None:
        return ""
    if row[f"{name}_count"] == 0:
        return f"at most {percent(row[f'{name}_high'])}"
    return f"{percent(row[f'{name}_low']).rstrip('%')} to {percent(row[f'{name}_high'])}"


def with_interval(row: Row, name: str) -> str:
    return "n/a" if row.get(name) is None else f"{percent(row[name])} ({interval(row, name)})"


def title(name: str) -> str:
    return "JPEG" if name == "jpeg" else name.replace("_", " ").capitalize()


def label(key: Key) -> str:
    """For a table or a legend."""
    condition, region, level = key
    condition = "all_conditions" if condition == "mean" and region else condition  # the region may be "mean" too
    return ", ".join(filter(None, [title(condition), region.replace("_", " "), f"{level:g}" if level else ""]))


def phrase(key: Key) -> str:
    """For a sentence, after "with"."""
    condition, region, level = key
    if condition in KNOWN_KINDS and level is not None:
        return KNOWN_KINDS[condition].words(level, region)
    return f"{title(condition).lower()} patches of size {level:g} ({region.replace('_', ' ')})"
