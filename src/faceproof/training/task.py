"""What the training loop needs to know of a network and its losses, and the set-up that tasks share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from faceproof.datasets.crops import Crops
from faceproof.errors import Failure
from faceproof.runtime.spec import ModelSpec
from faceproof.training.batches import Batch, BatchJob
from faceproof.training.checkpoints import (
    BEST,
    CHECKPOINT,
    WEIGHTS,
    load_weights,
    read_state,
    read_tensors,
    with_prefix,
)
from faceproof.training.recipe import Optimiser, Recipe
from faceproof.training.sampling import hold_out_faces

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)
AnyBatch = TypeVar("AnyBatch", bound=Batch)
Losses = dict[str, Tensor]


class Task(ABC, Generic[AnyRecipe, AnyBatch]):
    """Networks with their data, losses, validation and export. A `stage` is the recipe as that stage has it.

    Attributes:
        rows: The rows of `crops` to train on.
        fingerprint: A hash of all data that the results depend on. A run resumes only if it is unchanged.
        parts: The modules that learn, which checkpoints hold. Each has its own optimiser and loss, and they are
            updated in turn at every step.
        teachers: Modules that are moved to the device and frozen, but not saved.
        summary: The end of the sentence that announces the run, which describes the data.
        failed: The images that are left out.
        people: The number of people to train on, or 0 if the task has no labels.
        may_skip_parameters: Whether a loss may leave some parameters of its part without a gradient.
        choices: What `choose` has decided. Checkpoints hold it, so that a run resumes as it began.
    """

    recipe: AnyRecipe
    crops: Crops
    rows: np.ndarray
    fingerprint: str
    parts: dict[str, nn.Module]
    teachers: tuple[nn.Module, ...] = ()
    summary: str
    failed: list[Failure]
    people = 0
    held_out_people = 0
    may_skip_parameters = False
    choices: Mapping[str, int] = {}

    @abstractmethod
    def losses(self, part: str, batch: AnyBatch, stage: AnyRecipe, progress: float) -> Losses:
        """Return scalars to log, of which `loss` is minimised. `progress` runs from 0 to 1 in each stage."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Return figures on held-out data, and leave each module in the mode that it was in."""

    @abstractmethod
    def export(self, path: Path) -> None:
        """Write the trained network as an ONNX file."""

    def choose(self, seconds: float, seconds_per_face: Callable[[], float]) -> None:
        """Set `choices` for a new run of at most `seconds`. The function times a step with the present choices."""

    def merit(self, figures: Mapping[str, float]) -> float | None:
        """Score a row of the log, so that the weights of the best are exported. With None, the last ones are."""
        return None

    def begin(self, stage: AnyRecipe) -> None:
        """Freeze what is not to learn in this stage. The loop has just undone what the last stage froze."""

    def optimiser(self, part: str, stage: AnyRecipe) -> Optimiser:
        return stage.optimiser

    def rate_share(self, parameter: str, stage: AnyRecipe) -> float:
        """Return the factor on the learning rate for the parameter of this name."""
        return 1

    def batch_job(self, stage: AnyRecipe) -> BatchJob:
        """Return the job that makes this stage's batches. It may be sent to other processes."""
        return BatchJob(self.crops, self.rows, stage.augment, self.recipe.seed)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Put an array on the device that the parts are on."""
        first_part = next(iter(self.parts.values()))
        return torch.from_numpy(array).to(next(first_part.parameters()).device)

    def pictures(self, crops: np.ndarray) -> Tensor:
        """Put RGB uint8 crops (..., S, S, 3) on the device, as floats (..., 3, S, S) from -1 to 1."""
        return scaled(self.tensor(crops))


class UnlabelledTask(Task[AnyRecipe, AnyBatch]):
    """A task that needs no labels, and is validated on faces that are held out of its data.

    It uses at most `max_faces` faces. `recognizer` is the spec of a model that the losses depend on.
    """

    def __init__(
        self, recipe: AnyRecipe, crops: Crops, *, max_faces: int | None = None, recognizer: ModelSpec | None = None
    ) -> None:
        self.recipe = recipe
        self.crops = crops
        self.rows, self.held_out_rows = hold_out_faces(crops, recipe.validation.people, max_faces)
        self.failed = list(crops.failures)
        self.summary = f"{len(self.rows):,} faces. {len(self.held_out_rows):,} others validate it"
        self.fingerprint = crops.fingerprint
        if recognizer is not None:
            self.fingerprint = hashlib.sha256(f"{crops.fingerprint} {recognizer.fingerprint}".encode()).hexdigest()

    def held_out_job(self) -> Any:
        """Return the last stage's `batch_job` for the held-out faces, with one seed so that runs can be compared."""
        return replace(self.batch_job(self.recipe.staged[-1]), rows=self.held_out_rows, seed=0)


def load_initial_weights(recipe: Recipe, modules: Mapping[str, nn.Module], *, resuming: bool) -> None:
    """Start a new run from the run that the recipe's `init` names, if any. The keys are the modules' names there."""
    if recipe.init is None or resuming:
        return
    file = Path(recipe.init, CHECKPOINT) if Path(recipe.init).is_dir() else Path(recipe.init)
    read_state(file)  # This refuses a file that is no checkpoint.
    tensors = read_tensors(file)
    for name, module in modules.items():
        load_weights(module, with_prefix(f"{BEST}{name}.", tensors) or with_prefix(f"{WEIGHTS}{name}.", tensors), file)


def with_total(terms: Losses, weights: Mapping[str, float]) -> Losses:
    """Return the terms, with their weighted sum in front as `loss`."""
    first, *others = (weights[name] * term for name, term in terms.items())
    return {"loss": sum(others, first)} | terms


def scaled(crops: Tensor) -> Tensor:
    """Turn RGB uint8 crops (..., S, S, 3) into floats (..., 3, S, S) from -1 to 1. Memory stays channels-last."""
    return crops.movedim(-1, -3).float() / 127.5 - 1
