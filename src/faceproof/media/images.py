"""Photos in any form to upright RGB uint8 arrays (H, W, 3), and back to files."""

import io
import os
import stat
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from faceproof.errors import FaceproofWarning, MediaError
from faceproof.media.files import PathLike, write_bytes


class LazyImage(ABC):
    """A picture that is made when it is read."""

    @abstractmethod
    def pixels(self) -> np.ndarray: ...

    @abstractmethod
    def digest(self) -> bytes:
        """Changes whenever the pixels would."""


@dataclass(frozen=True, eq=False)
class NamedSource:
    """A source that goes by another name, such as an image inside a pack."""

    name: str
    source: PathLike | bytes | np.ndarray | LazyImage
    detail: bytes  # whatever else its results depend on


Source = PathLike | bytes | Image.Image | np.ndarray | LazyImage | NamedSource

MAX_PIXELS = 250_000_000

# Pillow's other formats include some that start outside programs, and some that match any file.
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_OTHER_FORMATS = ("WEBP", "TIFF", "AVIF", "JPEG2000", "HEIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_pillow_limit_lock = threading.Lock()


class NotAnImageError(MediaError):
    """The bytes are in no known image format. They may still be a video."""


def describe(source: object) -> str:
    """What to call a source in results and messages."""
    if isinstance(source, NamedSource):
        return source.name
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "<image>" if isinstance(source, Image.Image) else f"<{type(source).__name__}>"


def read_image(source: Source) -> np.ndarray:
    """A path, encoded bytes, a PIL image or an array as an upright RGB uint8 array (H, W, 3)."""
    name = describe(source)
    source = source.source if isinstance(source, NamedSource) else source
    if isinstance(source, LazyImage):
        return source.pixels()
    if isinstance(source, np.ndarray):
        return _from_array(source, name)
    with _decoding(name):
        if isinstance(source, Image.Image):
            return _from_pillow(source, name)
        with open_binary(source) as file, _open_image(file, name) as image:
            if image.format in ("GIF", "PNG", "WEBP", "TIFF") and getattr(image, "is_animated", False):
                warnings.warn(f"{name} holds several pictures; only the first is read.", FaceproofWarning, stacklevel=2)
            return _from_pillow(image, name)


def read_layers(path: PathLike) -> Image.Image:
    """The upright picture in mode L, LA, RGB or RGBA, with its `dpi`, and its colour profile if that still applies."""
    name = describe(path)
    with _decoding(name), open_binary(path) as file, _open_image(file, name) as image:
        upright, profile = _upright(image, name), image.info.get("icc_profile")
        lost = "of more than 8 bits" if _is_deep(image) else "in CMYK" if image.mode == "CMYK" else None
        info: dict = {"dpi": image.info.get("dpi"), "converted_from": lost}
        mode = "L" if image.mode in ("1", "L", "LA") or _is_deep(image) else "RGB"
        if image.has_transparency_data and not _is_deep(image):
            layers = upright.convert(f"{mode}A")
        else:
            layers = Image.fromarray(_pixels(upright, name)).convert(mode)
    # A profile names its colour space at byte 16.
    fits = profile and profile[16:20] == (b"GRAY" if mode == "L" else b"RGB ")
    layers.info = info | ({"icc_profile": profile} if fits else {})
    return layers


def is_image_file(path: PathLike) -> bool:
    """Whether the file opens with the header of a known image format, whatever its name."""
    try:
        with _decoding(describe(path)), open_binary(path) as file, _open_image(file, describe(path)):
            return True
    except MediaError:
        return False


def write_image(path: PathLike, image: np.ndarray) -> None:
    """Write RGB or grey pixels atomically: as PNG if the name ends so, else as JPEG."""
    write_bytes(path, encoded(image, Path(path).suffix))


def encoded(image: np.ndarray, suffix: str) -> bytes:
    file = io.BytesIO()
    if suffix.lower() == ".png":
        Image.fromarray(image).save(file, "PNG", compress_level=3)
    else:
        Image.fromarray(image).save(file, "JPEG", quality=92)
    return file.getvalue()


def open_binary(source: object) -> BinaryIO:
    """A path or bytes as an open file that is not empty."""
    name = describe(source)
    source = source.source if isinstance(source, NamedSource) else source
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise MediaError(f"{name} is not a photo. Pass a path, a file's bytes, a PIL image or an RGB array.")
    try:
        status = Path(source).stat()
        if not stat.S_ISREG(status.st_mode):
            raise MediaError(f"{name} is {'a folder, ' if stat.S_ISDIR(status.st_mode) else ''}not a regular file.")
        if status.st_size == 0:
            raise MediaError(f"{name} is empty.")
        return Path(source).open("rb")
    except FileNotFoundError as error:
        raise MediaError(f"{name} does not exist.") from error
    except (OSError, ValueError) as error:
        raise MediaError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from error


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(
            f"{name} has {width * height / 1e6:.0f} megapixels, above the limit of {MAX_PIXELS // 10**6}. "
            "Scale it down or crop it."
        )
    if width * height == 0:
        raise MediaError(f"{name} has no pixels.")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (MediaError, FaceproofWarning):
        raise
    except Exception as error:  # decoders raise almost any type on damaged data
        raise MediaError(f"{name} is damaged or cut off ({str(error).strip()}).") from error


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's own limit is lower than ours, and global: lift it briefly, so that the host program keeps it."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@cache
def _register_other_formats() -> None:
    import pi_heif

    Image.init()
    if "HEIF" not in Image.OPEN:
        pi_heif.register_heif_opener()


def _open_image(file: BinaryIO, name: str) -> Image.Image:
    with _without_pillow_limit():
        try:
            return Image.open(file, formats=_COMMON_FORMATS)
        except UnidentifiedImageError:
            _register_other_formats()  # only now, as it takes a tenth of a second
        try:
            return Image.open(file, formats=[known for known in _OTHER_FORMATS if known in Image.OPEN])
        except UnidentifiedImageError as error:
            raise NotAnImageError(f"{name} is not a photo in a known format, or its header is damaged.") from error


def _from_pillow(image: Image.Image, name: str) -> np.ndarray:
    return _pixels(_upright(image, name), name)


def _upright(image: Image.Image, name: str) -> Image.Image:
    check_size(*image.size, name)
    above_pillow_limit = image.width * image.height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
    with _without_pillow_limit() if above_pillow_limit else nullcontext():
        image.load()
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _pixels(image: Image.Image, name: str) -> np.ndarray:
    if _is_deep(image):
        pixels = np.asarray(image)
        # Pillow opens 16-bit PGM as 32-bit integers, and its own conversion would clip them.
        sixteen_bit = image.mode != "F" and pixels.min() >= 0 and 255 < pixels.max() < 2**16
        return _from_array(pixels.astype(np.uint16) if sixteen_bit else pixels, name)
    if image.has_transparency_data:
        return _from_array(np.asarray(image.convert("RGBA")), name)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: np.ndarray, name: str) -> np.ndarray:
    shape = array.shape
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and shape[0] in (1, 3, 4) and shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 2, 3, 4):
        raise MediaError(f"{name} has shape {shape}, which is not one image. Pass (height, width, 3) in RGB order.")
    check_size(array.shape[1], array.shape[0], name)
    array = _to_bytes(array, name)
    if array.shape[2] in (2, 4):  # what is transparent shows white, as in a viewer
        layer = Image.fromarray(np.ascontiguousarray(array))
        canvas = Image.new("RGB", layer.size, "white")
        canvas.paste(layer, mask=layer)
        return np.asarray(canvas)
    return np.ascontiguousarray(np.repeat(array, 3, axis=2) if array.shape[2] == 1 else array)


def _to_bytes(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        return (array >> 8).astype(np.uint8)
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
