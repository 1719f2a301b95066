"""The network that fuses a clip into one face, and its discriminator, which are updated in turn."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.datasets.training_videos import Clips, read_videos
from faceproof.media.discovery import is_folder
from faceproof.nets.aggregation.losses import MovingCentres, discriminative_loss, squared_distance, total_variation
from faceproof.nets.aggregation.pifan import Pifan
from faceproof.nets.completion.discriminators import adversarial_loss, global_discriminator
from faceproof.nets.completion.losses import log_squared_error, with_smooth_gradient
from faceproof.parallel.workers import chunked
from faceproof.runtime.crop_networks import AGGREGATORS
from faceproof.synth.dataset import GeneratedFaces
from faceproof.training.aggregation.clips import ClipBatch, ClipJob
from faceproof.training.aggregation.recipe import AggregationRecipe, Loss
from faceproof.training.export import write_crop_network
from faceproof.training.framing import with_surroundings
from faceproof.training.identity import IdentityNetwork
from faceproof.training.sources import TaskInputs
from faceproof.training.task import Losses, UnlabelledTask, load_initial_weights, scaled, with_total

_AGGREGATOR, _DISCRIMINATOR = "aggregator", "discriminator"
_HELD_OUT_BATCH = 4


class AggregationTask(UnlabelledTask[AggregationRecipe, ClipBatch]):
    crops: Clips

    def __init__(self, recipe: AggregationRecipe, inputs: TaskInputs) -> None:
        self._identity = identity = IdentityNetwork(recipe.model, recipe.spec)
        data, spec = inputs.data, with_surroundings(recipe.alignment)
        if recipe.clips.real and is_folder(data):
            videos = read_videos(data)
            clips = Clips(inputs.sources.aligned(Path(data).resolve().name, videos, spec), videos.identities)
        else:
            clips = Clips(inputs.sources.open(data, spec, labelled=False))
        super().__init__(recipe, clips, recognizer=identity.spec)
        kind = "stills, which are made into clips" if clips.are_stills else "videos"
        self.summary = f"{len(self.rows):,} {kind}. {len(self.held_out_rows):,} others validate it"
        self._generator = GeneratedFaces(**recipe.generator_settings) if recipe.clips.generated else None
        job, chunks = self.held_out_job(), chunked(range(len(self.held_out_rows)), _HELD_OUT_BATCH)
        self._held_out: list[ClipBatch] = [job.batch_of(samples, step) for step, samples in enumerate(chunks)]
        with torch.no_grad():
            faces = [(scaled(torch.from_numpy(batch.positives)), batch.landmarks) for batch in self._held_out]
            self._mean_embedding = torch.cat([identity.embed(*face) for face in faces]).mean(dim=0)

        torch.manual_seed(recipe.seed)
        self._network = Pifan(recipe.network, max(recipe.clips.frames))
        people = clips.people.max() + 1 if any(stage.loss.centre for stage in recipe.staged) else 0
        self._centres = MovingCentres(people, len(self._mean_embedding), recipe.loss.centre_rate)
        self.parts = {_AGGREGATOR: nn.ModuleDict({"network": self._network, "centres": self._centres})}
        self.teachers = (identity,)
        if any(stage.loss.adversarial for stage in recipe.staged):
            self.parts[_DISCRIMINATOR] = global_discriminator(recipe.size, recipe.discriminator_width)
        load_initial_weights(recipe, {f"{_AGGREGATOR}.network": self._network}, resuming=inputs.resuming)

    def begin(self, stage: AggregationRecipe) -> None:
        if _DISCRIMINATOR in self.parts:
            self.parts[_DISCRIMINATOR].requires_grad_(stage.loss.adversarial > 0)

    def batch_job(self, stage: AggregationRecipe) -> ClipJob:
        return ClipJob(self.crops, self.rows, stage.augment, stage.seed, self.recipe, self._generator)

    def losses(self, part: str, batch: ClipBatch, stage: AggregationRecipe, progress: float) -> Losses:
        """Return Hörmann's equation 6.9 for the aggregator, and equation 6.16 for the discriminator."""
        frames, weights = self.pictures(batch.pixels), stage.loss
        with torch.set_grad_enabled(part == _AGGREGATOR):
            faces = self._network(frames)
        if part == _DISCRIMINATOR:
            real, fake = self._realness(self.pictures(batch.positives)), self._realness(faces)
            return {"loss": adversarial_loss(real, real=True) + adversarial_loss(fake, real=False)}

        truth = self._nearest_clean(faces, batch)
        terms = {"pixel": log_squared_error(faces, truth), "total_variation": total_variation(faces)}
        if weights.adversarial:
            terms["adversarial"] = adversarial_loss(self._realness(faces), real=True)
        if weights.embedding or weights.needs_frame_features:
            features = self._features(with_smooth_gradient(faces, weights.smoothing), batch)
            if weights.embedding:
                terms["embedding"] = squared_distance(features, self._features(truth, batch)).mean()
            if weights.needs_frame_features:
                terms |= self._frame_losses(features, frames, batch, weights)
        return with_total(terms, dict(weights))

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Return distances from the clean face, as shares of a stranger's, and the pixels' error, of their range."""
        rows = []
        for batch in self._held_out:
            frames = self.pictures(batch.pixels)
            faces = self._network(frames)
            truth = self._nearest_clean(faces, batch)
            fused, target, per_frame = (self._features(pictures, batch) for pictures in (faces, truth, frames))
            mean = functional.normalize((per_frame * self.tensor(batch.is_genuine)[..., None]).sum(dim=1))
            best = squared_distance(per_frame, target[:, None]).amin(dim=1)
            error = (faces - truth).square().mean(dim=(1, 2, 3)).sqrt()
            rows.append(torch.stack([squared_distance(fused, target), squared_distance(mean, target), best, error], 1))
        names = ("distance", "distance_of_mean", "distance_of_best_frame", "pixel_error")
        return dict(zip(names, (torch.cat(rows).mean(dim=0) / 2).tolist(), strict=True))

    def export(self, path: Path) -> None:
        network = Exported({"network": self._network})
        write_crop_network(path, network, self._held_out[0].pixels, AGGREGATORS, self.recipe.template)

    def _frame_losses(self, features: Tensor, frames: Tensor, batch: ClipBatch, weights: Loss) -> Losses:
        """Return the thesis's losses, which compare the fused face's features with those of the single frames."""
        per_frame, positive = self._features(frames, batch), self._features(self.pictures(batch.positives), batch)
        strangers = self.tensor(batch.people[:, None] != batch.people)
        terms = {
            "discriminative": discriminative_loss(features, per_frame, positive, strangers, weights.margin),
            "average": squared_distance(features, per_frame.mean(dim=1)).mean(),
        }
        if weights.centre:
            centres = (per_frame.sum(dim=1) + positive) / (per_frame.shape[1] + 1)
            known = np.flatnonzero(batch.people >= 0).tolist()
            centres[known] = self._centres(batch.people[known].tolist(), centres[known])
            terms["centre"] = squared_distance(features, centres).mean()
        return terms

    def _nearest_clean(self, faces: Tensor, batch: ClipBatch) -> Tensor:
        """The person's frames differ a little, and the clean version of any of them is a right answer."""
        with torch.no_grad():
            differences = self.pictures(batch.clean[:, :, ::3, ::3]) - faces[:, None, :, ::3, ::3]
        nearest = np.where(batch.is_genuine, differences.square().sum(dim=(2, 3, 4)).cpu(), np.inf).argmin(axis=1)
        return self.pictures(batch.clean[np.arange(len(batch)), nearest])

    def _features(self, pictures: Tensor, batch: ClipBatch) -> Tensor:
        """Return centred unit vectors, so that strangers lie at a squared distance of about 2 for any model."""
        flat = pictures.flatten(0, -4)
        embeddings = self._identity.embed(flat, batch.landmarks.repeat(len(flat) // len(batch), axis=0))
        return functional.normalize(embeddings - self._mean_embedding.to(embeddings)).unflatten(0, pictures.shape[:-3])

    def _realness(self, faces: Tensor) -> Tensor:
        return self.parts[_DISCRIMINATOR](faces).float().sigmoid()


class Exported(nn.ModuleDict):
    """Maps one clip's RGB uint8 crops (N, S, S, 3) to its fused face (1, S, S, 3), from 0 to 255."""

    def forward(self, crops: Tensor) -> Tensor:
        return ((self["network"](scaled(crops)[None]) + 1) * 127.5).permute(0, 2, 3, 1)
