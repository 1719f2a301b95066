"""Each of MTCNN's networks sees a degraded window, and learns what its frozen original gives for the clean one."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from faceproof.errors import ConfigError, TrainingError
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.runtime.detector_files import MTCNN_NETWORKS, merge_networks
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import mtcnn_graph
from faceproof.storage.files import write_bytes
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.detection.scene_task import SceneTask
from faceproof.training.detection.windows import WindowBatch, WindowJob
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, load_initial_weights

_MIN_BOX_OVERLAP = 0.4  # MTCNN's authors train the box on windows that overlap the face at least this much.
_LOGIT_RANGE, _LOGIT_WEIGHT = 9, 0.03
_FACE_PROBABILITY = 0.7  # In validation, a window above this counts as a detection.
# Each network gives a face logit, and then offsets: four for the box and, in O-Net, ten for the landmarks.
_LOGIT, _OFFSETS, _LANDMARKS = 0, slice(1, None), slice(5, None)


class MtcnnTask(SceneTask[WindowBatch]):
    def __init__(self, recipe: DetectionRecipe, inputs: TaskInputs) -> None:
        if unknown := {name for stage in recipe.staged for name in stage.freeze} - set(MTCNN_NETWORKS):
            raise ConfigError(f'`freeze` names "{min(unknown)}". Choose from {", ".join(MTCNN_NETWORKS)}.')
        super().__init__(recipe, inputs)
        self._students, self._originals = _load_networks(), _load_networks()
        self.parts, self.teachers = dict(self._students), tuple(self._originals.values())
        self._held_out: WindowBatch = self.held_out_batch()
        load_initial_weights(recipe, self.parts, resuming=inputs.resuming)

    def begin(self, stage: DetectionRecipe) -> None:
        for name in stage.freeze:
            self.parts[name].requires_grad_(False)

    def batch_job(self, stage: DetectionRecipe) -> WindowJob:
        proposer = Mtcnn(Engine(threads=1))
        return WindowJob(self.crops, self.rows, stage.augment, stage.seed, stage, self.backgrounds, proposer)

    def losses(self, part: str, batch: WindowBatch, stage: DetectionRecipe, progress: float) -> Losses:
        output, target, overlaps = self._outputs(part, batch)
        logit, target_logit, has_face = output[:, _LOGIT], target[:, _LOGIT], overlaps >= 0
        probability = target_logit.sigmoid() * has_face
        entropy = functional.binary_cross_entropy_with_logits(logit, probability, reduction="none")
        # The detector's thresholds tell 0.99 from 0.9995, which the cross-entropy hardly does.
        logit_error = functional.huber_loss(logit, target_logit.clamp(-_LOGIT_RANGE, _LOGIT_RANGE), reduction="none")
        errors = functional.smooth_l1_loss(output[:, _OFFSETS], target[:, _OFFSETS], reduction="none", beta=0.02)
        box_errors, landmark_errors = errors.tensor_split([4], dim=1)
        loss = entropy * torch.where(has_face, 1, stage.loss.false_alarms) + _LOGIT_WEIGHT * logit_error * has_face
        box_weights = torch.maximum(probability, overlaps > _MIN_BOX_OVERLAP)
        loss = loss + stage.loss.box * box_errors.mean(dim=1) * box_weights
        if part == "onet":
            loss = loss + stage.loss.landmarks * landmark_errors.mean(dim=1) * probability
        return {"loss": loss.mean()}

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """The rates are shares of windows and not of photos. The landmarks' error is a share of the window's side."""
        figures = {}
        for name in MTCNN_NETWORKS:
            output, target, overlaps = self._outputs(name, self._held_out)
            is_face = (target[:, _LOGIT].sigmoid() > _FACE_PROBABILITY) & (overlaps > _MIN_BOX_OVERLAP)
            detected = output[:, _LOGIT].sigmoid() > _FACE_PROBABILITY
            figures[f"{name}_faces_found"] = float(detected[is_face].sum() / is_face.sum().clamp(min=1))
        # The other figures are those of the last network, O-Net.
        errors = (output - target)[is_face, _LANDMARKS].view(-1, 2, 5).norm(dim=1)
        alarms = detected[overlaps < 0].sum() / (overlaps < 0).sum().clamp(min=1)
        return figures | {"false_alarms": float(alarms), "landmark_error": float(errors.mean().nan_to_num())}

    def export(self, path: Path) -> None:
        graphs = {name: student.to_onnx() for name, student in self._students.items()}
        for name, graph in graphs.items():
            with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 is too coarse.
                expected = self._outputs(name, self._held_out)[0].cpu().numpy()
            exported = Network(name, graph.SerializeToString, Engine("onnxruntime"))(self._held_out.degraded[name])
            if not np.allclose(exported.reshape(expected.shape), expected, atol=1e-2):
                raise TrainingError(f"The ONNX graph of {name} differs from PyTorch's, so it is not written.")
        write_bytes(path, merge_networks(graphs).SerializeToString(), private=False)

    def _outputs(self, name: str, batch: WindowBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the student's output for the degraded windows, the original's for the clean ones, and the overlaps."""
        clean, degraded, overlaps = map(self.tensor, (batch.clean[name], batch.degraded[name], batch.overlaps))
        with torch.no_grad(), torch.autocast(clean.device.type, enabled=False):
            target = self._originals[name](clean).flatten(1)
        return self._students[name](degraded).flatten(1).float(), target, overlaps


def _load_networks() -> dict[str, OnnxGraph]:
    return {name: OnnxGraph(onnx.load_from_string(mtcnn_graph(name)), name) for name in MTCNN_NETWORKS}
