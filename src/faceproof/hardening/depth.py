"""Choose how many of a network's layers are trained, from the time that there is."""

import math
from collections.abc import Callable

from faceproof.errors import warn

_FROZEN_SHARES = (0.1, 0.4, 0.7, 0.85)  # The first layers have the largest feature maps, and so cost the most time.
_ENOUGH_SAMPLES = 15_000  # Beyond these, more layers gain more than more samples do.
_FEWEST_STEPS = 100


def frozen_layers(depth: int, seconds: float, seconds_per_face: Callable[[int], float]) -> int:
    """Freeze as few of `depth` layers as lets enough samples pass. The function times a step with so many frozen."""
    counts = sorted({min(max(1, round(share * depth)), depth - 1) for share in _FROZEN_SHARES})
    if math.isinf(seconds):
        return counts[0]
    return next((count for count in counts[:-1] if seconds / seconds_per_face(count) >= _ENOUGH_SAMPLES), counts[-1])


def warn_of_few_steps(seconds: float, seconds_per_step: float) -> None:
    if (steps := seconds / seconds_per_step) < _FEWEST_STEPS:
        more = math.ceil((_FEWEST_STEPS - steps) * seconds_per_step / 60)
        warn(
            f"On this machine the time allows only about {math.ceil(steps)} steps, which will hardly change the model. "
            f"It takes {_FEWEST_STEPS} to matter, and thousands to do well. Raise --minutes by {more} or more, or use "
            "a GPU."
        )
