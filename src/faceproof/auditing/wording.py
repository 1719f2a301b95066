"""Conditions in words."""

from faceproof.auditing.render_conditions import CONDITIONS
from faceproof.auditing.results import Key
from faceproof.auditing.video_suite import CLIP_KINDS
from faceproof.report.wording import title

KNOWN_KINDS = CONDITIONS | CLIP_KINDS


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
