"""The task of chapter 3: a network that tells people apart, learnt from labelled faces."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.datasets.crops import Crops
from faceproof.datasets.generated_crops import GENERATED
from faceproof.errors import ConfigError, DatasetError, FaceproofWarning, UsageError
from faceproof.nets.attention import diversity_loss
from faceproof.nets.margins import MarginHead
from faceproof.nets.pairwise import CentreLoss, triplet_loss
from faceproof.nets.pfrn import PFRN
from faceproof.nets.resnet import ResNet
from faceproof.storage.files import PathLike
from faceproof.training.backbones import feature_count, own_backbone
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.recognition.export import export_recognizer
from faceproof.training.recognition.recipe import RecognitionRecipe
from faceproof.training.recognition.verification import HeldOut
from faceproof.training.sampling import Split, hold_out, validation_rows
from faceproof.training.sources import Sources
from faceproof.training.task import Task

PART = "recogniser"


def prepare(
    recipe: RecognitionRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "RecognitionTask":
    network = build_network(recipe, resuming=resuming)
    others = None if validate is None else sources.open(validate, recipe.spec)
    crops = sources.open(data, recipe.spec)
    if others is None:
        split = hold_out(crops.people, recipe.validation.people, crops.name)
    elif others.fingerprint == crops.fingerprint:
        raise UsageError("The data to validate on are those to train on. Leave them out, and some people are held out.")
    else:
        split = Split(np.arange(len(crops)), validation_rows(others.people, recipe.validation.people, others.name))
    task = RecognitionTask(recipe, network, crops, split.training, HeldOut(others or crops, split.validation))
    task.failed += others.failures if others else ()
    return task


class RecognitionTask(Task[RecognitionRecipe]):
    def __init__(
        self, recipe: RecognitionRecipe, network: nn.Module, crops: Crops, rows: np.ndarray, held_out: HeldOut
    ) -> None:
        self.recipe, self.crops, self.rows, self._held_out = recipe, crops, rows, held_out
        self.fingerprint = f"{crops.fingerprint} {held_out.fingerprint}"
        people, self._labels = np.unique(crops.people[rows], return_inverse=True)
        self.people = len(people)
        if self.people < 2:
            raise DatasetError(f"{crops.name} has faces of one person. Training needs at least two.")
        self.held_out_people, self.failed = len(np.unique(held_out.people)), [*crops.failures, *held_out.failures]
        self.summary = (
            f"{len(rows):,} faces of {self.people:,} people. {self.held_out_people:,} other people validate it"
        )
        features = feature_count(network, recipe.input.size, recipe.network.backbone)
        losses = [stage.loss for stage in recipe.staged]
        self._modules = nn.ModuleDict({"network": network})
        if any(loss.head != "none" for loss in losses):
            self._modules["head"] = MarginHead(features, self.people)
        if any(loss.centre for loss in losses):
            self._modules["centre"] = CentreLoss(features, self.people)
        self.parts, self.may_skip_parameters = {PART: self._modules}, recipe.network.backbone is not None
        self._fixed = [parameter for parameter in network.parameters() if not parameter.requires_grad]

    def begin(self, stage: RecognitionRecipe) -> None:
        for frozen in _frozen(self._modules.network, stage):
            frozen.eval().requires_grad_(False)
        for parameter in self._fixed:  # by a user's backbone itself
            parameter.requires_grad_(False)
        if "head" in self._modules:
            self._modules.head.requires_grad_(stage.loss.head != "none").use(**stage.loss.margins)
        if "centre" in self._modules:
            self._modules.centre.rate = stage.loss.centre_rate

    def losses(self, part: str, batch: Batch, stage: RecognitionRecipe, progress: float) -> dict[str, Tensor]:
        device, loss = next(self._modules.parameters()).device, stage.loss
        labels = torch.from_numpy(self._labels[batch.samples]).to(device)
        crops = torch.from_numpy(batch.pixels).to(device).permute(0, 3, 1, 2)  # channels-last, at no cost
        network, crops, terms = self._modules.network, crops.float().div_(127.5).sub_(1), {}
        if isinstance(network, PFRN):
            parts, relevance, attention = network.attend(crops)  # (B, K, D), (B, K), (B, K, H, W)
            terms["diversity"] = diversity_loss(attention)
        else:
            parts, relevance = network(crops)[:, None], None
        features, count = parts.mean(1), parts.shape[1]
        weights = {"head": 1, "triplet": loss.triplet, "centre": loss.centre, "diversity": loss.diversity}
        if loss.head != "none":
            strength = min(1, progress / loss.margin_warmup) if loss.margin_warmup else 1
            owners = labels.repeat_interleave(count)
            logits = self._modules.head(parts.flatten(0, 1), owners, strength)
            each = functional.cross_entropy(logits, owners, reduction="none").view(-1, count)
            terms["head"] = (each * relevance).sum(1).mean() if loss.weighted and count > 1 else each.mean()
        if loss.triplet:
            terms["triplet"] = triplet_loss(features, labels, margin=loss.triplet_margin, mining=loss.mining)
        if loss.centre:
            terms["centre"] = self._modules.centre(features, labels)
        return {"loss": sum(weights[name] * term for name, term in terms.items())} | (terms if len(terms) > 1 else {})

    def validate(self) -> dict[str, float]:
        return self._held_out.figures(self._held_out.embeddings(self._modules.network, self.recipe.spec))

    def export(self, path: Path) -> None:
        export_recognizer(self._modules.network, self.recipe.spec, self._held_out, path)
        if self._held_out.name == GENERATED:
            message = (
                "The model's thresholds are those of generated people. For photos, run `faceproof calibrate` on some."
            )
            warnings.warn(message, FaceproofWarning, stacklevel=2)


def build_network(recipe: RecognitionRecipe, *, resuming: bool) -> nn.Module:
    """Checked as far as it can be without data, which may take hours to align."""
    settings = recipe.network
    torch.manual_seed(recipe.seed)
    if recipe.attention.maps:
        shape = settings.model_dump(exclude={"backbone", "arguments", "pooled"})
        network = PFRN(**shape, **recipe.attention.model_dump())
    elif settings.backbone is None:
        network = ResNet(size=recipe.input.size, **settings.model_dump(exclude={"backbone", "arguments"}))
    else:
        network = own_backbone(settings)
    feature_count(network, recipe.input.size, settings.backbone)
    if recipe.init is not None and not resuming:
        load_network(network, Path(recipe.init), f"{PART}.network.")
    for stage in recipe.staged:
        frozen = {id(parameter) for module in _frozen(network, stage) for parameter in module.parameters()}
        learning = any(parameter.requires_grad and id(parameter) not in frozen for parameter in network.parameters())
        if not learning and (stage.loss.head == "none" or not list(network.parameters())):
            raise ConfigError("The network has no parameter that is not frozen, so there is nothing to train.")
    return network


def _frozen(network: nn.Module, stage: RecognitionRecipe) -> list[nn.Module]:
    modules = dict(network.named_modules()) | {"all": network}
    for name in stage.freeze:
        if not name or name not in modules:
            known = ", ".join(name for name in modules if name and name.count(".") < 2)
            raise ConfigError(f'`freeze` names "{name}", which the network lacks. Choose from {known}.')
    return [modules[name] for name in stage.freeze]
