"""A user's mask, in whichever way it was saved."""

import os

import numpy as np

from faceproof.errors import MediaError
from faceproof.media.images import read_layers
from faceproof.media.inputs import Source, describe, is_open_file

_MOST = 0.6  # a mask of more is surely meant the other way round


def read_mask(source: Source) -> np.ndarray:
    """Bools (H, W): what is light; on a layer that is partly transparent, what is painted."""
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview) or is_open_file(source):
        layers, name = read_layers(source), describe(source)
        is_layer = layers.mode.endswith("A") and np.asarray(layers.getchannel("A")).min() == 0
        levels = np.asarray(layers.getchannel("A") if is_layer else layers.convert("RGB"))
    else:
        levels, name = np.asarray(source), "The mask"
    if levels.ndim not in (2, 3) or not levels.size or levels.dtype.kind not in "buif":
        raise MediaError(f"A mask is a file or an array of numbers (H, W), not {levels.dtype} {levels.shape}.")
    levels = levels if levels.ndim == 2 else levels[..., :3].max(axis=2)
    mask = levels > levels.max() / 2
    if mask.mean() > _MOST:
        raise MediaError(
            f"{name} marks {mask.mean():.0%} of the picture. Mark what is to be filled: in white on black, or in any "
            "colour on a transparent layer."
        )
    return mask
