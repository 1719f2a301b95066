"""Convert arrays of any layout and depth to RGB uint8 (H, W, 3), and limit the size of a picture."""

import numpy as np
from PIL import Image

from faceproof.errors import MediaError

MAX_PIXELS = 250_000_000

_SENSOR_DEPTHS = (8, 10, 12, 14, 16)


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(
            f"{name} has {width * height / 1e6:.0f} megapixels, above the limit of {MAX_PIXELS // 10**6}. "
            "Scale it down or crop it."
        )
    if width * height == 0:
        raise MediaError(f"{name} has no pixels.")


def rgb_from_array(array: np.ndarray, name: str) -> np.ndarray:
    """Convert an array of any shape and type that `read_image` accepts. `name` is used in errors."""
    shape = array.shape
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and shape[0] in (1, 3, 4) and shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 2, 3, 4):
        raise MediaError(f"{name} has shape {shape}, which is not one image. Pass (height, width, 3) in RGB order.")
    check_size(array.shape[1], array.shape[0], name)
    array = _to_bytes(array, name)
    if array.shape[2] in (2, 4):  # Transparent pixels become white, as in a viewer.
        layer = Image.fromarray(np.ascontiguousarray(array))
        canvas = Image.new("RGB", layer.size, "white")
        canvas.paste(layer, mask=layer)
        return np.asarray(canvas)
    return np.ascontiguousarray(np.repeat(array, 3, axis=2) if array.shape[2] == 1 else array)


def sixteen_to_eight_bits(array: np.ndarray) -> np.ndarray:
    """Scale uint16 (H, W, channels) by the depth that it uses, as cameras store 10, 12 or 14 bits in 16 unscaled."""
    colours = 3 if array.shape[2] >= 3 else 1
    colour, alpha = array[..., :colours], array[..., colours:]
    depth = _depth(colour)
    scaled = np.empty(array.shape, np.uint8)
    scaled[..., :colours] = colour >> (depth - 8)
    scaled[..., colours:] = alpha >> (max(depth, _depth(alpha)) - 8)
    return scaled


def _depth(array: np.ndarray) -> int:
    brightest = int(array.max(initial=0))
    if brightest and brightest % 257 == 0 and not (array % 257).any():
        return 16  # These are 8-bit values that were scaled up, however dark the picture is.
    return next(depth for depth in _SENSOR_DEPTHS if brightest < 2**depth)


def _to_bytes(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        return sixteen_to_eight_bits(array)
    if array.dtype.kind not in "iuf":
        raise MediaError(f"{name} has type {array.dtype}. Pass uint8, uint16, or floats from 0 to 1.")
    low, high = float(array.min()), float(array.max())
    if array.dtype.kind == "f" and low >= -1e-3 and high <= 1.001:
        return np.rint(array.clip(0, 1) * 255).astype(np.uint8)
    # Floats that only just pass 1 may be an overshoot or a normalised tensor: guessing would give a black picture.
    if low >= 0 and high <= 255 and (array.dtype.kind != "f" or high >= 16):
        return np.rint(array).astype(np.uint8)
    raise MediaError(
        f"{name} has {array.dtype} values from {low:g} to {high:g}. Pass uint8, or floats from 0 to 1 or 0 to 255."
    )
