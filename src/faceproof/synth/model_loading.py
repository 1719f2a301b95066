"""Load the built-in head model, which tools/build_head_model.py writes, or a Basel Face Model."""

from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from faceproof.media.opening import change_key
from faceproof.synth.config import BUILT_IN
from faceproof.synth.head_model import HeadModel, LinearSpace, Population

BUILT_IN_FILE = Path(__file__).parent / "assets" / "open-head.npz"
SPACES = ("shape", "colour", "expression")
SPACE_PARTS = ("mean", "basis", "scales")


def load_model(source: str) -> HeadModel:
    """Return the built-in model for its name, or a Basel Face Model for its path. Each process reads it once."""
    return _load_built_in() if source == BUILT_IN else _load_basel(source, change_key(source))


@lru_cache(maxsize=1)
def _load_basel(path: str, _version: bytes) -> HeadModel:
    from faceproof.synth.basel.hdf5_model import read_basel_model

    return read_basel_model(path)


@lru_cache(maxsize=1)
def _load_built_in() -> HeadModel:
    from scipy import sparse

    with np.load(BUILT_IN_FILE) as file:
        arrays = dict(file)
    refine = sparse.csr_array((arrays["refine_data"], arrays["refine_indices"], arrays["refine_starts"]))
    shape, colour, expression = (LinearSpace(*(arrays[f"{name}_{part}"] for part in SPACE_PARTS)) for name in SPACES)
    # The expression changes with each picture, so its few units are refined to the full mesh once, here.
    units = np.array([(refine @ unit.reshape(-1, 3).astype(np.float32)).ravel() for unit in expression.basis])
    return HeadModel(
        name=BUILT_IN,
        triangles=arrays["triangles"],
        shape=replace(shape, refine=refine),
        colour=colour,
        gloss=arrays["gloss"],
        landmarks=dict(zip(arrays["landmark_names"].tolist(), arrays["landmark_vertices"].tolist(), strict=True)),
        expression=LinearSpace(np.zeros_like(colour.mean), units, expression.scales),
        expression_units=tuple(arrays["expression_units"].tolist()),
        population=Population(*(arrays[field.name] for field in fields(Population))),
        scalp=arrays["scalp"],
    )
