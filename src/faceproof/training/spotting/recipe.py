"""The keys of a recipe for the spotter."""

from typing import Annotated, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.training.completion.recipe import SceneRecipe
from faceproof.training.sampling import MIN_FACES


class SpottingRecipe(SceneRecipe):
    faces: Annotated[StrictInt, Field(ge=MIN_FACES)] | None = None
    thickness: float = Field(default=0.15, gt=0, le=1)  # of the crop

    @model_validator(mode="after")
    def _has_only_keys_that_apply(self) -> Self:
        if self.freeze:
            raise ValueError("a spotter has no parts to `freeze`")
        return self
