"""The keys of a recipe for hardening."""

from typing import Annotated, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.storage.settings import Section
from faceproof.training.recipe import Recipe, Share, Weight
from faceproof.training.sampling import MIN_FACES


class Loss(Section):
    power: float = Field(default=1, ge=0.25, le=2)
    length: Weight = 1
    contrast: Weight = 0.05
    temperature: float = Field(default=0.07, ge=0.01, le=1)
    diversity: Weight = 0.05


class HardeningRecipe(Recipe):
    model: str = "dlib"
    spec: str | None = None
    teacher: str | None = None
    faces: Annotated[StrictInt, Field(ge=MIN_FACES)] | None = None
    frozen_layers: StrictInt = Field(default=1, ge=0)
    invented: Share = 0
    attention_maps: StrictInt = Field(default=0, ge=0, le=64)
    placer: bool = False
    loss: Loss = Loss()

    @model_validator(mode="after")
    def _has_only_keys_that_apply(self) -> Self:
        if self.freeze:
            raise ValueError("a graph's parts have no names to `freeze`. Set `frozen_layers`")
        if self.placer and any("centred" in one.kind + one.region for one in self.augment.degradations):
            raise ValueError("the `placer` moves patches by itself. Leave the centred ones out of `degradations`")
        return self
