"""The conditions of the video suite: Hörmann's table 6.3, and clips in which someone else appears."""

from collections.abc import Sequence

from faceproof.auditing.keys import CLEAN_KEY, Key
from faceproof.datasets.frame_clips import Frames
from faceproof.datasets.protocols import Samples
from faceproof.degrade.conditions import KINDS, Degradation, Kind
from faceproof.evaluation.clips import PLAIN_MEAN, ClipView
from faceproof.media.discovery import has_video_name
from faceproof.recognition.pooling.methods import POOLS
from faceproof.recognition.recognizer import Recognizer, backend_of

SHARP, STRANGERS = "sharp", "strangers"
BLURRED = {f"{count}_of_10_blurred": count for count in (9, 10)}
SIZES = range(3, 20, 2)  # These are the lengths of the motion blur, in pixels of a 112 px crop.
STRANGERS_NOTE = "All methods but the plain mean drop strangers."

_POOLED = ", pooled by {region}"
_BLUR_LEVEL = KINDS["motion_blur"].level
CLIP_KINDS = {
    SHARP: Kind(None, "", "no frame blurred" + _POOLED, (0, 0)),
    STRANGERS: Kind(None, "frames of 10", "{level:g} of 10 frames showing someone else" + _POOLED, (0, 10)),
} | {
    name: Kind(None, _BLUR_LEVEL, f"{count} of 10 frames blurred by {{level:g}} px{_POOLED}", (0, 56), (3, 19))
    for name, count in BLURRED.items()
}


def pooling_methods(recognizers: Sequence[Recognizer]) -> list[str]:
    """Return the names of all built-in methods, and of any aggregator that the user has given."""
    given = [backend_of(recognizer).pooling.name for recognizer in recognizers]
    return list(dict.fromkeys([PLAIN_MEAN, *POOLS, *given]))


def video_views(pools: Sequence[str]) -> dict[Key, ClipView]:
    """Return the view of each condition. The name of the pooling method stands in the place of the region."""
    views: dict[Key, ClipView] = {CLEAN_KEY: ClipView()}
    for pool in pools:
        views[SHARP, pool, 0] = ClipView(pool=pool)
        for name, count in BLURRED.items():
            for size in SIZES:
                views[name, pool, size] = ClipView(Degradation("motion_blur", size), True, pool, count)
        views[STRANGERS, pool, 2] = ClipView(pool=pool, strangers=2)
    return views


def simulation_caveat(samples: Samples) -> str:
    """Return a warning if some clips are simulated from stills, or "" if all are real."""
    stills = sum(not (isinstance(clip, Frames) or has_video_name(clip)) for clip in samples.contents or samples.paths)
    if not stills:
        return ""
    return (
        f"{'These' if stills == len(samples) else f'{stills:,} of these'} clips are simulated: each is one still, "
        "ten times, with small motions and landmark jitter. Real frames differ in pose, light and expression, so the "
        "mean gains more from them, and they are harder to fuse."
    )
