"""The shipped head model's file, and the choice between it and a Basel Face Model."""

from dataclasses import fields
from functools import lru_cache
from pathlib import Path

import numpy as np

from faceproof.media.sources import change_key
from faceproof.storage.files import atomic_path
from faceproof.synth.config import BUILT_IN
from faceproof.synth.model import HeadModel, LinearSpace, Population

BUILT_IN_FILE = Path(__file__).parent / "assets" / "open-head.npz"
_SPACES = ("shape", "colour", "expression")


def load_model(source: str) -> HeadModel:
    """The built-in model by its name, or a Basel Face Model by its path. Each process reads it once."""
    return _built_in() if source == BUILT_IN else _basel(source, change_key(source))


@lru_cache(maxsize=1)
def _basel(path: str, _version: bytes) -> HeadModel:
    from faceproof.synth.basel.model_file import read_basel_model

    return read_basel_model(path)


def write_model(path: Path, model: HeadModel) -> None:
    assert model.population
    assert model.scalp is not None
    refine = model.shape.refine
    arrays = {
        f"{name}_{part}": vars(vars(model)[name])[part] for name in _SPACES for part in ("mean", "basis", "scales")
    }
    arrays |= {name: values.astype(np.float32) for name, values in vars(model.population).items()}
    arrays |= {"refine_data": refine.data, "refine_indices": refine.indices, "refine_starts": refine.indptr}
    arrays |= {"landmark_names": list(model.landmarks), "landmark_vertices": list(model.landmarks.values())}
    arrays |= {"triangles": model.triangles.astype(np.uint32), "gloss": model.gloss.astype(np.float32)}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, expression_units=model.expression_units, scalp=model.scalp, **arrays)


@lru_cache(maxsize=1)
def _built_in() -> HeadModel:
    from scipy import sparse

    with np.load(BUILT_IN_FILE) as file:
        arrays = dict(file)
    refine = sparse.csr_array((arrays["refine_data"], arrays["refine_indices"], arrays["refine_starts"]))
    shape, colour, (_, units, scales) = (
        [arrays[f"{name}_{part}"] for part in ("mean", "basis", "scales")] for name in _SPACES
    )
    # Expression changes with each picture, so its few units are refined now, once.
    units = np.array([(refine @ unit.reshape(-1, 3).astype(np.float32)).ravel() for unit in units])
    return HeadModel(
        BUILT_IN,
        arrays["triangles"],
        LinearSpace(shape[0], shape[1], shape[2], refine),
        LinearSpace(*colour),
        arrays["gloss"],
        dict(zip(arrays["landmark_names"].tolist(), arrays["landmark_vertices"].tolist(), strict=True)),
        LinearSpace(np.zeros_like(colour[0]), units, scales),
        tuple(arrays["expression_units"].tolist()),
        Population(*(arrays[field.name] for field in fields(Population))),
        arrays["scalp"],
    )
