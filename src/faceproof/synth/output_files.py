"""The names and contents of one generated face's files, in our layout or in the original generator's."""

import io
from typing import Any

import numpy as np

from faceproof.media.images import encode_image
from faceproof.synth.basel.parameter_files import landmark_text, parameter_texts
from faceproof.synth.config import Config
from faceproof.synth.generated_face import GeneratedFace, identity_name

_CORRESPONDENCE_CUBE = 400  # mm; correspondence is drawn as colours for a cube of this side


def picture_name(config: Config, seed: int, person: int, number: int, copy: int = 1) -> str:
    """Return a picture's path within the run's folder. `copy` counts from 1 the rows that name the same scene."""
    identity = identity_name(config, seed, person)
    ending = f"~{copy}.{config.image_format}" if copy > 1 else f".{config.image_format}"
    if config.layout == "basel":
        # The original counts from 0 in its random mode, and from 1 in its controlled mode.
        return f"img/{identity}/{identity}_{number if config.grid is None else number + 1}{ending}"
    return f"{identity}/{number:04d}{ending}"


def files_of(face: GeneratedFace, config: Config, name: str) -> dict[str, bytes]:
    """Return the content of each of a face's files by its path, where `name` is the picture's path.

    The picture comes last, so that a picture on disk proves that the other files were written.
    """
    stem = name.rpartition(".")[0]
    files = {}
    if config.layout == "basel":
        texts = parameter_texts(face.setup, config) | {"tlms": landmark_text(face.named_landmarks)}
        files = {f"{kind}/{stem.removeprefix('img/')}.{kind}": text.encode() for kind, text in texts.items()}
        for kind in config.maps:
            if kind != "landmarks":
                files[f"{stem}_{kind}.png"] = encode_image(map_picture(face, kind), ".png")
    elif config.maps:
        # Maps are stored as arrays, which keep their units and are not mistaken for photos of the person.
        file = io.BytesIO()
        arrays = {key: array for kind in config.maps for key, array in _map_arrays(face, kind).items()}
        np.savez_compressed(file, **arrays)
        files[f"{stem}.npz"] = file.getvalue()
    return files | {name: encode_image(face.image, f".{config.image_format}")}


def map_picture(face: GeneratedFace, kind: str) -> np.ndarray:
    """Return one of the face's maps as an RGB uint8 picture, which is black off the head."""
    values, mask = getattr(face, kind), face.mask
    if kind == "illumination":
        return values
    if kind == "depth" and mask.any():
        values = 1 - 0.9 * (values - values[mask].min()) / max(np.ptp(values[mask]), 1e-6)
    elif kind == "normals":
        values = values / 2 + 0.5
    elif kind == "correspondence":
        values = values / _CORRESPONDENCE_CUBE + 0.5
    return np.rint(255 * (np.atleast_3d(values) * mask[..., None] * np.ones(3)).clip(0, 1)).astype(np.uint8)


def _map_arrays(face: GeneratedFace, kind: str) -> dict[str, Any]:
    if kind == "landmarks":
        named = face.named_landmarks
        return {"landmark_names": np.array(list(named), str), kind: np.array(list(named.values()), np.float32)}
    values = getattr(face, kind)
    return {kind: values.astype(np.float16) if kind in ("normals", "albedo", "correspondence") else values}
