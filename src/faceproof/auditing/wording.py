"""Name the conditions of an audit in words."""

from faceproof.auditing.render_conditions import CONDITIONS
from faceproof.auditing.results import Key
from faceproof.auditing.video_suite import CLIP_KINDS
from faceproof.report.wording import title

KNOWN_KINDS = CONDITIONS | CLIP_KINDS


def label(key: Key) -> str:
    """Return a condition's name for a table or a legend, such as "Word, eyes, 0.3"."""
    condition, region, level = key
    if condition == "mean" and region:  # The region is a pooling method, which may be called "mean" too.
        condition = "all_conditions"
    return ", ".join(filter(None, [title(condition), region.replace("_", " "), f"{level:g}" if level else ""]))


def phrase(key: Key) -> str:
    """Return the words that name a condition after "with" in a sentence."""
    condition, region, level = key
    if condition in KNOWN_KINDS and level is not None:
        return KNOWN_KINDS[condition].words(level, region)
    return f"{title(condition).lower()} patches of size {level:g} ({region.replace('_', ' ')})"
