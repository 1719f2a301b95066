"""The keys of a recipe for hardening."""

from typing import Annotated

from pydantic import Field, StrictInt

from faceproof.media.settings import Section
from faceproof.training.recipe import Recipe, Share, Weight
from faceproof.training.sampling import MIN_FACES


class Loss(Section):
    length: Weight = 1
    contrast: Weight = 0.05
    temperature: float = Field(default=0.07, ge=0.01, le=1)
    diversity: Weight = 0.05


class HardeningRecipe(Recipe):
    model: str = "dlib"
    spec: str | None = None
    faces: Annotated[StrictInt, Field(ge=MIN_FACES)] | None = None
    frozen_layers: StrictInt = Field(default=1, ge=0)
    invented: Share = 0
    attention_maps: StrictInt = Field(default=0, ge=0, le=64)
    loss: Loss = Loss()
