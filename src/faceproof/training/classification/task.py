"""A network that names the people whom it was trained on."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.datasets.pictures import Chosen, Photos, held_out
from faceproof.errors import ConfigError, DatasetError, InferenceError, UsageError
from faceproof.nets.classifiers import alexnet, vgg16
from faceproof.nets.resnet import ResNet
from faceproof.parallel.workers import chunked
from faceproof.storage.files import PathLike, write_bytes
from faceproof.training.backbones import feature_count, own_backbone
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.classification.recipe import ClassificationRecipe
from faceproof.training.export import to_onnx
from faceproof.training.sources import Sources
from faceproof.training.task import Task

PART, FIGURE = "classifier", "recognition_rate"
_METADATA_KEY, _FORMAT = "faceproof.classifier", 1
_CHECKED = 300  # pictures, at most, in each validation


def prepare(
    recipe: ClassificationRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "ClassificationTask":
    if validate is not None:
        raise UsageError("A classifier is validated on other photos of its own people. Leave out --validate.")
    photos = Photos(*sources.labelled(data), recipe.size, 1, sources.workers)
    for_test = held_out(photos.columns, (), 0.2)
    if not (for_test & photos.readable).any():
        raise DatasetError(f"{data} has too few photos of each person to keep a fifth of them for validation.")
    sides = Chosen(photos, ~for_test, for_test=False), Chosen(photos, for_test, for_test=True)
    return ClassificationTask(recipe, *sides, resuming=resuming)


class ClassificationTask(Task[ClassificationRecipe]):
    """It is validated on `checked`."""

    crops: Chosen

    def __init__(self, recipe: ClassificationRecipe, crops: Chosen, checked: Chosen, *, resuming: bool) -> None:
        self.recipe, self.crops, self.rows, self._checked = recipe, crops, np.arange(len(crops)), checked
        self.fingerprint, self.failed = crops.fingerprint, list(crops.pictures.failures)
        if len(crops.identities) < 2:
            raise DatasetError(f"{crops.name} has pictures of one person. A classifier needs at least two.")
        self.summary = f"{len(crops):,} pictures of {len(crops.identities):,} people"
        torch.manual_seed(recipe.seed)
        backbone = _backbone(recipe)
        features = feature_count(backbone, recipe.size, recipe.network.backbone)
        self._network = nn.Sequential(backbone, nn.Linear(features, len(crops.identities)))
        self._fixed = [parameter for parameter in backbone.parameters() if not parameter.requires_grad]
        self.parts, self.may_skip_parameters = {PART: self._network}, recipe.network.backbone is not None
        if recipe.init is not None and not resuming:
            load_network(backbone, Path(recipe.init), f"{PART}.0.")

    def begin(self, stage: ClassificationRecipe) -> None:
        for parameter in self._fixed:  # by a user's backbone itself
            parameter.requires_grad_(False)

    def losses(self, part: str, batch: Batch, stage: ClassificationRecipe, progress: float) -> dict[str, Tensor]:
        logits = self._logits(batch.pixels)
        labels = torch.from_numpy(self.crops.people[batch.samples]).to(logits.device)
        entropy = functional.cross_entropy(logits, labels)
        if not stage.loss.l1:
            return {"loss": entropy}
        l1 = stage.loss.l1 * sum(weight.abs().sum() for weight in self._network.parameters() if weight.ndim > 1)
        return {"loss": entropy + l1, "cross_entropy": entropy, "l1": l1}

    def recognises(self, pictures: Chosen, rows: np.ndarray) -> np.ndarray:
        """Whether each of these is taken for the right person."""
        modes = {module: module.training for module in self._network.modules()}
        self._network.eval()
        guesses = [np.empty(0, int)]
        with torch.no_grad():
            for some in chunked(rows.tolist(), self.recipe.batch // self.recipe.accumulate):
                logits = self._logits(np.stack([pictures.read(row).pixels for row in some]))
                if not logits.isfinite().all():
                    raise InferenceError("The classifier's output is not finite.")
                guesses.append(logits.argmax(1).cpu().numpy())
        for module, mode in modes.items():
            module.training = mode
        return np.concatenate(guesses) == pictures.people[rows]

    def validate(self) -> dict[str, float]:
        rows = np.random.default_rng(0).permutation(len(self._checked))[:_CHECKED]
        return {FIGURE: float(self.recognises(self._checked, rows).mean())}

    def export(self, path: Path) -> None:
        network = self._network.to("cpu", memory_format=torch.contiguous_format).eval()
        model = to_onnx(network, torch.zeros(2, 3, self.recipe.size, self.recipe.size), "pictures", "logits")
        facts = {"format": _FORMAT, "identities": self.crops.identities.tolist()}
        onnx.helper.set_model_props(model, {_METADATA_KEY: json.dumps(facts)})
        write_bytes(path, model.SerializeToString())

    def _logits(self, pixels: np.ndarray) -> Tensor:
        pictures = torch.from_numpy(pixels).to(self._network[1].weight.device).permute(0, 3, 1, 2)
        return self._network(pictures.float().div_(127.5).sub_(1))


def _backbone(recipe: ClassificationRecipe) -> nn.Module:
    settings, size = recipe.network, recipe.size
    if settings.backbone is not None:
        return own_backbone(settings)
    shape = settings.model_dump(include={"width", "hidden", "dropout", "normalised"})
    if settings.kind == "vgg16":
        return vgg16(size, **shape)
    if settings.kind == "alexnet":
        if size < 16 * settings.stride:
            raise ConfigError(f"AlexNet with a `stride` of {settings.stride} needs a `size` of {16 * settings.stride}.")
        return alexnet(size, stride=settings.stride, **shape)
    depth = int(settings.kind.removeprefix("resnet"))
    return ResNet(
        depth, size=size, features=settings.hidden, width=settings.width, dropout=settings.dropout, norm_decay=0.9
    )
