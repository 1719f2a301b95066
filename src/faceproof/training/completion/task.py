"""The completion network and its discriminators, which are updated in turn (Hörmann, chapter 4)."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion import losses
from faceproof.nets.completion.blocks import reconstructed
from faceproof.nets.completion.discriminators import Discriminators, adversarial_loss
from faceproof.nets.completion.generator import Generator
from faceproof.nets.completion.losses import log_squared_error, masked_distance, with_smooth_gradient
from faceproof.parallel.workers import chunked
from faceproof.runtime.crop_networks import COMPLETERS
from faceproof.training.completion.occlusions import OccludedBatch, OcclusionJob, source_spec
from faceproof.training.completion.recipe import CompletionRecipe
from faceproof.training.export import write_crop_network
from faceproof.training.identity import IdentityNetwork
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, UnlabelledTask, load_initial_weights, scaled, with_total

_GENERATOR, _DISCRIMINATORS = "generator", "discriminators"
_HELD_OUT_BATCH = 16


class CompletionTask(UnlabelledTask[CompletionRecipe, OccludedBatch]):
    def __init__(self, recipe: CompletionRecipe, inputs: TaskInputs) -> None:
        deepest = max(max(stage.loss.depths) for stage in recipe.staged)
        self._identity = identity = IdentityNetwork(recipe.model, recipe.spec, deepest)
        crops = inputs.sources.open(inputs.data, source_spec(recipe), labelled=False)
        super().__init__(recipe, crops, recognizer=identity.spec)
        torch.manual_seed(recipe.seed)
        self._generator = Generator(recipe.network)
        self._refines = recipe.staged[0].refines
        self.parts, self.teachers = {_GENERATOR: self._generator}, (identity,)
        if any(stage.is_adversarial for stage in recipe.staged):
            self.parts[_DISCRIMINATORS] = Discriminators(recipe.size, recipe.discriminator_width)
        chunks = chunked(range(len(self.held_out_rows)), _HELD_OUT_BATCH)
        self._held_out: list[OccludedBatch] = list(map(self.held_out_job().batch_of, chunks))
        with torch.no_grad():
            embeddings = [identity.embed(self.pictures(batch.clean), batch.landmarks) for batch in self._held_out[:4]]
        self._mean_embedding = torch.cat(embeddings).mean(dim=0)
        load_initial_weights(recipe, {_GENERATOR: self._generator}, resuming=inputs.resuming)

    def begin(self, stage: CompletionRecipe) -> None:
        self._refines = stage.refines
        for name in stage.freeze:
            self._generator.get_submodule(name).requires_grad_(False)
        if _DISCRIMINATORS in self.parts:
            self.parts[_DISCRIMINATORS].requires_grad_(stage.is_adversarial)

    def rate_share(self, parameter: str, stage: CompletionRecipe) -> float:
        if not parameter.startswith(("coarse.", "fine.")):  # It belongs to a discriminator.
            return 1
        share = stage.optimiser.coarse if parameter.startswith("coarse.") else 1
        layer = self._generator.get_submodule(parameter.rpartition(".")[0])
        return share * stage.optimiser.outputs if layer in self._generator.output_layers else share

    def batch_job(self, stage: CompletionRecipe) -> OcclusionJob:
        return OcclusionJob(self.crops, self.rows, stage.augment, stage.seed, stage.alignment, stage.scenes)

    def losses(self, part: str, batch: OccludedBatch, stage: CompletionRecipe, progress: float) -> Losses:
        """Return equation 4.10 for the generator, and equation 4.15 for the discriminators."""
        occluded, truth, mask = self._tensors(batch)
        weights, landmarks = stage.loss, torch.from_numpy(batch.landmarks)
        with torch.set_grad_enabled(part == _GENERATOR):
            output = self._generator(occluded, refine=stage.refines)
            result = reconstructed(occluded, output.last, output.logits.sigmoid())
        if part == _DISCRIMINATORS:
            real, fake = (self.parts[part](pictures, occluded, landmarks) for pictures in (truth, result))
            return {"loss": adversarial_loss(real, real=True) + adversarial_loss(fake, real=False)}

        terms = {
            "occluded": masked_distance(output.coarse, truth, mask),
            "visible": masked_distance(output.coarse, truth, 1 - mask),
            "mask": functional.binary_cross_entropy_with_logits(output.logits.float(), mask),
            "squared": log_squared_error(result, truth),
        }
        if stage.refines:
            terms["fine_occluded"] = masked_distance(output.last, truth, mask)
        if stage.is_adversarial:
            terms["adversarial"] = adversarial_loss(self.parts[_DISCRIMINATORS](result, occluded, landmarks), real=True)
        if stage.refines and (weights.perceptual or weights.style or weights.embedding):
            with torch.no_grad():
                true_maps, true_embeddings = self._identity(truth, batch.landmarks, weights.depths)
            # A residual network's picture hardly differs from its reconstruction, so one of the two is enough.
            pictures = [result] if self.recipe.network.residual else [result, output.last]
            pictures = [with_smooth_gradient(picture, weights.smoothing) for picture in pictures]
            outputs = [self._identity(picture, batch.landmarks, weights.depths) for picture in pictures]
            maps, embeddings = zip(*outputs, strict=True)
            terms["embedding"] = 1 - self._similarity(embeddings[0], true_embeddings).mean()
            for name, loss in (("perceptual", losses.perceptual_loss), ("style", losses.style_loss)):
                if getattr(weights, name):
                    terms[name] = torch.stack([loss(picture_maps, true_maps) for picture_maps in maps]).sum()
        return with_total(terms, dict(weights))

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Return the masks' overlap, and the shares of squared error and of embedding distance that are removed."""
        numerators, denominators = torch.zeros(2, 3)
        for batch in self._held_out:
            occluded, truth, mask = self._tensors(batch)
            output = self._generator(occluded, refine=self._refines)
            result = reconstructed(occluded, output.last, output.logits.sigmoid())
            found = output.logits > 0
            true_embeddings = self._identity.embed(truth, batch.landmarks)
            sides = (numerators, result, found * mask), (denominators, occluded, torch.maximum(found, mask))
            for totals, pictures, area in sides:
                distances = 1 - self._similarity(self._identity.embed(pictures, batch.landmarks), true_embeddings)
                totals += torch.stack([area.sum(), (pictures - truth).square().sum(), distances.sum()]).cpu()
        overlap, error, distance = (numerators / denominators.clamp(min=1e-6)).tolist()
        return {"mask_overlap": overlap, "error_removed": 1 - error, "likeness_regained": 1 - distance}

    def export(self, path: Path) -> None:
        network = _Exported(self._generator, self.recipe.staged[-1].refines)
        write_crop_network(path, network, self._held_out[0].pixels, COMPLETERS, self.recipe.template)

    def _tensors(self, batch: OccludedBatch) -> tuple[Tensor, Tensor, Tensor]:
        return self.pictures(batch.pixels), self.pictures(batch.clean), self.tensor(batch.masks)[:, None].float()

    def _similarity(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        """The cosine is taken about the mean embedding, which is far from zero in models such as dlib."""
        mean = self._mean_embedding.to(embeddings.device)
        return functional.cosine_similarity(embeddings - mean, targets - mean)


class _Exported(nn.Module):
    """Maps RGB uint8 crops (B, S, S, 3) to the inpainted picture and its mask (B, S, S, 4), from 0 to 255."""

    def __init__(self, generator: Generator, refines: bool) -> None:
        super().__init__()
        self.generator, self._refines = generator, refines

    def forward(self, crops: Tensor) -> Tensor:
        output = self.generator(scaled(crops), refine=self._refines)
        return torch.cat([(output.last + 1) * 127.5, output.logits.sigmoid() * 255], dim=1).permute(0, 2, 3, 1)
