"""Batches of clips: real, made from stills, or rendered. It imports no PyTorch, so that workers start fast."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.datasets.training_videos import Clips
from faceproof.degrade.conditions import Degradation
from faceproof.degrade.jitter import jittered_crop
from faceproof.degrade.video_compression import compressed
from faceproof.geometry.alignment import align, transform_points
from faceproof.geometry.registration import registration, resampled
from faceproof.synth.dataset import GeneratedFaces
from faceproof.training.aggregation.recipe import AggregationRecipe
from faceproof.training.augment import colour_jittered, draw_afterwards, draw_condition, draw_levels
from faceproof.training.batches import Batch, BatchJob, Faces
from faceproof.training.framing import framing, with_surroundings
from faceproof.training.sampling import random_for

# These are the standard deviations, in degrees, of the change over a rendered clip.
_DRIFTS = {"yaw": 12, "pitch": 5, "light": 30}
_SHAKE_RANGE = (0.3, 1.8)
_RATE_FACTORS = (18, 32)  # x264 makes good files at the first, and poor ones at the second.
_RENDERED = -1  # This stands for the person of a rendered clip.


@dataclass(frozen=True, eq=False)
class ClipBatch(Batch):
    """`pixels` (B, N, S, S, 3) holds the degraded frames, and `clean` the same frames without degradations."""

    clean: np.ndarray
    is_genuine: np.ndarray  # (B, N), False for a frame that shows a stranger
    positives: np.ndarray  # (B, S, S, 3), from another video of the person if there is one
    landmarks: np.ndarray  # (B, 5, 2)
    people: np.ndarray  # (B,), negative for a rendered clip


@dataclass(frozen=True, eq=False)
class ClipJob(BatchJob):
    crops: Clips
    recipe: AggregationRecipe
    generator: GeneratedFaces | None

    def batch(self, step: int, faces: Faces) -> ClipBatch:
        first_frames, samples, failed = self.read(faces)
        count = int(random_for("faces", self.seed, step).choice(self.recipe.clips.frames))
        starts = zip(self.rows[samples].tolist(), first_frames, self.rngs(step, faces), strict=True)
        clips = [self._clip(row, first, rng, count) for row, first, rng in starts]
        frames, *rest = map(np.stack, zip(*clips, strict=True))
        return ClipBatch(frames, samples, failed, *rest)

    def _clip(self, row: int, first: Crop, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        """Return one clip's share of the arrays of `ClipBatch`, in their order."""
        settings, size = self.recipe.clips, self.recipe.size
        if self.generator and rng.random() < settings.generated:
            person = _RENDERED
            *crops, positive = self._rendered(self.generator, count + 1, rng)
        else:
            person = self.crops.people[row]
            crops = [first] if self.crops.are_stills else self.crops.draw(row, count, rng)
            other_videos = self.rows[(self.crops.people[self.rows] == person) & (self.rows != row)]
            positives = self.crops.draw(int(rng.choice(other_videos)), 1, rng) if len(other_videos) else []
            positive = (positives or crops)[0]
        crops = [crops[index % len(crops)] for index in range(count)]
        is_genuine = np.ones(count, bool)
        other_row = int(rng.choice(self.rows))
        if count > 3 and rng.random() < settings.stranger and self.crops.people[other_row] != person:
            for stranger in self.crops.draw(other_row, 1, rng):
                is_genuine[: rng.integers(1, count // 4 + 1)] = False
                crops = [crop if keep else stranger for crop, keep in zip(crops, is_genuine, strict=True)]

        flip = rng.random() < self.augment.flip
        colour_seed = rng.integers(2**63)  # All frames of a clip get the same colours.
        pixels = {crop: self._augmented(crop, flip, np.random.default_rng(colour_seed)) for crop in set(crops)}
        side = len(positive.pixels)
        matrix = framing(side, size, settings.reframed, rng)
        shake = rng.uniform(*_SHAKE_RANGE)
        is_real_video = not self.crops.are_stills and person != _RENDERED
        clean = [jittered_crop(pixels[crop], matrix, size, rng, 0 if is_real_video else shake) for crop in crops]
        landmarks = transform_points(self.recipe.alignment.landmarks + (side - size) / 2, matrix).astype(np.float32)
        frames = self._degraded(clean, landmarks, rng)
        if settings.compressed and rng.random() < settings.compressed:
            order = rng.permutation(count)  # The one frame that is spared may come anywhere in a file.
            encoded = compressed([frames[index] for index in order], rng.uniform(*_RATE_FACTORS))
            frames = [encoded[place] for place in order.argsort()]
        if settings.registered:
            matrices = registration(frames)
            frames, clean = (list(map(resampled, images, matrices)) for images in (frames, clean))
        order = rng.permutation(count)
        shuffled = (np.array(values)[order] for values in (frames, clean, is_genuine))
        return *shuffled, cv2.warpAffine(positive.pixels, matrix, (size, size)), landmarks, np.array(person)

    def _augmented(self, crop: Crop, flip: bool, rng: np.random.Generator) -> np.ndarray:
        pixels = colour_jittered(crop.pixels, self.augment, rng)
        return cv2.flip(pixels, 1) if flip else pixels

    def _degraded(self, frames: list[np.ndarray], landmarks: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        settings, augment, count = self.recipe.clips, self.augment, len(frames)
        # The frames to degrade are all, all but one, none, or a random choice.
        patterns = [np.ones(count), np.arange(count) < count - 1, np.zeros(count), rng.random(count) < augment.degraded]
        bounds = np.cumsum([settings.all_degraded, settings.one_spared, settings.clean])
        pattern = patterns[bounds.searchsorted(rng.random(), "right")]

        def draw_fault() -> list[Degradation]:
            conditions = [draw_condition(augment, rng)] if augment.degradations else []
            return [degradation for degradation, _ in draw_levels(conditions, rng)]

        shared_fault = draw_fault() if rng.random() < settings.same_fault else []
        camera_faults = [degradation for degradation, _ in draw_levels(draw_afterwards(augment, rng), rng)]
        degraded = []
        for frame, is_degraded in zip(frames, pattern, strict=True):
            faults = (shared_fault or draw_fault()) if is_degraded else []
            for degradation in faults + camera_faults:
                frame = degradation(frame, landmarks, seed=int(rng.integers(2**63)))
            degraded.append(frame)
        return degraded

    def _rendered(self, generator: GeneratedFaces, count: int, rng: np.random.Generator) -> list[Crop]:
        """Render a head that turns under a moving lamp."""
        template = with_surroundings(self.recipe.alignment).alignment
        start = generator.scene(int(rng.integers(len(generator))))
        drifts = {name: rng.normal(0, deviation) for name, deviation in _DRIFTS.items()}
        crops = []
        for moment in np.linspace(-0.5, 0.5, count):
            changes = {name: getattr(start, name) + moment * drift for name, drift in drifts.items()}
            face = generator.face_of(start.model_copy(update=changes))
            crops.append(Crop(align(face.image, face.landmarks, template), template.landmarks))
        return crops
