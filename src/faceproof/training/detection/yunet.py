"""YuNet sees a degraded picture, and learns in each cell what its frozen original gives for the clean one."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from faceproof.errors import TrainingError
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.recognition.detection.yunet import YuNet
from faceproof.runtime.convert.single_shot import COLUMNS, wrap
from faceproof.runtime.detector_files import STRIDES
from faceproof.runtime.downloads import downloaded_file
from faceproof.runtime.engines import Engine, Network
from faceproof.storage.files import write_bytes
from faceproof.training.detection.pictures import PictureBatch, PictureJob
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.detection.scene_task import SceneTask
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, load_initial_weights, with_total

# A cell's row holds its score, its box's centre and log size, and its landmarks. Lengths are in cells.
_SCORE, _CENTRE, _LOG_SIZE, _LANDMARKS = 0, slice(1, 3), slice(3, 5), slice(5, None)
_FROZEN_LAYERS = 7  # These work on large feature maps, and would take half of the time.
_WHITENING_PICTURES = 96
_SURENESS_WEIGHT = 0.3
_LOGIT_GAIN = 0.1  # A copy is less sure of its best cell than its original is. This makes up for that.


class YuNetTask(SceneTask[PictureBatch]):
    def __init__(self, recipe: DetectionRecipe, inputs: TaskInputs) -> None:
        self._file = downloaded_file(DETECTORS[recipe.network].weights).read_bytes()
        super().__init__(recipe, inputs)
        graph = wrap(onnx.load_from_string(self._file), "yunet")
        self._student = OnnxGraph(onnx.load_from_string(graph), recipe.network, frozen=_FROZEN_LAYERS)
        self._original = OnnxGraph(onnx.load_from_string(graph), recipe.network)
        self.parts, self.teachers = {"yunet": self._student}, (self._original,)
        self._held_out: list[PictureBatch] = [self.held_out_batch(step) for step in range(2)]
        typical = self.batch_job(recipe.staged[0]).batch_of(np.arange(_WHITENING_PICTURES) % len(self.rows), step=1)
        self._student.whiten(torch.from_numpy(typical.pixels))
        load_initial_weights(recipe, self.parts, resuming=inputs.resuming)

    def batch_job(self, stage: DetectionRecipe) -> PictureJob:
        return PictureJob(self.crops, self.rows, stage.augment, stage.seed, stage, self.backgrounds)

    def losses(self, part: str, batch: PictureBatch, stage: DetectionRecipe, progress: float) -> Losses:
        output, target, has_face = self._outputs(batch)
        logit, target_logit = (rows[..., _SCORE].logit(1e-7) for rows in (output, target))
        entropy = functional.binary_cross_entropy_with_logits(logit, target[..., _SCORE], reduction="none")
        score = (entropy.sum(dim=1) * torch.where(has_face, 1, stage.loss.false_alarms)).mean()
        # Only cells that see a face have a box and landmarks. Their errors are shares of the face's side.
        weights, side = target[..., _SCORE] ** 3, target[..., _LOG_SIZE].mean(dim=-1).exp().clamp(min=1)
        errors = (output - target).abs()
        box = errors[..., _CENTRE].mean(dim=-1) / side + errors[..., _LOG_SIZE].mean(dim=-1) / 2
        landmarks = errors[..., _LANDMARKS].mean(dim=-1) / side
        # The search skips its slow checks for a score of 0.92, which the cross-entropy hardly tells from 0.90.
        sureness = (logit - target_logit - _LOGIT_GAIN).abs()
        by_cell = {"box": box, "landmarks": landmarks, "sureness": sureness}
        terms = {name: (term * weights).sum(dim=1).mean() for name, term in by_cell.items()}
        return with_total({"score": score} | terms, dict(stage.loss) | {"score": 1, "sureness": _SURENESS_WEIGHT})

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """The rates are shares of pictures. The landmarks' error is a share of the face's side."""
        found, alarms, errors = [], [], []
        for batch in self._held_out:
            output, target, has_face = self._outputs(batch)
            is_face, detected = (rows[..., _SCORE] > YuNet.min_score for rows in (target, output))
            found.append((is_face & detected).any(dim=1)[is_face.any(dim=1)])
            alarms.append(detected.any(dim=1)[~has_face])
            distances = (output - target)[is_face][:, _LANDMARKS].view(-1, 5, 2).norm(dim=2).mean(dim=1)
            errors.append(distances / target[is_face][:, _LOG_SIZE].mean(dim=1).exp())
        figures = {"faces_found": found, "false_alarms": alarms, "landmark_error": errors}
        return {name: float(torch.cat(parts).float().mean().nan_to_num()) for name, parts in figures.items()}

    def export(self, path: Path) -> None:
        """Write the makers' graph with the new weights, which any program that runs YuNet can then use."""
        model = onnx.load_from_string(self._file)
        trained = {tensor.name: tensor for tensor in self._student.to_onnx().graph.initializer}
        for tensor in model.graph.initializer:
            tensor.CopyFrom(trained[tensor.name])
        content, picture = model.SerializeToString(), self._held_out[0].pixels[:1]
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 is too coarse.
            expected = self._cells(self._student, picture)[0].cpu().numpy()
        exported = Network("YuNet", lambda: wrap(model, "yunet"), Engine("onnxruntime"))(picture)
        if not np.allclose(exported, expected, atol=1e-2):
            raise TrainingError("The ONNX graph of YuNet differs from PyTorch's, so it is not written.")
        write_bytes(path, content, private=False)

    def _outputs(self, batch: PictureBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the student's cells for the degraded pictures, their targets, and which pictures show a face."""
        has_face = self.tensor(batch.has_face)
        with torch.no_grad():
            target = self._cells(self._original, batch.clean) * has_face[:, None, None]
        return self._cells(self._student, batch.pixels), target, has_face

    def _cells(self, network: OnnxGraph, pictures: np.ndarray) -> Tensor:
        """Return the rows (B, cells, 15). They are computed in float32, as bf16 would move the landmarks."""
        pixels = self.tensor(pictures)
        count, side = pixels.shape[:2]
        with torch.autocast(pixels.device.type, enabled=False):
            by_stride = network(pixels).split([count * (side // stride) ** 2 for stride in STRIDES])
        return torch.cat([rows.view(count, -1, COLUMNS) for rows in by_stride], dim=1)
