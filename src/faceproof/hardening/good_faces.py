"""Keep the camera faults for the best faces. Blurring a face that is poor already teaches little."""

import numpy as np

from faceproof.degrade import camera_faults
from faceproof.degrade.conditions import KINDS
from faceproof.training.augment import draw_condition
from faceproof.training.recipe import Augment

_CAMERA_FAULTS = {name for name, kind in KINDS.items() if kind.apply in vars(camera_faults).values()}


class GoodFaces:
    """Ranks faces by the length of their `targets` (N, D). A face's chance grows with its rank to the power `bias`.

    A model that was trained with a margin gives good faces long features. If it normalises them, a target is still
    longer where the face and its mirror image agree, as it is their mean.
    """

    def __init__(self, targets: np.ndarray, bias: float) -> None:
        self._worst_first = np.argsort(np.linalg.norm(targets, axis=1), kind="stable")
        self._bias = bias

    def draw(self, sample: int, settings: Augment, rng: np.random.Generator) -> tuple[int, Augment]:
        """Draw the condition first. Return the sample to show it on, and settings that apply no other."""
        if not self._bias or not settings.degradations:
            return sample, settings
        if rng.random() >= settings.degraded:
            return sample, settings.model_copy(update={"degraded": 0})
        condition = draw_condition(settings, rng)
        if condition.kind in _CAMERA_FAULTS:
            sample = int(self._worst_first[int(rng.power(1 + self._bias) * len(self._worst_first))])
        return sample, settings.model_copy(update={"degraded": 1, "degradations": [condition]})
