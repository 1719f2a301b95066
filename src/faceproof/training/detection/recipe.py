"""The keys of a recipe for the detector."""

from pydantic import Field, StrictInt

from faceproof.storage.settings import Section
from faceproof.training.recipe import Recipe, Share, Weight


class Loss(Section):
    box: Weight = 10
    landmarks: Weight = 20
    false_alarms: Weight = 1


class DetectionRecipe(Recipe):
    backgrounds: str | None = None
    faceless: Share = 0.3
    windows: StrictInt = Field(default=4, ge=1, le=64)
    loss: Loss = Loss()
