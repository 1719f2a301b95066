"""What the loop needs to know of a network and its losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from faceproof.datasets.crops import Crops
from faceproof.errors import Failure
from faceproof.training.batches import Batch, BatchJob, Order
from faceproof.training.recipe import Optimiser, Recipe

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


class Task(ABC, Generic[AnyRecipe]):
    """Each of `parts` has its own optimiser and loss, and they are updated in turn at every step.

    Checkpoints hold the parts. A `teacher` is moved to the device and frozen, but not saved.
    """

    recipe: AnyRecipe
    crops: Crops
    rows: np.ndarray  # of the crops, to train on
    fingerprint: str  # of all data that the results depend on
    parts: dict[str, nn.Module]
    teachers: tuple[nn.Module, ...] = ()
    summary: str  # of the data, in a sentence without its full stop
    failed: list[Failure]  # images that are left out
    people = 0  # where they are known
    held_out_people = 0
    may_skip_parameters = False  # a loss need not reach every parameter of its part

    @abstractmethod
    def losses(self, part: str, batch: Batch, stage: AnyRecipe, progress: float) -> dict[str, Tensor]:
        """`loss` is minimised, and all are logged. `progress` runs from 0 to 1 in each stage."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Figures on held-out data. The modules are left in the mode that they were in."""

    @abstractmethod
    def export(self, path: Path) -> None: ...

    def begin(self, stage: AnyRecipe) -> None:
        """Called before each stage, with every part set to train: the place to freeze some of them."""

    def optimiser(self, part: str, stage: AnyRecipe) -> Optimiser:
        return stage.optimiser

    def rate_share(self, parameter: str, stage: AnyRecipe) -> float:
        """For a part whose parameters do not all learn at its rate."""
        return 1

    def batch_job(self, stage: AnyRecipe) -> Callable[[list[Order]], list[list[Batch]]]:
        return BatchJob(self.crops, self.rows, stage.augment, self.recipe.seed)
