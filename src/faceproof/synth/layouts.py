"""The files of one generated face: in our layout, or in the original generator's."""

import io
from typing import Any

import numpy as np

from faceproof.media.images import encoded
from faceproof.synth.basel.parameters import landmark_text, parameter_texts
from faceproof.synth.config import Config
from faceproof.synth.generated_face import GeneratedFace, identity_name

_HEAD = 400  # mm; correspondence is drawn as colours for a cube of this side


def picture_name(config: Config, seed: int, person: int, number: int, copy: int = 1) -> str:
    """Relative to the run's folder. `copy` counts rows that name one scene."""
    identity, ending = identity_name(config, seed, person), f"~{copy}" * (copy > 1) + f".{config.image_format}"
    if config.layout == "basel":
        return f"img/{identity}/{identity}_{number + (config.grid is not None)}{ending}"
    return f"{identity}/{number:04d}{ending}"


def files_of(face: GeneratedFace, config: Config, name: str) -> dict[str, bytes]:
    """By name. The picture comes last, so that it is only there once all is."""
    stem, files = name.rpartition(".")[0], {}
    if config.layout == "basel":
        texts = parameter_texts(face.setup, config) | {"tlms": landmark_text(face.named_landmarks)}
        files = {f"{kind}/{stem.removeprefix('img/')}.{kind}": text.encode() for kind, text in texts.items()}
        files |= {
            f"{stem}_{kind}.png": encoded(map_picture(face, kind), ".png")
            for kind in config.maps
            if kind != "landmarks"
        }
    elif config.maps:
        # Arrays keep their units, and do not get among a person's photos as pictures would.
        file = io.BytesIO()
        np.savez_compressed(file, **{key: array for kind in config.maps for key, array in _arrays(face, kind).items()})
        files[f"{stem}.npz"] = file.getvalue()
    return files | {name: encoded(face.image, f".{config.image_format}")}


def map_picture(face: GeneratedFace, kind: str) -> np.ndarray:
    """A map as RGB bytes, black off the head."""
    values, mask = getattr(face, kind), face.mask
    if kind == "illumination":
        return values
    if kind == "depth" and mask.any():
        values = 1 - 0.9 * (values - values[mask].min()) / max(np.ptp(values[mask]), 1e-6)
    values = {"normals": values / 2 + 0.5, "correspondence": values / _HEAD + 0.5}.get(kind, values)
    return np.rint(255 * (np.atleast_3d(values) * mask[..., None] * np.ones(3)).clip(0, 1)).astype(np.uint8)


def _arrays(face: GeneratedFace, kind: str) -> dict[str, Any]:
    if kind == "landmarks":
        named = face.named_landmarks
        return {"landmark_names": np.array(list(named), str), kind: np.array(list(named.values()), np.float32)}
    values = getattr(face, kind)
    return {kind: values.astype(np.float16) if kind in ("normals", "albedo", "correspondence") else values}
