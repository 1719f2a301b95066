"""Read a Basel Face Model (2009, 2017 or 2019) from its HDF5 file."""

import json
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree

from faceproof.errors import ModelError
from faceproof.synth.model import SKIN_GLOSS, HeadModel, LinearSpace

_MAX_VALUES = 2**28  # in one array; the largest Basel model has 35 million
_LANDMARKS = "metadata/landmarks/json"


def read_basel_model(path: str) -> HeadModel:
    if not Path(path).is_file():
        raise ModelError(f'The head model {path} does not exist. Name a Basel Face Model\'s .h5 file, or "open-head".')
    try:
        with h5py.File(path, "r") as file:
            return _model(file, path)
    except (OSError, ValueError, TypeError, KeyError, IndexError, RecursionError) as error:
        raise ModelError(f"{path} cannot be read as a Basel Face Model in HDF5: {error}.") from error


def _model(file: h5py.File, path: str) -> HeadModel:
    shape, colour = _space(file, "shape"), _space(file, "color")
    expression = _space(file, "expression") if "expression" in file else None
    count, triangles = len(shape.mean), _array(file, "shape/representer/cells").T
    for name, space in (("color", colour), ("expression", expression)):
        if space and len(space.mean) != count:
            raise ValueError(f"`{name}` has {len(space.mean)} vertices and `shape` has {count}")
    if triangles.shape[1:] != (3,) or not triangles.size or triangles.min() < 0 or triangles.max() >= count:
        raise ValueError(f"`shape/representer/cells` is not 3 rows of indices below {count}")
    landmarks = {}
    if _LANDMARKS in file:
        text = np.ravel(_array(file, _LANDMARKS))[0]
        points = KDTree(_array(file, "shape/representer/points").T[:count])
        landmarks = {str(one["id"]): int(points.query(one["coordinates"])[1]) for one in json.loads(text)}
    gloss = np.full((count, 2), SKIN_GLOSS, np.float32)
    return HeadModel(
        Path(path).name, np.ascontiguousarray(triangles, np.uint32), shape, colour, gloss, landmarks, expression
    )


def _space(file: h5py.File, group: str) -> LinearSpace:
    if group not in file:
        raise ValueError(f"the group `{group}` is missing")
    mean, basis, variances = (_array(file, f"{group}/model/{name}") for name in ("mean", "pcaBasis", "pcaVariance"))
    if mean.size % 3 or basis.shape != (mean.size, variances.size):
        raise ValueError(
            f"`{group}/model/pcaBasis` is {basis.shape}, for {mean.size} means and {variances.size} variances"
        )
    if not all(np.isfinite(values).all() for values in (mean, basis, variances)) or (variances < 0).any():
        raise ValueError(f"`{group}/model` holds values that are not finite, or negative variances")
    # Up to version 0.8, and so in the model of 2009, the basis is stored already scaled.
    holder = next((place for place in (f"{group}/version", "version") if place in file), None)
    version = [int(np.ravel(_array(file, f"{holder}/{part}Version"))[0]) for part in ("major", "minor") if holder]
    scales = np.sqrt(variances.ravel()) if version > [0, 8] else np.ones(variances.size)
    return LinearSpace(mean.reshape(-1, 3).astype(np.float32), np.ascontiguousarray(basis.T, np.float32), scales)


def _array(file: h5py.File, name: str) -> np.ndarray:
    if not isinstance(dataset := file.get(name), h5py.Dataset):
        raise ValueError(f"`{name}` is missing")
    if dataset.nbytes > 4 * _MAX_VALUES:
        raise ValueError(f"`{name}` is larger than the limit of {4 * _MAX_VALUES // 2**30} GB")
    return np.asarray(dataset[()])
