"""Batches of clips: real, made from stills, or rendered. No PyTorch here, so that workers start fast."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.datasets.videos import Clips
from faceproof.degrade.clips import shaken
from faceproof.degrade.conditions import Degradation
from faceproof.geometry.alignment import align, moved
from faceproof.geometry.registration import registration, resampled
from faceproof.synth.dataset import GeneratedFaces
from faceproof.training.aggregation.recipe import AggregationRecipe
from faceproof.training.augment import at_random, framing, in_other_colours, later, one_of, with_surroundings
from faceproof.training.batches import Batch, BatchJob
from faceproof.training.sampling import random_for

_DRIFTS = {"yaw": 12, "pitch": 5, "light": 30}  # deviations, in degrees, of the change over a rendered clip
_SHAKE = (0.3, 1.8)


@dataclass(frozen=True, eq=False)
class ClipBatch(Batch):
    """`pixels` (B, N, S, S, 3) are the degraded frames."""

    clean: np.ndarray
    own: np.ndarray  # bool (B, N): not a stranger's
    positives: np.ndarray  # (B, S, S, 3): from another video of the person, if there is one
    landmarks: np.ndarray  # (B, 5, 2)
    people: np.ndarray  # (B,): -1 if rendered


@dataclass(frozen=True, eq=False)
class ClipJob(BatchJob):
    crops: Clips
    recipe: AggregationRecipe
    generator: GeneratedFaces | None

    def batch(self, step: int, faces: list[tuple[int, int]]) -> ClipBatch:
        firsts, samples, failed = self.read(faces)
        count = int(random_for("faces", self.seed, step).choice(self.recipe.clips.frames))
        rngs = (random_for("augment", self.seed, step, place) for place, _ in faces)
        clips = [self._clip(*one, count) for one in zip(self.rows[samples].tolist(), firsts, rngs, strict=True)]
        frames, *rest = map(np.stack, zip(*clips, strict=True))
        return ClipBatch(frames, samples, failed, *rest)

    def _clip(self, row: int, first: Crop, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        settings, size, person = self.recipe.clips, self.recipe.size, self.crops.people[row]
        if self.generator and rng.random() < settings.generated:
            (*shots, positive), person = self._rendered(self.generator, count + 1, rng), -1
        else:
            shots = [first] if self.crops.are_stills else self.crops.draw(row, count, rng)
            mates = self.rows[(self.crops.people[self.rows] == person) & (self.rows != row)]
            positive, *_ = (self.crops.draw(int(rng.choice(mates)), 1, rng) if len(mates) else []) + shots
        own, shots = np.ones(count, bool), [shots[at % len(shots)] for at in range(count)]
        other = int(rng.choice(self.rows))
        if count > 3 and rng.random() < settings.stranger and self.crops.people[other] != person:
            for stranger in self.crops.draw(other, 1, rng):
                own[: rng.integers(1, count // 4 + 1)] = False
                shots = [shot if is_own else stranger for shot, is_own in zip(shots, own, strict=True)]

        side, flip, colours = len(positive.pixels), rng.random() < self.augment.flip, rng.integers(2**63)
        looks = {shot: self._look(shot, flip, np.random.default_rng(colours)) for shot in dict.fromkeys(shots)}
        cut = framing(side, size, settings.reframed, rng)
        shake = rng.uniform(*_SHAKE) * (self.crops.are_stills or person < 0)
        clean = [shaken(looks[shot], cut, size, rng, shake) for shot in shots]
        landmarks = self.recipe.alignment.landmarks + (side - size) / 2
        landmarks = moved(landmarks, cut).astype(np.float32)
        frames = self._degraded(clean, landmarks, rng)
        if settings.registered:
            matrices = registration(frames)
            frames, clean = (list(map(resampled, some, matrices)) for some in (frames, clean))
        order, positive_crop = rng.permutation(count), cv2.warpAffine(positive.pixels, cut, (size, size))
        return np.array(frames)[order], np.array(clean)[order], own[order], positive_crop, landmarks, np.array(person)

    def _look(self, shot: Crop, flip: bool, rng: np.random.Generator) -> np.ndarray:
        pixels = in_other_colours(shot.pixels, self.augment, rng)
        return cv2.flip(pixels, 1) if flip else pixels

    def _degraded(self, frames: list[np.ndarray], landmarks: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        settings, augment, count = self.recipe.clips, self.augment, len(frames)
        plans = [np.ones(count), np.arange(count) < count - 1, np.zeros(count), rng.random(count) < augment.degraded]
        plan = plans[
            np.cumsum([settings.all_degraded, settings.one_spared, settings.clean]).searchsorted(rng.random(), "right")
        ]

        def fault() -> list[Degradation]:
            return [one for one, _ in at_random([one_of(augment, rng)] if augment.degradations else [], rng)]

        shared = fault() if rng.random() < settings.same_fault else None
        camera, degraded = [one for one, _ in at_random(later(augment, rng), rng)], []
        for frame, is_hit in zip(frames, plan, strict=True):
            for degradation in ((shared or fault()) if is_hit else []) + camera:
                frame = degradation(frame, landmarks, seed=int(rng.integers(2**63)))
            degraded.append(frame)
        return degraded

    def _rendered(self, generator: GeneratedFaces, count: int, rng: np.random.Generator) -> list[Crop]:
        """A head that turns under a moving lamp."""
        template, start = (
            with_surroundings(self.recipe.alignment).alignment,
            generator.scene(int(rng.integers(len(generator)))),
        )
        drifts, crops = {name: rng.normal(0, spread) for name, spread in _DRIFTS.items()}, []
        for moment in np.linspace(-0.5, 0.5, count):
            changes = {name: getattr(start, name) + moment * drift for name, drift in drifts.items()}
            face = generator.face_of(start.model_copy(update=changes))
            crops.append(Crop(align(face.image, face.landmarks, template), template.landmarks))
        return crops
