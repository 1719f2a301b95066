"""Draw a person from a head model."""

from dataclasses import dataclass

import numpy as np

from faceproof.synth.config import People
from faceproof.synth.hair import with_hair
from faceproof.synth.head_model import SEXES, HeadModel
from faceproof.synth.renderer import Mesh
from faceproof.synth.scene import stream

_MODEL_AGE = 25  # the age of the population's means


@dataclass(frozen=True, eq=False)
class Person:
    shape: np.ndarray  # coefficients
    colour: np.ndarray
    mesh: Mesh


def make_person(
    model: HeadModel, settings: People, seed: int, number: int, sex: str | None, age: float | None, tone: float | None
) -> Person:
    """Draw a person's shape, colour and hair. Sex, age and skin tone are None for a model without a population."""
    rng = stream(seed, number, 0, "person")
    rank = model.shape.rank
    coefficients = np.r_[settings.shape.sample(rank, rng), settings.colour.sample(model.colour.rank, rng)]
    coefficients *= settings.spread
    if population := model.population:
        assert age is not None
        assert tone is not None
        sex_index = SEXES.index(sex)
        coefficients = np.sum(population.roots[sex_index] * coefficients, axis=1)
        coefficients += (age - _MODEL_AGE) * population.per_year[sex_index]
        coefficients[rank:] *= np.interp(tone, (0, 1), population.contrast)
        coefficients += population.means[sex_index] + (tone - 0.5) * population.per_tone
    shape = coefficients[:rank][: settings.shape_dimensions]
    colour = coefficients[rank:][: settings.colour_dimensions]
    mesh = Mesh(model.shape.instance(shape), model.triangles, model.colour.instance(colour).clip(0.02, 1), model.gloss)
    if settings.hair and age is not None:
        mesh = with_hair(mesh, model, stream(seed, number, 0, "hair"), male=sex == "male", age=age)
    return Person(shape, colour, mesh)
