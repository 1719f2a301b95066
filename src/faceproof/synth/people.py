"""Draw a person from a head model."""

from dataclasses import dataclass

import numpy as np

from faceproof.synth.config import People
from faceproof.synth.distributions import Distribution
from faceproof.synth.hair import with_hair
from faceproof.synth.model import SEXES, HeadModel
from faceproof.synth.renderer import Mesh
from faceproof.synth.scene import stream

_MODEL_AGE = 25


@dataclass(frozen=True, eq=False)
class Person:
    shape: np.ndarray  # coefficients
    colour: np.ndarray
    mesh: Mesh


def draws(distribution: Distribution, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.array([distribution.at(share) for share in rng.random(count).tolist()])


def make_person(
    model: HeadModel, settings: People, seed: int, number: int, sex: str | None, age: float | None, tone: float | None
) -> Person:
    rng, rank = stream(seed, number, 0, "person"), model.shape.rank
    own = settings.spread * np.r_[draws(settings.shape, rank, rng), draws(settings.colour, model.colour.rank, rng)]
    if population := model.population:
        assert age is not None
        assert tone is not None
        own = (
            np.sum(population.roots[SEXES.index(sex)] * own, axis=1)
            + (age - _MODEL_AGE) * population.per_year[SEXES.index(sex)]
        )
        own[rank:] *= np.interp(tone, (0, 1), population.contrast)
        own += population.means[SEXES.index(sex)] + (tone - 0.5) * population.per_tone
    shape, colour = own[:rank][: settings.shape_dimensions], own[rank:][: settings.colour_dimensions]
    mesh = Mesh(model.shape.instance(shape), model.triangles, model.colour.instance(colour).clip(0.02, 1), model.gloss)
    if settings.hair and age is not None:
        mesh = with_hair(mesh, model, stream(seed, number, 0, "hair"), male=sex == "male", age=age)
    return Person(shape, colour, mesh)
