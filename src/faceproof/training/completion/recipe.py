"""The keys of a recipe for completion. The defaults are those of Hörmann's thesis, section 4.6.1."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.geometry.alignment import TEMPLATES, Template
from faceproof.nets.configs import GeneratorConfig, GeneratorWidth
from faceproof.storage.settings import Section
from faceproof.training import recipe
from faceproof.training.recipe import DegradationChoice, Recipe, Share, TemplateName, Weight

_SHAPES = ("rectangle", "word", "caption", "blob", "scribble")
OCCLUSIONS = (*_SHAPES, "cloth", "mask", "sunglasses", "sticker", "fence", "confetti")


class Scenes(Section):
    """How occlusions are drawn onto a face."""

    photographic: bool = False
    overlap: recipe.Below1 = 0
    transparent: Share = 0
    reframed: Share = 0


class Optimiser(recipe.Optimiser):
    coarse: float = Field(default=1, gt=0, le=100)  # The coarse network's share of the rate.
    outputs: float = Field(default=1, gt=0, le=100)  # The output layers' share of their network's rate.


class Loss(Section):
    occluded: Weight = 3
    visible: Weight = 1
    mask: Weight = 10
    fine_occluded: Weight = 0
    squared: Weight = 0
    adversarial: Weight = 1
    perceptual: Weight = 0.1
    style: Weight = 0
    embedding: Weight = 0
    smoothing: float = Field(default=0, ge=0, le=10)
    depths: tuple[Annotated[StrictInt, Field(ge=1)], ...] = Field(default=(1, 3), min_length=1)


class Augment(recipe.Augment):
    colour: Share = 0
    degraded: Share = 0.9
    degradations: tuple[DegradationChoice, ...] = tuple(
        DegradationChoice.model_validate({"kind": kind, "region": "anywhere", "level": {"uniform": levels}})
        for kind, levels in (("rectangle", [0.01, 0.15]), ("word", [0.05, 0.5]))
    )


class OcclusionRecipe(Recipe):
    """The keys of a network that learns from occluded crops and the masks of their occlusions."""

    template: TemplateName = "custom"
    size: StrictInt = Field(default=112, ge=32, le=256)
    augment: Augment = Augment()
    scenes: Scenes = Scenes()

    @model_validator(mode="after")
    def _has_occlusions(self) -> Self:
        kinds = {choice.kind for choice in self.augment.degradations}
        if not kinds or not kinds <= set(OCCLUSIONS):
            raise ValueError(f"`augment.degradations` takes only occlusions: {', '.join(OCCLUSIONS)}")
        return self

    @property
    def alignment(self) -> Template:
        return TEMPLATES[self.template].resized(self.size)


class CompletionRecipe(OcclusionRecipe):
    model: str = "dlib"
    spec: str | None = None
    freeze: tuple[Literal["coarse", "fine"], ...] = ()
    network: GeneratorConfig = GeneratorConfig()
    discriminator_width: GeneratorWidth = 64
    optimiser: Optimiser = Optimiser()
    loss: Loss = Loss()

    @model_validator(mode="after")
    def _has_something_to_learn(self) -> Self:
        if len(set(self.freeze)) == 2:
            raise ValueError("`freeze` names both networks, so nothing would learn")
        return self

    @property
    def refines(self) -> bool:
        return "fine" not in self.freeze

    @property
    def is_adversarial(self) -> bool:
        return self.refines and self.loss.adversarial > 0
