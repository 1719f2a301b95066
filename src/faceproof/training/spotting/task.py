"""The spotter sees the completer's scenes, and marks the covers that are thin."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.datasets.crops import Crops
from faceproof.errors import UsageError
from faceproof.nets.spotter import Spotter
from faceproof.recognition.inpainting.gated import GATE_PROBABILITY
from faceproof.runtime.crop_networks import SPOTTERS
from faceproof.storage.files import PathLike
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.completion.scenes import Covered, CoverJob, scene_spec
from faceproof.training.export import write_crop_network
from faceproof.training.identity import scaled
from faceproof.training.sampling import hold_out_faces
from faceproof.training.sources import Sources
from faceproof.training.spotting.recipe import SpottingRecipe
from faceproof.training.task import Task

PART = "spotter"
_WORST = 0.03


def prepare(
    recipe: SpottingRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "SpottingTask":
    if validate is not None:
        raise UsageError("A spotter is validated on faces that are held out of its data. Leave out --validate.")
    task = SpottingTask(recipe, sources.open(data, scene_spec(recipe), labelled=False, limit=recipe.faces))
    if recipe.init is not None and not resuming:
        load_network(task.parts[PART], Path(recipe.init), f"{PART}.")
    return task


def thin_parts(mask: np.ndarray, thickness: float) -> np.ndarray:
    """The pieces of a mask of bools that are nowhere thicker than so many pixels."""
    count, pieces = cv2.connectedComponents(mask.astype(np.uint8))
    is_deep = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5) > thickness / 2
    return mask & (np.bincount(pieces[is_deep], minlength=count) == 0)[pieces]


class SpottingTask(Task[SpottingRecipe]):
    def __init__(self, recipe: SpottingRecipe, crops: Crops) -> None:
        split = hold_out_faces(crops, recipe.validation.people, recipe.faces)
        self.recipe, self.crops, self.rows, self.failed = recipe, crops, split.training, list(crops.failures)
        self.fingerprint = crops.fingerprint
        self.summary = f"{len(self.rows):,} faces. {len(split.validation):,} others validate it"
        torch.manual_seed(recipe.seed)
        self._spotter = Spotter()
        self.parts = {PART: self._spotter}
        job = replace(self.batch_job(recipe.staged[-1]), rows=split.validation, seed=0)
        self._held_out = job.batch(0, [(at, at) for at in range(len(job.rows))])

    def batch_job(self, stage: SpottingRecipe) -> CoverJob:
        return CoverJob(self.crops, self.rows, stage.augment, self.recipe.seed, stage.alignment, stage.scenes)

    def losses(self, part: str, batch: Batch, stage: SpottingRecipe, progress: float) -> dict[str, Tensor]:
        logits, wanted = self._cells(batch)
        # A single false cell makes the completer run, so the worst of each crop counts again.
        worst = functional.softplus(logits.masked_fill(wanted > 0, -torch.inf).amax((1, 2, 3))).mean()
        return {"loss": functional.binary_cross_entropy_with_logits(logits, wanted) + _WORST * worst}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Shares of the crops with a thin cover that are spotted, and of the others that are passed."""
        self._spotter.eval()
        logits, wanted = (cells.amax((1, 2, 3)) for cells in self._cells(self._held_out))
        self._spotter.train()
        is_right = (logits.sigmoid() > GATE_PROBABILITY) == (wanted > 0)
        kinds = {"thin_spotted": wanted > 0, "others_passed": wanted == 0}
        return {name: float(is_right[own].sum() / own.sum().clamp(min=1)) for name, own in kinds.items()}

    def export(self, path: Path) -> None:
        write_crop_network(path, _Exported(self._spotter), self._held_out.pixels[:3], SPOTTERS, self.recipe.template)

    def _cells(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The logits, and 1 where a cell holds some of a thin cover."""
        assert isinstance(batch, Covered)
        device = next(self._spotter.parameters()).device
        logits = self._spotter(scaled(torch.from_numpy(batch.pixels).to(device))).float()
        thin = np.stack([thin_parts(mask, self.recipe.thickness * self.recipe.size) for mask in batch.masks])
        return logits, functional.adaptive_max_pool2d(torch.from_numpy(thin).to(logits)[:, None], logits.shape[2:])


class _Exported(nn.Module):
    """From RGB uint8 crops (B, S, S, 3) to each cell's chance (B, S / 12, S / 12), from 0 to 255."""

    def __init__(self, spotter: Spotter) -> None:
        super().__init__()
        self.spotter = spotter

    def forward(self, crops: Tensor) -> Tensor:
        return self.spotter(scaled(crops))[:, 0].sigmoid() * 255
