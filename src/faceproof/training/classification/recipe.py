"""The keys of a recipe for a classifier."""

from typing import Literal

from pydantic import Field, StrictInt

from faceproof.storage.settings import Section
from faceproof.training import recipe
from faceproof.training.recipe import Below1, CustomBackbone, Recipe, Share, Weight

Kind = Literal["alexnet", "vgg16", "resnet18", "resnet34", "resnet50", "resnet101"]


class Network(CustomBackbone):
    kind: Kind = "alexnet"
    width: float = Field(default=1, gt=0, le=4)
    hidden: StrictInt = Field(default=4096, ge=2, le=8192)
    dropout: Below1 = 0.5
    normalised: bool = False
    stride: StrictInt = Field(default=4, ge=1, le=4)  # This is the stride of AlexNet's first layer.


class Loss(Section):
    l1: Weight = 0  # For L2, set the optimiser's `weight_decay`.


class Augment(recipe.Augment):
    """Flips would show the poses and lights that a biased set leaves out, and degradations would need landmarks."""

    flip: Literal[0] = 0
    colour: Share = 0
    degradations: tuple[()] = ()
    afterwards: tuple[()] = ()


class ClassificationRecipe(Recipe):
    size: StrictInt = Field(default=227, ge=32, le=512)
    freeze: tuple[()] = ()
    network: Network = Network()
    loss: Loss = Loss()
    augment: Augment = Augment()
