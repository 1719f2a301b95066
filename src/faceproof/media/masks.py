"""Read the mask with which a user marks the part of a photo to fill."""

import os

import numpy as np
from PIL import Image

from faceproof.errors import MediaError
from faceproof.media.images import read_layers
from faceproof.media.inputs import Source, describe, is_open_file

_MAX_MARKED_SHARE = 0.6  # A mask that marks more was almost certainly saved inverted.


def read_mask(source: Source) -> np.ndarray:
    """Return a boolean mask (H, W) of the light pixels or, on a partly transparent layer, of the painted ones."""
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview) or is_open_file(source):
        name = describe(source)
        source = read_layers(source)
    else:
        name = "The mask"
    levels = _levels(source) if isinstance(source, Image.Image) else np.asarray(source)
    if levels.ndim not in (2, 3) or not levels.size or levels.dtype.kind not in "buif":
        raise MediaError(f"A mask is a file or an array of numbers (H, W), not {levels.dtype} {levels.shape}.")
    levels = levels if levels.ndim == 2 else levels[..., :3].max(axis=2)
    mask = levels > levels.max() / 2
    if mask.mean() > _MAX_MARKED_SHARE:
        raise MediaError(
            f"{name} marks {mask.mean():.0%} of the picture. Mark what is to be filled: in white on black, or in any "
            "colour on a transparent layer."
        )
    return mask


def _levels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # Converting would clip these.
        return np.asarray(image)
    rgba = np.asarray(image.convert("RGBA"))
    return rgba[..., 3] if (rgba[..., 3] == 0).any() else rgba
