"""The aggregation network and its discriminator, updated in turn."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.datasets.videos import Clips, read_videos
from faceproof.errors import UsageError
from faceproof.media.discovery import is_folder
from faceproof.nets.aggregation.losses import Centres, discriminative_loss, squared_distance, total_variation
from faceproof.nets.aggregation.pifan import Design, Pifan
from faceproof.nets.completion.discriminators import adversarial_loss, global_discriminator
from faceproof.nets.completion.losses import log_squared_error, with_smooth_gradient
from faceproof.parallel.workers import chunked
from faceproof.runtime.crop_networks import AGGREGATORS
from faceproof.storage.files import PathLike
from faceproof.synth.dataset import GeneratedFaces
from faceproof.training.aggregation.clips import ClipBatch, ClipJob
from faceproof.training.aggregation.recipe import AggregationRecipe
from faceproof.training.augment import with_surroundings
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.export import write_crop_network
from faceproof.training.identity import Identity, scaled
from faceproof.training.sampling import hold_out_faces
from faceproof.training.sources import Sources
from faceproof.training.task import Task

PART, _CRITIC = "aggregator", "discriminator"
_CHUNK = 4


def prepare(
    recipe: AggregationRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "AggregationTask":
    if validate is not None:
        raise UsageError("Aggregation is validated on clips that are held out of its data. Leave out --validate.")
    identity, spec = Identity(recipe.model, recipe.spec), with_surroundings(recipe.alignment)
    if recipe.clips.real and is_folder(data):
        videos = read_videos(data)
        clips = Clips(sources.aligned(Path(data).resolve().name, videos, spec), videos.identities)
    else:
        clips = Clips(sources.open(data, spec, labelled=False))
    task = AggregationTask(recipe, clips, identity)
    if recipe.init is not None and not resuming:
        load_network(task.network, Path(recipe.init), f"{PART}.network.")
    return task


class AggregationTask(Task[AggregationRecipe]):
    crops: Clips

    def __init__(self, recipe: AggregationRecipe, clips: Clips, identity: Identity) -> None:
        split = hold_out_faces(clips, recipe.validation.people, None)
        self.recipe, self.crops, self.rows, self.failed = recipe, clips, split.training, list(clips.failures)
        self.fingerprint = hashlib.sha256(f"{clips.fingerprint} {identity.spec.fingerprint}".encode()).hexdigest()
        kind = "stills, which are made into clips" if clips.are_stills else "videos"
        self.summary = f"{len(self.rows):,} {kind}. {len(split.validation):,} others validate it"
        self._generator = GeneratedFaces(**recipe.generator_settings) if recipe.clips.generated else None
        job = replace(self.batch_job(recipe.staged[-1]), rows=split.validation, seed=0)
        chunks = enumerate(chunked(range(len(job.rows)), _CHUNK))
        self._held_out = [job.batch(step, [(at, at) for at in some]) for step, some in chunks]
        self._identity, self.teachers = identity, (identity,)
        with torch.no_grad():
            typical = [identity(self._tensor(one.positives, "cpu"), one.landmarks, ())[1] for one in self._held_out]
        self._mean = torch.cat(typical).mean(dim=0)

        torch.manual_seed(recipe.seed)
        ordered = recipe.network.ordered * max(recipe.clips.frames)
        self.network = Pifan(Design(**recipe.network.model_dump(exclude={"ordered"}), ordered=ordered))
        people = (clips.people.max() + 1) * any(stage.loss.centre for stage in recipe.staged)
        self._centres = Centres(people, len(self._mean), recipe.loss.centre_rate)
        self.parts = {PART: nn.ModuleDict({"network": self.network, "centres": self._centres})}
        if any(stage.loss.adversarial for stage in recipe.staged):
            self.parts[_CRITIC] = global_discriminator(recipe.size, recipe.discriminator_width)

    def begin(self, stage: AggregationRecipe) -> None:
        if _CRITIC in self.parts:
            self.parts[_CRITIC].requires_grad_(stage.loss.adversarial > 0)

    def batch_job(self, stage: AggregationRecipe) -> ClipJob:
        return ClipJob(self.crops, self.rows, stage.augment, self.recipe.seed, self.recipe, self._generator)

    def losses(self, part: str, batch: Batch, stage: AggregationRecipe, progress: float) -> dict[str, Tensor]:
        """Eq. 6.9 for the aggregator, and eq. 6.16 for the discriminator."""
        assert isinstance(batch, ClipBatch)
        frames, weights = self._tensor(batch.pixels), stage.loss
        with torch.set_grad_enabled(part == PART):
            faces = self.network(frames)
        if part == _CRITIC:
            real, fake = self._realness(self._tensor(batch.positives)), self._realness(faces)
            return {"loss": adversarial_loss(real, real=True) + adversarial_loss(fake, real=False)}

        truth = self._nearest_clean(faces, batch)
        terms = {"pixel": log_squared_error(faces, truth), "total_variation": total_variation(faces)}
        if weights.adversarial:
            terms["adversarial"] = adversarial_loss(self._realness(faces), real=True)
        if weights.embedding or weights.sees_frames:
            features = self._features(with_smooth_gradient(faces, weights.smoothing), batch)
            if weights.embedding:
                terms["embedding"] = squared_distance(features, self._features(truth, batch)).mean()
            if weights.sees_frames:
                terms |= self._published_losses(features, frames, batch, stage)
        return {"loss": sum(getattr(weights, name) * term for name, term in terms.items())} | terms

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Distances from the clean face, as shares of a stranger's; the pixels' error is a share of their range."""
        rows = []
        for batch in self._held_out:
            frames = self._tensor(batch.pixels)
            faces = self.network(frames)
            truth = self._nearest_clean(faces, batch)
            own, wanted, each = (self._features(one, batch) for one in (faces, truth, frames))
            mean = functional.normalize((each * torch.from_numpy(batch.own).to(each)[..., None]).sum(dim=1))
            best = squared_distance(each, wanted[:, None]).amin(dim=1)
            error = (faces - truth).square().mean(dim=(1, 2, 3)).sqrt()
            rows.append(
                torch.stack([squared_distance(own, wanted), squared_distance(mean, wanted), best, error], dim=1)
            )
        names = ("distance", "distance_of_mean", "distance_of_best_frame", "pixel_error")
        return dict(zip(names, (torch.cat(rows).mean(dim=0) / 2).tolist(), strict=True))

    def export(self, path: Path) -> None:
        crops = np.resize(self._held_out[0].pixels, (3, self.recipe.size, self.recipe.size, 3))
        write_crop_network(path, Exported(self.network), crops, AGGREGATORS, self.recipe.template)

    def _published_losses(
        self, features: Tensor, frames: Tensor, batch: ClipBatch, stage: AggregationRecipe
    ) -> dict[str, Tensor]:
        each, positive = self._features(frames, batch), self._features(self._tensor(batch.positives), batch)
        strangers = torch.from_numpy(batch.people[:, None] != batch.people).to(features.device)
        terms = {
            "discriminative": discriminative_loss(features, each, positive, strangers, stage.loss.margin),
            "average": squared_distance(features, each.mean(dim=1)).mean(),
        }
        if stage.loss.centre:
            centres, known = (each.sum(dim=1) + positive) / (each.shape[1] + 1), batch.people >= 0
            centres[known] = self._centres(batch.people[known].tolist(), centres[known])
            terms["centre"] = squared_distance(features, centres).mean()
        return terms

    def _nearest_clean(self, faces: Tensor, batch: ClipBatch) -> Tensor:
        """The person's frames differ a little, and any of them, clean, is a right answer."""
        with torch.no_grad():
            gaps = (self._tensor(batch.clean[:, :, ::3, ::3]) - faces[:, None, :, ::3, ::3]).square().sum(dim=(2, 3, 4))
        return self._tensor(batch.clean[np.arange(len(batch)), np.where(batch.own, gaps.cpu(), np.inf).argmin(axis=1)])

    def _features(self, pictures: Tensor, batch: ClipBatch) -> Tensor:
        """Centred unit vectors, so that strangers lie at a squared distance of about 2 for any model."""
        flat = pictures.flatten(0, -4)
        embeddings = self._identity(flat, batch.landmarks.repeat(len(flat) // len(batch), axis=0), ())[1]
        return functional.normalize(embeddings - self._mean.to(embeddings)).unflatten(0, pictures.shape[:-3])

    def _realness(self, faces: Tensor) -> Tensor:
        return self.parts[_CRITIC](faces).float().sigmoid()

    def _tensor(self, crops: np.ndarray, device: str | None = None) -> Tensor:
        return scaled(torch.from_numpy(crops).to(device or next(self.network.parameters()).device))


class Exported(nn.Module):
    """From one clip's RGB uint8 crops (N, S, S, 3) to its face (1, S, S, 3), from 0 to 255."""

    def __init__(self, network: Pifan) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> Tensor:
        return ((self.network(scaled(crops)[None]) + 1) * 127.5).permute(0, 2, 3, 1)
