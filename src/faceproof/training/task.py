"""What the loop needs to know of a network and its losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from faceproof.datasets.crops import Crops
from faceproof.training.batches import Batch, BatchJob, Order
from faceproof.training.recipe import Optimiser, Recipe


class Task(ABC):
    """Each of `parts` has its own optimiser and loss, and they are updated in turn at every step.

    Checkpoints hold the parts. A `teacher` is moved to the device and frozen, but not saved.
    """

    recipe: Recipe
    crops: Crops
    rows: np.ndarray  # of the crops, to train on
    fingerprint: str  # of all data that the results depend on
    parts: dict[str, nn.Module]
    teachers: tuple[nn.Module, ...] = ()
    may_skip_parameters = False  # a loss need not reach every parameter of its part

    @abstractmethod
    def losses(self, part: str, batch: Batch, stage: Recipe, progress: float) -> dict[str, Tensor]:
        """`loss` is minimised, and all are logged. `progress` runs from 0 to 1 in each stage."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Figures on held-out data. The modules are left in the mode that they were in."""

    @abstractmethod
    def export(self, path: Path) -> None: ...

    def begin(self, stage: Recipe) -> None:  # noqa: B027 (most tasks need none)
        """Called before each stage, with every part set to train: the place to freeze some of them."""

    def optimiser(self, part: str, stage: Recipe) -> Optimiser:
        return stage.optimiser

    def batch_job(self, stage: Recipe) -> Callable[[list[Order]], list[list[Batch]]]:
        return BatchJob(self.crops, self.rows, stage.augment, self.recipe.seed)
