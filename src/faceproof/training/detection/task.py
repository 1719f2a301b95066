"""Each of MTCNN's networks sees a degraded window, and learns its own frozen output for the clean one."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from faceproof.datasets.crops import Crops
from faceproof.errors import ConfigError, Failure, MediaError, TrainingError, UsageError
from faceproof.media.discovery import find_media, is_folder
from faceproof.media.images import read_image
from faceproof.media.sources import content_digest
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.parallel.progress import progress
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.runtime.detector_files import MTCNN_NETWORKS, merge_networks
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import mtcnn_graph
from faceproof.storage.files import PathLike, write_bytes
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.detection.windows import SCENE_SPEC, WindowJob, Windows
from faceproof.training.sampling import hold_out_faces
from faceproof.training.sources import Sources
from faceproof.training.task import Task

_FRAMES_PART = 0.4  # from this overlap on, MTCNN's authors train the box
_LOGIT_RANGE, _LOGIT_WEIGHT = 9, 0.03
_PASS = 0.7


def prepare(
    recipe: DetectionRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "DetectionTask":
    if validate is not None:
        raise UsageError("A detector is validated on faces that are held out of its data. Leave out --validate.")
    if unknown := {name for stage in recipe.staged for name in stage.freeze} - set(MTCNN_NETWORKS):
        raise ConfigError(f'`freeze` names "{min(unknown)}". Choose from {", ".join(MTCNN_NETWORKS)}.')
    folder = recipe.backgrounds
    backgrounds, unreadable = _readable(folder) if folder and is_folder(folder) else ([], [])
    if len(backgrounds) < 10:
        raise ConfigError(
            f"A detector must also learn what is no face, and `backgrounds` names {len(backgrounds)} pictures. "
            "Set it to a folder of at least ten pictures without people; hundreds are better."
        )
    task = DetectionTask(recipe, sources.open(data, SCENE_SPEC, labelled=False), backgrounds)
    task.failed += unreadable
    for name, part in task.parts.items() if recipe.init is not None and not resuming else ():
        load_network(part, Path(recipe.init or ""), f"{name}.")
    return task


def _readable(folder: str) -> tuple[list[str], list[Failure]]:
    """Now, as a damaged picture would otherwise end the run at the same step each time."""
    paths, failed = [], []
    for path in progress(list(find_media(folder)), "Checking backgrounds"):
        try:
            read_image(path)
            paths.append(path)
        except MediaError as error:
            failed.append(Failure(path, error))
    return paths, failed


class DetectionTask(Task[DetectionRecipe]):
    def __init__(self, recipe: DetectionRecipe, crops: Crops, backgrounds: list[str]) -> None:
        split = hold_out_faces(crops, recipe.validation.people, None)
        self.recipe, self.crops, self.rows, self.failed = recipe, crops, split.training, list(crops.failures)
        self.fingerprint = hashlib.sha256(
            b"".join([crops.fingerprint.encode(), *map(content_digest, backgrounds)])
        ).hexdigest()
        self._backgrounds = [path for at, path in enumerate(backgrounds) if at % 10]
        self.summary = f"{len(self.rows):,} faces and {len(self._backgrounds):,} backgrounds"
        self.parts, self._originals = (
            {name: OnnxGraph(onnx.load_from_string(mtcnn_graph(name)), name) for name in MTCNN_NETWORKS}
            for _ in range(2)
        )
        self.teachers = tuple(self._originals.values())
        job = replace(self.batch_job(recipe.staged[-1]), rows=split.validation, backgrounds=backgrounds[::10], seed=0)
        self._held_out = job.batch(0, list(enumerate(3 * list(range(len(split.validation))))))

    def begin(self, stage: DetectionRecipe) -> None:
        for name in stage.freeze:
            self.parts[name].requires_grad_(False)

    def batch_job(self, stage: DetectionRecipe) -> WindowJob:
        recipe, proposer = self.recipe, Mtcnn(Engine(threads=1))
        own = (proposer, self._backgrounds, recipe.faceless, recipe.windows)
        return WindowJob(self.crops, self.rows, stage.augment, recipe.seed, *own)

    def losses(self, part: str, batch: Batch, stage: DetectionRecipe, progress: float) -> dict[str, Tensor]:
        assert isinstance(batch, Windows)
        output, wanted, overlaps = self._outputs(part, batch)
        faceless = overlaps < 0
        chance = wanted[:, 0].sigmoid() * ~faceless
        found = functional.binary_cross_entropy_with_logits(output[:, 0], chance, reduction="none")
        # The search tells 0.99 from 0.9995, which the cross-entropy hardly does.
        logits = functional.huber_loss(output[:, 0], wanted[:, 0].clamp(-_LOGIT_RANGE, _LOGIT_RANGE), reduction="none")
        errors = functional.smooth_l1_loss(output[:, 1:], wanted[:, 1:], reduction="none", beta=0.02)
        loss = found * torch.where(faceless, stage.loss.false_alarms, 1) + _LOGIT_WEIGHT * logits * ~faceless
        loss = loss + stage.loss.box * errors[:, :4].mean(dim=1) * torch.maximum(chance, overlaps > _FRAMES_PART)
        if part == "onet":
            loss = loss + stage.loss.landmarks * errors[:, 4:].mean(dim=1) * chance
        return {"loss": loss.mean()}

    def validate(self) -> dict[str, float]:
        """Of windows, not of photos. The landmarks' error is a share of the window."""
        figures = {}
        with torch.no_grad():
            for name in MTCNN_NETWORKS:
                output, wanted, overlaps = self._outputs(name, self._held_out)
                faces, passed = (
                    (wanted[:, 0].sigmoid() > _PASS) & (overlaps > _FRAMES_PART),
                    output[:, 0].sigmoid() > _PASS,
                )
                figures[f"{name}_faces_found"] = float(passed[faces].sum() / faces.sum().clamp(min=1))
        errors = (output - wanted)[faces, 5:].view(-1, 2, 5).norm(dim=1)
        alarms = passed[overlaps < 0].sum() / (overlaps < 0).sum().clamp(min=1)
        return figures | {"false_alarms": float(alarms), "landmark_error": float(errors.mean().nan_to_num())}

    def export(self, path: Path) -> None:
        graphs = {name: part.to_onnx() for name, part in self.parts.items()}
        for name, graph in graphs.items():
            with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 is too coarse.
                expected = self._outputs(name, self._held_out)[0].cpu().numpy()
            given = Network(name, graph.SerializeToString, Engine("onnxruntime"))(self._held_out.patches[name][1])
            if not np.allclose(given.reshape(expected.shape), expected, atol=1e-2):
                raise TrainingError(f"The ONNX graph of {name} differs from PyTorch's, so it is not written.")
        write_bytes(path, merge_networks(graphs).SerializeToString(), private=False)

    def _outputs(self, name: str, windows: Windows) -> tuple[Tensor, Tensor, Tensor]:
        """The student's for the degraded windows, the original's for the clean ones, and the overlaps."""
        device = next(self.parts[name].parameters()).device
        clean, spoilt, overlaps = (
            torch.from_numpy(one).to(device) for one in (*windows.patches[name], windows.overlaps)
        )
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            wanted = self._originals[name](clean).flatten(1)
        return self.parts[name](spoilt).flatten(1).float(), wanted, overlaps
