"""The keys of a recipe for aggregation. The defaults are those of Hörmann's thesis, section 6.4.1."""

from typing import Annotated, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.geometry.alignment import TEMPLATES, Template
from faceproof.nets.configs import PifanConfig, PifanWidth
from faceproof.storage.settings import Section
from faceproof.training import recipe
from faceproof.training.recipe import DegradationChoice, Recipe, Share, TemplateName, Weight

Frames = Annotated[StrictInt, Field(ge=1, le=100)]


class Clips(Section):
    """How clips are put together. docs/recipes.md explains each key."""

    real: bool = True
    frames: tuple[Frames, ...] = Field(default=(10,), min_length=1)  # Each step draws one of these lengths.
    registered: bool = False
    reframed: Share = 0
    compressed: Share = 0
    generated: Share = 0
    stranger: Share = 0
    same_fault: Share = 0
    all_degraded: Share = 0
    one_spared: Share = 0
    clean: Share = 0


class Loss(Section):
    discriminative: Weight = 1
    margin: Weight = 1
    centre: Weight = 0.5
    centre_rate: Share = 0.5
    average: Weight = 0
    adversarial: Weight = 1
    total_variation: Weight = 1e-4
    pixel: Weight = 0
    embedding: Weight = 0
    smoothing: float = Field(default=0, ge=0, le=10)

    @property
    def needs_frame_features(self) -> bool:
        return any((self.discriminative, self.centre, self.average))


class Augment(recipe.Augment):
    degradations: tuple[DegradationChoice, ...] = tuple(
        DegradationChoice.model_validate({"kind": "motion_blur", "level": size}) for size in (7, 9, 11)
    )


class AggregationRecipe(Recipe):
    model: str = "dlib"
    spec: str | None = None
    template: TemplateName = "arcface"
    size: StrictInt = Field(default=112, ge=32, le=256)
    freeze: tuple[()] = ()
    network: PifanConfig = PifanConfig()
    discriminator_width: PifanWidth = 64
    clips: Clips = Clips()
    augment: Augment = Augment()
    loss: Loss = Loss()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        network, clips = self.network, self.clips
        if self.size % network.fold:
            raise ValueError(f"a `size` of {self.size} is no multiple of `network.fold`, which is {network.fold}")
        if network.ordered and network.blend:
            raise ValueError("an `ordered` network has one branch, so it cannot `blend`")
        if clips.all_degraded + clips.one_spared + clips.clean > 1:
            raise ValueError("`clips.all_degraded`, `one_spared` and `clean` add up to more than 1")
        return self

    @property
    def alignment(self) -> Template:
        return TEMPLATES[self.template].resized(self.size)
