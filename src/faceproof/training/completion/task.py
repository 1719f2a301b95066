"""The generator and its discriminators, updated in turn."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.datasets.crops import Crops
from faceproof.errors import UsageError
from faceproof.nets.completion.blocks import reconstructed
from faceproof.nets.completion.discriminators import Discriminators, adversarial_loss
from faceproof.nets.completion.generator import Design, Generator
from faceproof.nets.completion.losses import (
    log_squared_error,
    masked_distance,
    perceptual_loss,
    style_loss,
    with_smooth_gradient,
)
from faceproof.parallel.workers import chunked
from faceproof.runtime.crop_networks import COMPLETERS
from faceproof.storage.files import PathLike
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.completion.recipe import CompletionRecipe
from faceproof.training.completion.scenes import Covered, CoverJob, scene_spec
from faceproof.training.export import write_crop_network
from faceproof.training.identity import Identity, scaled
from faceproof.training.sampling import hold_out_faces
from faceproof.training.sources import Sources
from faceproof.training.task import Task

PART, _CRITICS = "generator", "discriminators"
_CHUNK = 16


def prepare(
    recipe: CompletionRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "CompletionTask":
    if validate is not None:
        raise UsageError("Completion is validated on faces that are held out of its data. Leave out --validate.")
    identity = Identity(recipe.model, recipe.spec, max(max(stage.loss.depths) for stage in recipe.staged))
    task = CompletionTask(recipe, sources.open(data, scene_spec(recipe), labelled=False), identity)
    if recipe.init is not None and not resuming:
        load_network(task.parts[PART], Path(recipe.init), f"{PART}.")
    return task


class CompletionTask(Task[CompletionRecipe]):
    def __init__(self, recipe: CompletionRecipe, crops: Crops, identity: Identity) -> None:
        split = hold_out_faces(crops, recipe.validation.people, None)
        self.recipe, self.crops, self.rows, self.failed = recipe, crops, split.training, list(crops.failures)
        self.fingerprint = hashlib.sha256(f"{crops.fingerprint} {identity.spec.fingerprint}".encode()).hexdigest()
        self.summary = f"{len(self.rows):,} faces. {len(split.validation):,} others validate it"
        torch.manual_seed(recipe.seed)
        self._generator, self._identity = Generator(Design(**recipe.network.model_dump())), identity
        self.parts, self.teachers, self._refines = {PART: self._generator}, (identity,), recipe.staged[0].refines
        if any(stage.is_adversarial for stage in recipe.staged):
            self.parts[_CRITICS] = Discriminators(recipe.size, recipe.discriminator_width)
        job = replace(self.batch_job(recipe.staged[-1]), rows=split.validation, seed=0)
        self._held_out = [job.batch(0, [(at, at) for at in some]) for some in chunked(range(len(job.rows)), _CHUNK)]
        with torch.no_grad():
            typical = [identity(self._tensors(one)[1], one.landmarks, ())[1] for one in self._held_out[:4]]
        self._centre = torch.cat(typical).mean(dim=0)

    def begin(self, stage: CompletionRecipe) -> None:
        self._refines = stage.refines
        for name in stage.freeze:
            self._generator.get_submodule(name).requires_grad_(False)
        if _CRITICS in self.parts:
            self.parts[_CRITICS].requires_grad_(stage.is_adversarial)

    def rate_share(self, parameter: str, stage: CompletionRecipe) -> float:
        return stage.optimiser.coarse if parameter.startswith("coarse.") else 1

    def batch_job(self, stage: CompletionRecipe) -> CoverJob:
        recipe = self.recipe
        return CoverJob(self.crops, self.rows, stage.augment, recipe.seed, recipe.alignment, recipe.scenes)

    def losses(self, part: str, batch: Batch, stage: CompletionRecipe, progress: float) -> dict[str, Tensor]:
        """Eq. 4.10 for the generator, and eq. 4.15 for the discriminators."""
        assert isinstance(batch, Covered)
        (occluded, truth, mask), weights = self._tensors(batch), stage.loss
        landmarks = torch.from_numpy(batch.landmarks)
        with torch.set_grad_enabled(part == PART):
            filling = self._generator(occluded, refine=stage.refines)
            result = reconstructed(occluded, filling.last, filling.logits.sigmoid())
        if part == _CRITICS:
            real, fake = (self.parts[_CRITICS](one, occluded, landmarks) for one in (truth, result))
            return {"loss": adversarial_loss(real, real=True) + adversarial_loss(fake, real=False)}

        terms = {
            "occluded": masked_distance(filling.coarse, truth, mask),
            "visible": masked_distance(filling.coarse, truth, 1 - mask),
            "mask": functional.binary_cross_entropy_with_logits(filling.logits.float(), mask),
            "squared": log_squared_error(result, truth),
        }
        if stage.refines:
            terms["fine_occluded"] = masked_distance(filling.last, truth, mask)
        if stage.is_adversarial:
            terms["adversarial"] = adversarial_loss(self.parts[_CRITICS](result, occluded, landmarks), real=True)
        if stage.refines and (weights.perceptual or weights.style or weights.embedding):
            with torch.no_grad():
                wanted, embeddings = self._identity(truth, batch.landmarks, weights.depths)
            # A residual network's picture hardly differs from its reconstruction, so one look at it is enough.
            pictures = [result] if self.recipe.network.residual else [result, filling.last]
            pictures = [with_smooth_gradient(one, weights.smoothing) for one in pictures]
            seen = [self._identity(one, batch.landmarks, weights.depths) for one in pictures]
            terms["embedding"] = 1 - self._likeness(seen[0][1], embeddings).mean()
            for name, loss in (("perceptual", perceptual_loss), ("style", style_loss)):
                if getattr(weights, name):
                    terms[name] = sum(loss(maps, wanted) for maps, _ in seen)
        return {"loss": sum(getattr(weights, name) * term for name, term in terms.items())} | terms

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Shares of the squared error, and of the loss in likeness, that completion removes."""
        sums = torch.zeros(6)
        for batch in self._held_out:
            occluded, truth, mask = self._tensors(batch)
            filling = self._generator(occluded, refine=self._refines)
            found, result = filling.logits > 0, reconstructed(occluded, filling.last, filling.logits.sigmoid())
            wanted, *seen = (self._identity(one, batch.landmarks, ())[1] for one in (truth, result, occluded))
            errors = [(one - truth).square() for one in (result, occluded)]
            unlikeness = [1 - self._likeness(one, wanted) for one in seen]
            overlap = [found * mask, torch.maximum(found, mask)]
            sums += torch.stack([one.sum() for one in (*overlap, *errors, *unlikeness)]).cpu()
        overlap, error, unlikeness = (sums[::2] / sums[1::2].clamp(min=1e-6)).tolist()
        return {"mask_overlap": overlap, "error_removed": 1 - error, "likeness_regained": 1 - unlikeness}

    def export(self, path: Path) -> None:
        network = _Exported(self._generator, self.recipe.staged[-1].refines)
        crops = np.resize(self._held_out[0].pixels, (3, self.recipe.size, self.recipe.size, 3))
        write_crop_network(path, network, crops, COMPLETERS, self.recipe.template)

    def _tensors(self, batch: Covered) -> tuple[Tensor, Tensor, Tensor]:
        device = next(self._generator.parameters()).device
        occluded, truth, mask = (torch.from_numpy(one).to(device) for one in (batch.pixels, batch.clean, batch.masks))
        return scaled(occluded), scaled(truth), mask[:, None].float()

    def _likeness(self, embeddings: Tensor, wanted: Tensor) -> Tensor:
        centre = self._centre.to(embeddings.device)
        return functional.cosine_similarity(embeddings - centre, wanted - centre)


class _Exported(nn.Module):
    """From RGB uint8 crops (B, S, S, 3) to the filling and its mask (B, S, S, 4), from 0 to 255."""

    def __init__(self, generator: Generator, refines: bool) -> None:
        super().__init__()
        self.generator, self._refines = generator, refines

    def forward(self, crops: Tensor) -> Tensor:
        filling = self.generator(scaled(crops), refine=self._refines)
        return torch.cat([(filling.last + 1) * 127.5, filling.logits.sigmoid() * 255], dim=1).permute(0, 2, 3, 1)
