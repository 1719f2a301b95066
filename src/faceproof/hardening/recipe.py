"""The keys of a recipe for hardening, which docs/recipes.md explains."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.storage.settings import Section
from faceproof.training.recipe import DegradationChoice, FaceCount, Recipe, Share, Weight

MIN_HELD_OUT = 5  # The thresholds are carried over on pairs of held-out faces.


class Loss(Section):
    power: float = Field(default=1, ge=0.25, le=2)
    length: Weight = 1
    contrast: Weight = 0.05
    temperature: float = Field(default=0.07, ge=0.01, le=1)
    diversity: Weight = 0.05
    consistency: Weight = 0.4


class HardeningRecipe(Recipe):
    model: str = "dlib"
    spec: str | None = None
    teacher: str | None = None
    faces: FaceCount | None = None
    frozen_layers: Annotated[StrictInt, Field(ge=0)] | Literal["auto"] = 1
    weights: Literal["all", "dense"] = "all"
    last_layer_share: Share = 1
    keep_best: bool = False
    invented: Share = 0
    patch_pairs: Share = 0
    quality_bias: float = Field(default=0, ge=0, le=10)
    attention_maps: StrictInt = Field(default=0, ge=0, le=64)
    placer: bool = False
    loss: Loss = Loss()

    @model_validator(mode="after")
    def _suits_hardening(self) -> Self:
        if self.freeze:
            raise ValueError("a graph's parts have no names to `freeze`. Set `frozen_layers`")
        if self.placer and any("centred" in choice.kind + choice.region for choice in self.augment.degradations):
            raise ValueError("the `placer` moves patches by itself. Leave the centred ones out of `degradations`")
        if 0 < self.patch_pairs * self.batch / self.accumulate < 4:
            raise ValueError("`patch_pairs` gives fewer than two pairs in a pass. Raise it, or raise `batch`")
        if self.validation.people < MIN_HELD_OUT:
            raise ValueError(f"`validation.people` is {self.validation.people}. Raise it to {MIN_HELD_OUT} or more")
        return self

    @property
    def degradations(self) -> list[DegradationChoice]:
        """The degradations of all stages."""
        return [choice for stage in self.staged for choice in stage.augment.degradations]
