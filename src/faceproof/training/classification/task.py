"""Train a network to name the people in its training data."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

from faceproof.datasets.pictures import Photos, SplitPictures, held_out
from faceproof.errors import ConfigError, DatasetError, InferenceError
from faceproof.nets.classifiers import alexnet, vgg16
from faceproof.nets.configs import ResNetConfig
from faceproof.nets.onnx_export import to_onnx
from faceproof.nets.resnet import ResNet
from faceproof.parallel.workers import chunked
from faceproof.storage.files import write_bytes
from faceproof.training.backbones import custom_backbone, feature_count
from faceproof.training.batches import Batch
from faceproof.training.classification.recipe import ClassificationRecipe
from faceproof.training.machine import move_to
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, Task, load_initial_weights

_PART = "classifier"
_METADATA_KEY, _FORMAT = "faceproof.classifier", 1
_MAX_VALIDATION_PICTURES = 300


def classification_task(recipe: ClassificationRecipe, inputs: TaskInputs) -> "ClassificationTask":
    """Build a task that trains on four fifths of each person's photos, and is validated on the others."""
    photos = Photos(*inputs.sources.labelled(inputs.data), recipe.size, 1, inputs.sources.workers)
    for_test = held_out(photos.columns, (), 0.2)
    if not (for_test & photos.readable).any():
        raise DatasetError(f"{inputs.data} has too few photos of each person to keep a fifth of them for validation.")
    training = SplitPictures(photos, ~for_test, for_test=False)
    validation = SplitPictures(photos, for_test, for_test=True)
    return ClassificationTask(recipe, training, validation, resuming=inputs.resuming)


class ClassificationTask(Task[ClassificationRecipe, Batch]):
    crops: SplitPictures

    def __init__(
        self, recipe: ClassificationRecipe, crops: SplitPictures, validation: SplitPictures, *, resuming: bool
    ) -> None:
        self.recipe, self.crops, self._validation = recipe, crops, validation
        self.rows = np.arange(len(crops))
        self.fingerprint, self.failed = crops.fingerprint, list(crops.pictures.failures)
        if len(crops.identities) < 2:
            raise DatasetError(f"{crops.name} has pictures of one person. A classifier needs at least two.")
        self.summary = f"{len(crops):,} pictures of {len(crops.identities):,} people"
        torch.manual_seed(recipe.seed)
        backbone = _backbone(recipe)
        features = feature_count(backbone, recipe.size, recipe.network.backbone)
        self._network = nn.Sequential(backbone, nn.Linear(features, len(crops.identities)))
        self.parts = {_PART: self._network}
        self.may_skip_parameters = recipe.network.backbone is not None
        load_initial_weights(recipe, {f"{_PART}.0": backbone}, resuming=resuming)

    def losses(self, part: str, batch: Batch, stage: ClassificationRecipe, progress: float) -> Losses:
        logits = self._network(self.pictures(batch.pixels))
        entropy = functional.cross_entropy(logits, self.tensor(self.crops.people[batch.samples]))
        if not stage.loss.l1:
            return {"loss": entropy}
        norms = (weight.abs().sum() for weight in self._network.parameters() if weight.ndim > 1)
        l1 = stage.loss.l1 * sum(norms, torch.zeros(()))
        return {"loss": entropy + l1, "cross_entropy": entropy, "l1": l1}

    def recognises(self, pictures: SplitPictures, rows: np.ndarray) -> np.ndarray:
        """Return for each of the rows whether the network names the right person."""
        modes = {module: module.training for module in self._network.modules()}
        self._network.eval()
        guesses = [np.empty(0, int)]
        with torch.no_grad():
            for chunk in chunked(rows.tolist(), self.recipe.batch // self.recipe.accumulate):
                logits = self._network(self.pictures(np.stack([pictures.read(row).pixels for row in chunk])))
                if not logits.isfinite().all():
                    raise InferenceError("The classifier's output is not finite.")
                guesses.append(logits.argmax(1).cpu().numpy())
        for module, mode in modes.items():
            module.training = mode
        return np.concatenate(guesses) == pictures.people[rows]

    def validate(self) -> dict[str, float]:
        rows = np.random.default_rng(0).permutation(len(self._validation))[:_MAX_VALIDATION_PICTURES]
        return {"recognition_rate": float(self.recognises(self._validation, rows).mean())}

    def export(self, path: Path) -> None:
        network = move_to(self._network, "cpu", torch.contiguous_format).eval()
        model = to_onnx(network, torch.zeros(2, 3, self.recipe.size, self.recipe.size), "pictures", "logits")
        metadata = {"format": _FORMAT, "identities": self.crops.identities.tolist()}
        onnx.helper.set_model_props(model, {_METADATA_KEY: json.dumps(metadata)})
        write_bytes(path, model.SerializeToString())


def _backbone(recipe: ClassificationRecipe) -> nn.Module:
    settings, size = recipe.network, recipe.size
    if settings.backbone is not None:
        return custom_backbone(settings)
    shape = settings.model_dump(include={"width", "hidden", "dropout", "normalised"})
    if settings.kind == "vgg16":
        return vgg16(size, **shape)
    if settings.kind == "alexnet":
        if size < 16 * settings.stride:
            raise ConfigError(f"AlexNet with a `stride` of {settings.stride} needs a `size` of {16 * settings.stride}.")
        return alexnet(size, stride=settings.stride, **shape)
    changes = {"depth": int(settings.kind.removeprefix("resnet")), "features": settings.hidden}
    config = ResNetConfig(width=settings.width, dropout=settings.dropout, norm_decay=0.9)
    return ResNet(config.model_copy(update=changes), size)  # A classifier may have more features than a recogniser.
