"""The spotter sees the same occluded crops as the completer, and learns to mark the occlusions that are thin."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.occlusion_detector import OcclusionDetector
from faceproof.recognition.inpainting.gated import GATE_PROBABILITY
from faceproof.runtime.crop_networks import SPOTTERS
from faceproof.training.completion.occlusions import OccludedBatch, OcclusionJob, source_spec
from faceproof.training.export import write_crop_network
from faceproof.training.sources import TaskInputs
from faceproof.training.spotting.recipe import SpottingRecipe
from faceproof.training.task import Losses, UnlabelledTask, load_initial_weights, scaled

_FALSE_ALARM_WEIGHT = 0.03


def thin_parts(mask: np.ndarray, thickness: float) -> np.ndarray:
    """Keep the connected pieces of a boolean mask that are nowhere thicker than `thickness` pixels."""
    count, pieces = cv2.connectedComponents(mask.astype(np.uint8))
    is_deep = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5) > thickness / 2
    return mask & (np.bincount(pieces[is_deep], minlength=count) == 0)[pieces]


class SpottingTask(UnlabelledTask[SpottingRecipe, OccludedBatch]):
    def __init__(self, recipe: SpottingRecipe, inputs: TaskInputs) -> None:
        crops = inputs.sources.open(inputs.data, source_spec(recipe), labelled=False, limit=recipe.faces)
        super().__init__(recipe, crops, max_faces=recipe.faces)
        torch.manual_seed(recipe.seed)
        self._spotter = OcclusionDetector()
        self.parts = {"spotter": self._spotter}
        self._held_out: OccludedBatch = self.held_out_job().batch_of(range(len(self.held_out_rows)))
        load_initial_weights(recipe, self.parts, resuming=inputs.resuming)

    def batch_job(self, stage: SpottingRecipe) -> OcclusionJob:
        return OcclusionJob(self.crops, self.rows, stage.augment, stage.seed, stage.alignment, stage.scenes)

    def losses(self, part: str, batch: OccludedBatch, stage: SpottingRecipe, progress: float) -> Losses:
        logits, targets = self._cells(batch)
        # A single false cell makes the completer run, so the worst cell of each crop counts again.
        false_alarms = functional.softplus(logits.masked_fill(targets > 0, -torch.inf).amax((1, 2, 3))).mean()
        entropy = functional.binary_cross_entropy_with_logits(logits, targets)
        return {"loss": entropy + _FALSE_ALARM_WEIGHT * false_alarms}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Return the share of crops with a thin occlusion that are flagged, and of other crops that are not."""
        self._spotter.eval()
        logits, targets = (cells.amax((1, 2, 3)) for cells in self._cells(self._held_out))
        self._spotter.train()
        is_right = (logits.sigmoid() > GATE_PROBABILITY) == (targets > 0)
        groups = {"thin_spotted": targets > 0, "others_passed": targets == 0}
        return {name: float(is_right[group].sum() / group.sum().clamp(min=1)) for name, group in groups.items()}

    def export(self, path: Path) -> None:
        write_crop_network(path, _Exported(self.parts), self._held_out.pixels, SPOTTERS, self.recipe.template)

    def _cells(self, batch: OccludedBatch) -> tuple[Tensor, Tensor]:
        """Return each cell's logit, and its target, which is 1 if it holds some of a thin occlusion."""
        logits = self._spotter(self.pictures(batch.pixels)).float()
        thin = np.stack([thin_parts(mask, self.recipe.thickness * self.recipe.size) for mask in batch.masks])
        return logits, functional.adaptive_max_pool2d(torch.from_numpy(thin).to(logits)[:, None], logits.shape[2:])


class _Exported(nn.ModuleDict):
    """Maps RGB uint8 crops (B, S, S, 3) to each cell's probability (B, S / 12, S / 12), scaled from 0 to 255."""

    def forward(self, crops: Tensor) -> Tensor:
        return self["spotter"](scaled(crops))[:, 0].sigmoid() * 255
