"""Train a network that tells people apart, from labelled faces (Hörmann, chapter 3)."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from faceproof.datasets.generated_crops import GENERATED
from faceproof.errors import ConfigError, DatasetError, UsageError, warn
from faceproof.nets.attention import diversity_loss
from faceproof.nets.margins import MarginHead
from faceproof.nets.onnx_export import to_onnx
from faceproof.nets.pairwise import CentreLoss, triplet_loss
from faceproof.nets.pfrn import PFRN
from faceproof.nets.resnet import ResNet
from faceproof.training.backbones import custom_backbone, feature_count
from faceproof.training.batches import Batch
from faceproof.training.export import checked_recognizer, write_with_spec
from faceproof.training.machine import move_to
from faceproof.training.recognition.recipe import RecognitionRecipe
from faceproof.training.recognition.verification import HeldOut
from faceproof.training.sampling import hold_out_people, validation_rows
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, Task, load_initial_weights, with_total

_PART = "recogniser"


class RecognitionTask(Task[RecognitionRecipe, Batch]):
    def __init__(self, recipe: RecognitionRecipe, inputs: TaskInputs) -> None:
        self.recipe = recipe
        self._network = network = build_network(recipe, resuming=inputs.resuming)
        self._open_data(inputs)
        features = feature_count(network, recipe.input.size, recipe.network.backbone)
        part = nn.ModuleDict({"network": network})
        if any(stage.loss.head != "none" for stage in recipe.staged):
            part["head"] = self._head = MarginHead(features, self.people)
        if any(stage.loss.centre for stage in recipe.staged):
            part["centre"] = self._centre_loss = CentreLoss(features, self.people)
        self.parts = {_PART: part}
        self.may_skip_parameters = recipe.network.backbone is not None

    def _open_data(self, inputs: TaskInputs) -> None:
        spec, limit = self.recipe.spec, self.recipe.validation.people
        others = None if inputs.validate is None else inputs.sources.open(inputs.validate, spec)
        self.crops = crops = inputs.sources.open(inputs.data, spec)
        if others is None:
            self.rows, held_out_rows = hold_out_people(crops.people, limit, crops.name)
        elif others.fingerprint == crops.fingerprint:
            raise UsageError("The data to validate on are those to train on. Leave out --validate to hold some out.")
        else:
            self.rows, held_out_rows = np.arange(len(crops)), validation_rows(others.people, limit, others.name)
        self._held_out = held_out = HeldOut(others or crops, held_out_rows)
        self.fingerprint = f"{crops.fingerprint} {held_out.fingerprint}"
        self.failed = [*crops.failures, *held_out.failures, *(others.failures if others else ())]
        people, self._labels = np.unique(crops.people[self.rows], return_inverse=True)
        if len(people) < 2:
            raise DatasetError(f"{crops.name} has faces of one person. Training needs at least two.")
        self.people, self.held_out_people = len(people), len(np.unique(held_out.people))
        trained_on = f"{len(self.rows):,} faces of {self.people:,} people"
        self.summary = f"{trained_on}. {self.held_out_people:,} other people validate it"

    def begin(self, stage: RecognitionRecipe) -> None:
        for module in _frozen_modules(self._network, stage):
            module.eval().requires_grad_(False)
        for module in self.parts[_PART].children():
            if isinstance(module, MarginHead):
                module.requires_grad_(stage.loss.head != "none").use(**stage.loss.margins)
            elif isinstance(module, CentreLoss):
                module.rate = stage.loss.centre_rate

    def losses(self, part: str, batch: Batch, stage: RecognitionRecipe, progress: float) -> Losses:
        loss, terms = stage.loss, {}
        crops, labels = self.pictures(batch.pixels), self.tensor(self._labels[batch.samples])
        # A PFRN gives features (B, K, D) and a relevance (B, K) for each of its K attention maps. Otherwise K is 1.
        if isinstance(self._network, PFRN):
            map_features, relevance, attention = self._network.attend(crops)
            terms["diversity"] = diversity_loss(attention)
        else:
            map_features = self._network(crops)[:, None]
        features, maps = map_features.mean(1), map_features.shape[1]
        if loss.head != "none":
            margin_share = min(1, progress / loss.margin_warmup) if loss.margin_warmup else 1
            map_labels = labels.repeat_interleave(maps)
            logits = self._head(map_features.flatten(0, 1), map_labels, margin_share)
            entropies = functional.cross_entropy(logits, map_labels, reduction="none").view(-1, maps)
            terms["head"] = (entropies * relevance).sum(1).mean() if loss.weighted and maps > 1 else entropies.mean()
        if loss.triplet:
            terms["triplet"] = triplet_loss(features, labels, margin=loss.triplet_margin, mining=loss.mining)
        if loss.centre:
            terms["centre"] = self._centre_loss(features, labels)
        losses = with_total(terms, dict(loss) | {"head": 1})
        return losses if len(terms) > 1 else {"loss": losses["loss"]}

    def validate(self) -> dict[str, float]:
        return self._held_out.figures(self._held_out.embeddings(self._network, self.recipe.spec))

    def export(self, path: Path) -> None:
        """The file gets figures and thresholds, which are measured on the held-out people with the ONNX graph."""
        spec, held_out = self.recipe.spec, self._held_out
        network = move_to(copy.deepcopy(self._network), "cpu", torch.contiguous_format).eval()
        model = to_onnx(network, torch.zeros(2, 3, *spec.shape), "crops", "embeddings")
        expected = held_out.embeddings(network, spec)
        with checked_recognizer(model, spec, held_out.pixels, expected) as (recognizer, embeddings):
            figures = {f"held-out {name}": round(value, 4) for name, value in held_out.figures(embeddings).items()}
            calibration = held_out.calibration(recognizer, embeddings)
        write_with_spec(path, model, spec.model_copy(update={"figures": figures, "calibration": calibration}))
        if held_out.name == GENERATED:
            warn("The model's thresholds are those of generated people. For photos, run `faceproof calibrate`.")


def build_network(recipe: RecognitionRecipe, *, resuming: bool) -> nn.Module:
    """Build the recipe's network, and check it as far as is possible before the data, which may take hours to align."""
    settings = recipe.network
    torch.manual_seed(recipe.seed)
    if recipe.attention.maps:
        network: nn.Module = PFRN(settings, recipe.attention)
    elif settings.backbone is None:
        network = ResNet(settings, recipe.input.size)
    else:
        network = custom_backbone(settings)
    feature_count(network, recipe.input.size, settings.backbone)
    load_initial_weights(recipe, {f"{_PART}.network": network}, resuming=resuming)
    for stage in recipe.staged:
        frozen = {id(parameter) for module in _frozen_modules(network, stage) for parameter in module.parameters()}
        learns = any(parameter.requires_grad and id(parameter) not in frozen for parameter in network.parameters())
        if not learns and (stage.loss.head == "none" or not list(network.parameters())):
            raise ConfigError("The network has no parameter that is not frozen, so there is nothing to train.")
    return network


def _frozen_modules(network: nn.Module, stage: RecognitionRecipe) -> list[nn.Module]:
    modules = dict(network.named_modules()) | {"all": network}
    for name in stage.freeze:
        if not name or name not in modules:
            known = ", ".join(name for name in modules if name and name.count(".") < 2)
            raise ConfigError(f'`freeze` names "{name}", which the network lacks. Choose from {known}.')
    return [modules[name] for name in stage.freeze]
