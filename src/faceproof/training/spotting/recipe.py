"""The keys of a recipe for the spotter."""

from typing import Self

from pydantic import Field, model_validator

from faceproof.training.completion.recipe import OcclusionRecipe
from faceproof.training.recipe import FaceCount


class SpottingRecipe(OcclusionRecipe):
    faces: FaceCount | None = None
    thickness: float = Field(default=0.15, gt=0, le=1)  # The thickest occlusion to mark, as a share of the crop's side.

    @model_validator(mode="after")
    def _has_only_keys_that_apply(self) -> Self:
        if self.freeze:
            raise ValueError("a spotter has no parts to `freeze`")
        return self
