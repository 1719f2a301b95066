"""Read a Basel Face Model (2009, 2017 or 2019) from its HDF5 file."""

import json
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree

from faceproof.errors import ModelError
from faceproof.synth.head_model import SKIN_GLOSS, HeadModel, LinearSpace

_MAX_VALUES = 2**28  # in one array; the largest Basel model has 35 million
_LANDMARKS = "metadata/landmarks/json"


def read_basel_model(path: str) -> HeadModel:
    if not Path(path).is_file():
        raise ModelError(f'The head model {path} does not exist. Name a Basel Face Model\'s .h5 file, or "open-head".')
    try:
        with h5py.File(path, "r") as file:
            return _read_model(file, path)
    except (OSError, ValueError, TypeError, KeyError, IndexError, RecursionError) as error:
        raise ModelError(f"{path} cannot be read as a Basel Face Model in HDF5: {error}.") from error


def _read_model(file: h5py.File, path: str) -> HeadModel:
    shape, colour = _read_space(file, "shape"), _read_space(file, "color")
    expression = _read_space(file, "expression") if "expression" in file else None
    vertex_count = len(shape.mean)
    triangles = _read_array(file, "shape/representer/cells").T
    for name, space in (("color", colour), ("expression", expression)):
        if space and len(space.mean) != vertex_count:
            raise ValueError(f"`{name}` has {len(space.mean)} vertices and `shape` has {vertex_count}")
    if triangles.shape[1:] != (3,) or not triangles.size or triangles.min() < 0 or triangles.max() >= vertex_count:
        raise ValueError(f"`shape/representer/cells` is not 3 rows of indices below {vertex_count}")
    landmarks = {}
    if _LANDMARKS in file:
        text = np.ravel(_read_array(file, _LANDMARKS))[0]
        points = KDTree(_read_array(file, "shape/representer/points").T[:vertex_count])
        for landmark in json.loads(text):
            landmarks[str(landmark["id"])] = int(points.query(landmark["coordinates"])[1])
    gloss = np.full((vertex_count, 2), SKIN_GLOSS, np.float32)
    triangles = np.ascontiguousarray(triangles, np.uint32)
    return HeadModel(Path(path).name, triangles, shape, colour, gloss, landmarks, expression)


def _read_space(file: h5py.File, group: str) -> LinearSpace:
    if group not in file:
        raise ValueError(f"the group `{group}` is missing")
    parts = ("mean", "pcaBasis", "pcaVariance")
    mean, basis, variances = (_read_array(file, f"{group}/model/{part}") for part in parts)
    if mean.size % 3 or basis.shape != (mean.size, variances.size):
        raise ValueError(
            f"`{group}/model/pcaBasis` is {basis.shape}, for {mean.size} means and {variances.size} variances"
        )
    if not all(np.isfinite(values).all() for values in (mean, basis, variances)) or (variances < 0).any():
        raise ValueError(f"`{group}/model` holds values that are not finite, or negative variances")
    # Up to version 0.8, and so in the model of 2009, the basis is stored already scaled.
    scales = np.sqrt(variances.ravel()) if _read_version(file, group) > [0, 8] else np.ones(variances.size)
    return LinearSpace(mean.reshape(-1, 3).astype(np.float32), np.ascontiguousarray(basis.T, np.float32), scales)


def _read_version(file: h5py.File, group: str) -> list[int]:
    for path in (f"{group}/version", "version"):
        if path in file:
            return [int(np.ravel(_read_array(file, f"{path}/{part}Version"))[0]) for part in ("major", "minor")]
    return [0, 0]


def _read_array(file: h5py.File, name: str) -> np.ndarray:
    if not isinstance(dataset := file.get(name), h5py.Dataset):
        raise ValueError(f"`{name}` is missing")
    if dataset.nbytes > 4 * _MAX_VALUES:
        raise ValueError(f"`{name}` is larger than the limit of {4 * _MAX_VALUES // 2**30} GB")
    return np.asarray(dataset[()])
