"""The keys of a recipe for a recogniser."""

from typing import Literal, Self

from pydantic import Field, StrictInt, model_validator

from faceproof.nets.configs import AttentionConfig, ResNetConfig
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.settings import Section
from faceproof.training.recipe import CustomBackbone, Recipe, Share, TemplateName, Weight


class Input(Section):
    size: StrictInt = Field(default=112, ge=32, le=512)
    template: TemplateName = "arcface"


class Network(ResNetConfig, CustomBackbone):
    """A ResNet, unless `backbone` names a user's module."""


class Loss(Section):
    head: Literal["softmax", "sphereface", "cosface", "arcface", "none"] = "softmax"
    scale: float = Field(default=64, gt=0, le=1000)
    margin: float | None = None
    margin_warmup: Share = 0
    triplet: Weight = 0
    triplet_margin: float = Field(default=0.2, gt=0, le=4)
    mining: Literal["semi-hard", "hard", "all"] = "semi-hard"
    centre: Weight = 0
    centre_rate: Share = 0.5
    weighted: bool = False
    diversity: Weight = 1

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.head == "none" and not self.triplet:
            raise ValueError("without a `head`, `triplet` needs a weight above 0")
        low, high = (1, 4) if self.head == "sphereface" else (0, 1.5)
        if self.margin is not None and self.margins and not low <= self.margin <= high:
            raise ValueError(f"the `margin` of {self.head} is from {low} to {high}, not {self.margin:g}")
        return self

    @property
    def margins(self) -> dict[str, float]:
        """The arguments of `MarginHead`. The default margins are those that Deng et al. compare."""
        known = {"sphereface": ("m1", 1.35), "arcface": ("m2", 0.5), "cosface": ("m3", 0.35)}
        if self.head not in known:
            return {}
        name, default = known[self.head]
        return {"scale": self.scale, name: default if self.margin is None else self.margin}


class RecognitionRecipe(Recipe):
    input: Input = Input()
    network: Network = Network()
    attention: AttentionConfig = AttentionConfig()
    loss: Loss = Loss()

    @model_validator(mode="after")
    def _suits_network(self) -> Self:
        if self.loss.triplet and self.per_person < 2:
            raise ValueError("triplets need several faces of a person in each batch. Set `per_person` to 2 or more")
        if self.attention.maps and self.network.backbone:
            raise ValueError("`attention` is for the built-in networks, not for a `backbone` of your own")
        return self

    @property
    def min_pass_size(self) -> int:
        """A triplet needs two people."""
        return self.per_person * 2 if self.loss.triplet else super().min_pass_size

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(name=self.name, licence=self.licence, template=self.input.template, size=self.input.size)
