"""The keys of a recipe for the detector."""

from typing import Literal, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.storage.settings import Section
from faceproof.training.recipe import Recipe, Share, Weight


class Loss(Section):
    box: Weight = 10
    landmarks: Weight = 20
    false_alarms: Weight = 1


class DetectionRecipe(Recipe):
    network: Literal["mtcnn", "yunet-large"] = "mtcnn"
    backgrounds: str | None = None
    faceless: Share = 0.3
    cut_off: Share = 0
    neighbours: Share = 0
    windows: StrictInt = Field(default=4, ge=1, le=64)
    loss: Loss = Loss()

    @model_validator(mode="after")
    def _suits_network(self) -> Self:
        if self.network == "mtcnn" and (self.cut_off or self.neighbours):
            raise ValueError("only YuNet takes `cut_off` and `neighbours`. Leave them out for MTCNN")
        if self.network != "mtcnn" and self.freeze:
            raise ValueError("YuNet is one network, and has no parts to `freeze`")
        return self
