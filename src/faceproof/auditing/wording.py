"""Name the conditions and the measures of an audit in words."""

from collections.abc import Sequence

from faceproof.auditing.keys import CLEAN_KEY, MEAN_KEY, Key, is_combination, parts_of
from faceproof.auditing.render_conditions import CONDITIONS
from faceproof.auditing.tallies import Measure
from faceproof.auditing.video_suite import CLIP_KINDS
from faceproof.degrade.face_frame import SIDE
from faceproof.metrics.paired import Difference
from faceproof.report.wording import percent, title

KNOWN_KINDS = CONDITIONS | CLIP_KINDS
# The others are in everyday units already.
_EVERYDAY_PHRASES = {
    "low_resolution": "faces of {level:g} px",
    "underexposure": "{level:g} {stops} of underexposure",
    "overexposure": "{level:g} {stops} of overexposure",
    "mask": "a mask {height}",
    "cloth": "a cloth {height}",
    "rectangle": "a block over {level:.0%} of the face ({region})",
    "word": "letters {level:.0%} as high as the face ({region})",
    "sticker": "a sticker over {level:.0%} of the face",
    "patch": "only {visible:.0%} of the face in view ({region})",
}
_HEIGHTS = {0.45: "over the mouth", 0.7: "up to the nose", 0.95: "over the nose"}  # A mask is called so below these.


def label(key: Key) -> str:
    """Return a condition's name for a table or a legend, such as "Word, eyes, 0.3"."""
    if key == CLEAN_KEY:
        return "Unaltered"
    if is_combination(key):
        return " + ".join(map(label, parts_of(key)))
    condition, region, level = key
    if condition == "mean" and region:  # The region is a pooling method, which may be called "mean" too.
        condition = "all_conditions"
    return ", ".join(filter(None, [title(condition), region.replace("_", " "), f"{level:g}" if level else ""]))


def phrase(key: Key) -> str:
    """Return the words that name a condition after "with" in a sentence."""
    if is_combination(key):
        return " and ".join(map(phrase, parts_of(key)))
    condition, region, level = key
    if condition in KNOWN_KINDS and level is not None:
        return KNOWN_KINDS[condition].words(level, region)
    return f"{title(condition).lower()} patches of size {level:g} ({region.replace('_', ' ')})"


def everyday_phrase(key: Key) -> str:
    """Name a condition as `phrase` does, but in units that someone knows who has not read the manual."""
    if is_combination(key):
        return " together with ".join(map(everyday_phrase, parts_of(key)))
    condition, region, level = key
    if condition not in _EVERYDAY_PHRASES or level is None:
        return phrase(key)
    return _EVERYDAY_PHRASES[condition].format(
        level=level,
        region=region.replace("_", " "),
        stops="stop" if level == 1 else "stops",
        height=next((words for bound, words in _HEIGHTS.items() if level < bound), "up to the eyes"),
        visible=min(1, 4 * (15 + 120 * level) * (10 + 105 * level) / SIDE**2),
    )


def kind_words(key: Key) -> str:
    """Name a condition's kind within a sentence, such as "motion blur"."""
    return " + ".join(title(kind).lower().replace("jpeg", "JPEG") for kind, _, _ in parts_of(key))


def measure_words(measure: Measure) -> str:
    """Name a rate within a sentence, such as "rejections with motion blur of 13 px"."""
    where = {CLEAN_KEY: "on unaltered photos", MEAN_KEY: "on average over the conditions"}.get(measure.key)
    group = f" for {measure.split} “{measure.group}”" if measure.split else ""
    rate = "rejections" if measure.figure == "fnmr" else "false matches"
    return f"{rate}{group} {where or 'with ' + phrase(measure.key)}"


def change_words(difference: Difference) -> str:
    """Describe a change, as in "from 1.0% to 5.0% (a change of +2.1 to +5.9 points)"."""
    interval = f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f} points"
    return f"from {percent(difference.before)} to {percent(difference.after)} (a change of {interval})"


def points(rate: float) -> str:
    return "1 point" if rate == 0.01 else f"{100 * rate:.3g} points"


def listed(items: Sequence[str], *, limit: int = 6, separator: str = ", ") -> str:
    """Join items as in "a, b and c". Those beyond the first `limit` are only counted."""
    *first, last = items if len(items) <= limit else [*items[:limit], f"{len(items) - limit} more"]
    return f"{separator.join(first)} and {last}" if first else last
