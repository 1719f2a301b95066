"""A student sees a degraded crop, and learns the embedding that the frozen original gives for the clean one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from faceproof.datasets.crops import Crop
from faceproof.errors import DatasetError, Failure, ModelError
from faceproof.hardening.batches import DistillationBatch, DistillationJob
from faceproof.hardening.depth import freeze, frozen_layers, shares_by_depth, warn_of_few_steps
from faceproof.hardening.good_faces import GoodFaces
from faceproof.hardening.held_out import HeldOutJudge, merit_of
from faceproof.hardening.recipe import MIN_HELD_OUT, HardeningRecipe
from faceproof.hardening.student import Student
from faceproof.hardening.targets import teacher_targets
from faceproof.hardening.thresholds import Embeddings, carried_over
from faceproof.nets.attention import diversity_loss
from faceproof.nets.distillation import consistency_loss, distillation_losses
from faceproof.nets.patch_aligner import PatchAligner
from faceproof.parallel.workers import Workers
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Engine
from faceproof.runtime.loading import load_model
from faceproof.runtime.models import Model, unit_vectors
from faceproof.runtime.spec import Ancestor
from faceproof.training.augment import augmented
from faceproof.training.differentiable import load_differentiable
from faceproof.training.export import checked_recognizer, write_with_spec
from faceproof.training.recipe import Optimiser
from faceproof.training.sampling import random_for
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, UnlabelledTask, load_initial_weights, with_total

_STUDENT, _PATCH_ALIGNER = "student", "placer"  # Checkpoints store the parts under these names.
_PATCH_ALIGNER_RATE = 0.006
_MAX_NEGATIVES = 2**15
_ROOT_OFFSET = 0.003  # It keeps the slope of a root finite at zero.
_WHITENING_FACES = 96
# Each pair says how much of the change is kept in the first layer that learns, and how much in the last.
_SHARES_OF_CHANGE = ((1, 1), (1, 0.7), (1, 0.4), (0.75, 0.75), (0.5, 0.5), (0.25, 0.25))


class HardeningTask(UnlabelledTask[HardeningRecipe, DistillationBatch]):
    """The photos of `inputs.validate` are only kept out of training, so that the closing audit can use them.

    Attributes:
        original: The model to harden.
        held_out: The clean crops that validate the student and carry the thresholds over.
    """

    def __init__(self, recipe: HardeningRecipe, inputs: TaskInputs) -> None:
        self._always_frozen = 1 if recipe.frozen_layers == "auto" else recipe.frozen_layers
        self.original, network = load_differentiable(recipe.model, recipe.spec, self._always_frozen)
        spec = self.original.spec
        if recipe.placer and (spec.layout, self.original.input_type) != ("nchw", np.float32):
            raise ModelError(f'The `placer` needs 32-bit floats, channels first, which "{spec.name}" does not take.')
        torch.manual_seed(recipe.seed)
        self._student = Student(network, recipe.attention_maps)
        self._teacher = _load_teacher(recipe, self.original)
        crops = inputs.sources.open(inputs.data, spec, labelled=False, limit=recipe.faces, without=inputs.validate)
        super().__init__(recipe, crops, max_faces=recipe.faces, recognizer=spec)
        self.parts, self.may_skip_parameters = {_STUDENT: self._student}, True
        self._patch_aligner = PatchAligner(*spec.shape) if recipe.placer else None
        if self._patch_aligner:
            self.parts[_PATCH_ALIGNER] = self._patch_aligner
        self._compute_targets(inputs.sources.workers)

        always = recipe.staged[-1].augment.model_copy(update={"degraded": 1, "flip": 0})
        rngs = (random_for("held out", 0, index) for index in range(len(self.held_out)))
        self._degraded = [augmented(crop, always, rng) for crop, rng in zip(self.held_out, rngs, strict=True)]
        references = self._teacher.embed_crops([crop.pixels for crop in self.held_out])
        self._judge = HeldOutJudge(self._teacher.spec, references, unit_vectors(self._held_out_targets))
        samples = np.linspace(0, len(self.rows) - 1, _WHITENING_FACES).astype(int).tolist()
        typical = self.batch_job(recipe.staged[0]).batch(0, list(enumerate(samples)))
        self._student.graph.whiten(self._student.preprocess(torch.from_numpy(typical.pixels)))
        load_initial_weights(recipe, self.parts, resuming=inputs.resuming)

    def _compute_targets(self, workers: Workers) -> None:
        """Get the teacher's features of all faces, and drop the faces that cannot be read."""
        crops, rows = self.crops, np.r_[self.held_out_rows, self.rows]
        features = teacher_targets(self._teacher, crops, rows, workers)
        is_usable, is_held_out = features.any(axis=1), np.isin(rows, self.held_out_rows)
        read = [crops.read(row) for row in rows[is_held_out | ~is_usable].tolist()]
        self.failed += [crop for crop in read if isinstance(crop, Failure)]
        self.held_out = [crop for crop in read if isinstance(crop, Crop)]
        self.rows = rows[is_usable & ~is_held_out]
        if min(len(self.held_out), len(self.rows)) < MIN_HELD_OUT:
            cause = self.failed[0].error if self.failed else "The model gives them features of zero."
            raise DatasetError(f"Too few images of {crops.name} can be used. {cause}")
        self.summary = f"{len(self.rows):,} faces. {len(self.held_out):,} others validate it"
        self._targets, self._held_out_targets = features[is_usable & ~is_held_out], features[is_usable & is_held_out]
        self._centre = unit_vectors(self._targets).mean(axis=0)
        if np.median(np.linalg.norm(unit_vectors(self._targets) - self._centre, axis=1)) < 1e-4:
            raise DatasetError(f'To "{self._teacher.spec.name}", the faces of {crops.name} all look the same.')
        self._negatives = torch.from_numpy(self._centred(self._targets))

    @property
    def _frozen(self) -> int:
        return self.choices.get("frozen_layers", self._always_frozen)

    def choose(self, seconds: float, seconds_per_face: Callable[[], float]) -> None:
        def seconds_with(frozen: int) -> float:
            self.choices = {"frozen_layers": frozen}
            return seconds_per_face()

        if self.recipe.frozen_layers == "auto":
            self.choices = {"frozen_layers": frozen_layers(self._student.graph.depth, seconds, seconds_with)}
        if math.isfinite(seconds):
            warn_of_few_steps(seconds, seconds_per_face() * self.recipe.batch)

    def begin(self, stage: HardeningRecipe) -> None:
        freeze(self._student.graph, self._frozen, only_dense=stage.weights == "dense")
        self._rate_shares = shares_by_depth(self._student.graph, self._frozen, 1, stage.last_layer_share)

    def rate_share(self, parameter: str, stage: HardeningRecipe) -> float:
        if not parameter.startswith("graph."):  # It belongs to the attention or to the patch aligner.
            return 1
        return self._rate_shares[self._student.get_parameter(parameter)]

    def merit(self, figures: Mapping[str, float]) -> float | None:
        if not self.recipe.keep_best or "clean_rejections" not in figures:
            return None
        return merit_of(figures["clean_rejections"], figures["degraded_rejections"])

    def batch_job(self, stage: HardeningRecipe) -> DistillationJob:
        good_faces = GoodFaces(self._targets, stage.quality_bias)
        distillation = (self._teacher, self._targets, stage.invented, stage.patch_pairs, good_faces)
        return DistillationJob(self.crops, self.rows, stage.augment, stage.seed, *distillation)

    def optimiser(self, part: str, stage: HardeningRecipe) -> Optimiser:
        return stage.optimiser.model_copy(update={"rate": _PATCH_ALIGNER_RATE} if part == _PATCH_ALIGNER else {})

    def losses(self, part: str, batch: DistillationBatch, stage: HardeningRecipe, progress: float) -> Losses:
        pixels, targets, centre = map(self.tensor, (batch.pixels, batch.targets, self._centre))
        if self._patch_aligner and part == _PATCH_ALIGNER:
            return self._patch_aligner.losses(pixels)
        device, weights = pixels.device, stage.loss
        self._negatives = self._negatives.to(device)
        drawn = torch.arange(len(self._negatives), device=device)
        if len(drawn) > _MAX_NEGATIVES:
            drawn = torch.randint(len(drawn), (_MAX_NEGATIVES,), device=device)
        # Neither a face itself nor the face that it was blended with is a negative for it.
        is_excluded = (self.tensor(np.c_[batch.samples, batch.partners])[:, :, None] == drawn).any(dim=1)
        against = (targets, centre, self._negatives[drawn], is_excluded, weights.temperature)
        features, relevance, attention = self._student.parts(pixels)
        per_face = distillation_losses(features.mean(dim=1, keepdim=True), *against)
        per_face["direction"] = (per_face["direction"] + _ROOT_OFFSET) ** weights.power - _ROOT_OFFSET**weights.power
        terms = {name: values.mean() for name, values in per_face.items()}
        if stage.patch_pairs:
            terms["consistency"] = consistency_loss(features.mean(dim=1)[: 2 * batch.pairs], centre)
        if attention is not None:  # This is PFRN's weighted cross-entropy, with the targets as class weights.
            terms["contrast"] = (distillation_losses(features, *against)["contrast"] * relevance).sum(dim=1).mean()
            terms["diversity"] = diversity_loss(attention)
        return with_total(terms, dict(weights) | {"direction": 1})

    def validate(self) -> dict[str, float]:
        """A likeness is the centred cosine between the student's embedding and the teacher's of the clean face."""
        clean, degraded = embeddings = self._embed_held_out(self._embed)
        clean_rejections, degraded_rejections = self._judge.rejections(embeddings)
        targets, gallery = self._centred(self._held_out_targets), unit_vectors(self._held_out_targets)
        return {
            "clean_likeness": float(np.mean(np.sum(self._centred(clean) * targets, axis=1))),
            "degraded_likeness": float(np.mean(np.sum(self._centred(degraded) * targets, axis=1))),
            "degraded_rank1": float(np.mean((degraded @ gallery.T).argmax(axis=1) == np.arange(len(gallery)))),
            "clean_rejections": clean_rejections,
            "degraded_rejections": degraded_rejections,
        }

    def export(self, path: Path) -> None:
        old = self._embed_held_out(self.original.embed_crops)
        if self.recipe.keep_best:
            self._keep_best_share(old)
        original, model = self.original.spec, self._student.to_onnx()
        if self._patch_aligner:
            model = self._patch_aligner.before(model, self._student.graph.input, original)
        lineage = (*original.lineage, Ancestor(name=original.name, sha256=original.sha256))
        measurements: dict[str, object] = {"figures": {}, "published_threshold": None, "calibration": None}
        spec = original.model_copy(update={"name": f"{original.name}-hardened", "lineage": lineage, **measurements})
        clean = [crop.pixels for crop in self.held_out]
        unmirrored = spec.model_copy(update={"mirror": False})  # The student embeds no mirror images.
        with checked_recognizer(model, unmirrored, clean, self._embed(clean)) as (recognizer, _):
            if original.calibration:
                new = self._embed_held_out(replace(backend_of(recognizer).model, spec=spec).embed_crops)
                spec = spec.model_copy(update={"calibration": carried_over(original.calibration, old, new)})
        write_with_spec(path, model, spec)

    def _keep_best_share(self, old: Embeddings) -> None:
        """Take back a part of the weights' change, if that is better at the thresholds that the model will have.

        The drift on clean faces grows faster with the change than the gain on degraded ones does. The late layers
        add much to the drift and little to the gain.
        """
        changes = {weight: weight.detach().clone() for weight in self._student.graph.parameters()}

        def apply(shares: tuple[float, float]) -> None:
            for weight, share in shares_by_depth(self._student.graph, self._frozen, *shares).items():
                weight.detach().copy_(share * changes[weight])

        def merit(shares: tuple[float, float]) -> float:
            apply(shares)
            new = self._embed_held_out(self._embed)
            return merit_of(*self._judge.rejections_as_shipped(self.original.spec, old, new))

        apply(max(_SHARES_OF_CHANGE, key=merit))

    def _embed_held_out(self, embed: Callable[[list[np.ndarray]], np.ndarray]) -> Embeddings:
        return Embeddings(embed([crop.pixels for crop in self.held_out]), embed(self._degraded))

    def _embed(self, crops: list[np.ndarray]) -> np.ndarray:
        if self._patch_aligner is None:
            return self._student.embed(crops)
        embeddings = self._student.embed(crops, self._patch_aligner.eval())
        self._patch_aligner.train()
        return embeddings

    def _centred(self, features: np.ndarray) -> np.ndarray:
        return unit_vectors(unit_vectors(features) - self._centre)


def _load_teacher(recipe: HardeningRecipe, original: Model) -> Model:
    """A model that is hardened again can learn from its ancestor, so that the errors of both runs do not add up."""
    if recipe.teacher is None:
        return original
    teacher = load_model(recipe.teacher, None, Engine())
    if not original.shares_space(teacher.spec.fingerprint, teacher.witness):
        raise ModelError(f'"{original.spec.name}" was not hardened from "{teacher.spec.name}". Leave out `teacher`.')
    return teacher
