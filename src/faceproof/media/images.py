"""Photos in any form to upright RGB uint8 arrays (H, W, 3), and back to files."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from faceproof.errors import FaceproofWarning, MediaError
from faceproof.media.heif import read_heif
from faceproof.media.heif_items import is_heif
from faceproof.media.inputs import LazyImage, NamedSource, Source, buffered, describe, open_binary
from faceproof.media.jpeg import with_end_marker
from faceproof.media.pixels import MAX_PIXELS, check_size, rgb_from_array, sixteen_to_eight_bits
from faceproof.media.previews import raw_format, seek_full_picture
from faceproof.storage.files import PathLike, write_bytes

# Pillow's other formats include some that start outside programs, and some that match any file.
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_OTHER_FORMATS = ("WEBP", "TIFF", "AVIF", "JPEG2000")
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


def read_image(source: Source) -> np.ndarray:
    """A path, encoded bytes, an open binary file, a PIL image or an array as an upright RGB uint8 array (H, W, 3)."""
    name, source = describe(source), buffered(source)
    content = source.source if isinstance(source, NamedSource) else source
    if isinstance(content, LazyImage):
        return content.pixels()
    if isinstance(content, np.ndarray):
        return rgb_from_array(content, name)
    with _decoding(name):
        if isinstance(content, Image.Image):
            _load(content, name)
            return _pixels(_upright(content), name)
        image, holds_more = _decode(source, name)
        if holds_more:
            warnings.warn(f"{name} holds several pictures; only the first is read.", FaceproofWarning, stacklevel=2)
        return _pixels(_upright(image), name)


def read_layers(source: Source) -> Image.Image:
    """The upright picture in mode L, LA, RGB or RGBA, with its `dpi`, and its colour profile if that still applies."""
    name = describe(source)
    with _decoding(name):
        image, _ = _decode(source, name)
        upright, profile = _upright(image), image.info.get("icc_profile")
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
    """Whether the file has the header of a known image format, whatever its name.

    A camera's raw file counts, so that it is reported and does not vanish from a folder.
    """
    try:
        with _decoding(describe(path)), open_binary(path) as file:
            return bool(raw_format(file) or is_heif(file) or _open_image(file, describe(path)))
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


def _decode(source: Source, name: str) -> tuple[Image.Image, bool]:
    """A file's picture before its EXIF orientation is applied, and whether the file holds further pictures."""
    with open_binary(source) as file:
        if kind := raw_format(file):
            raise MediaError(
                f"{name} is a camera's raw file ({kind}), which cannot be read. Export it as a JPEG, PNG or TIFF."
            )
        if is_heif(file) and (heif := read_heif(file, name)):
            return heif, False
        image = _open_image(file, name)
        with _without_pillow_limit():
            holds_more = seek_full_picture(image, name)
        has_deep_colour = _has_deep_colour(image)
        try:
            _load(image, name)
        except OSError:
            file.seek(0)
            if image.format == "JPEG" and (whole := with_end_marker(file.read())):
                return whole, False
            raise
        image.getexif()  # while the file is open
        return _with_low_bits(image, file) if has_deep_colour else image, holds_more


def _open_image(file: BinaryIO, name: str) -> ImageFile.ImageFile:
    with _without_pillow_limit():
        try:
            return Image.open(file, formats=_COMMON_FORMATS)
        except UnidentifiedImageError:
            Image.init()  # only now, as it takes a tenth of a second
        try:
            return Image.open(file, formats=[known for known in _OTHER_FORMATS if known in Image.OPEN])
        except UnidentifiedImageError as error:
            raise NotAnImageError(f"{name} is not a photo in a known format, or its header is damaged.") from error


def _load(image: Image.Image, name: str) -> None:
    check_size(*image.size, name)
    above_pillow_limit = image.width * image.height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
    with _without_pillow_limit() if above_pillow_limit else nullcontext():
        image.load()


def _upright(image: Image.Image) -> Image.Image:
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether a file that is not yet loaded has 16 bits for each colour, of which Pillow keeps the upper eight."""
    if image.format not in ("PNG", "TIFF", "PPM") or image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    arguments = image.tile[0].args
    return ";16" in str(arguments) or arguments == ("RGB", 65535)


def _with_low_bits(image: Image.Image, file: BinaryIO) -> Image.Image:
    """The picture from all 16 bits, if it uses 14 or fewer."""
    if np.asarray(image)[..., :3].max() > 2**14 // 256:
        return image
    file.seek(0)
    page = image.tell()
    is_read, pages = cv2.imdecodemulti(
        np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED, None, (page, page + 1)
    )
    if not is_read:
        raise ValueError("its 16-bit colours cannot be decoded")
    order = [2, 1, 0, 3] if image.mode == "RGBA" else [2, 1, 0]
    full = Image.fromarray(sixteen_to_eight_bits(pages[0][..., order]))
    full.info = image.info
    full.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return full


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _pixels(image: Image.Image, name: str) -> np.ndarray:
    if _is_deep(image):
        pixels = np.asarray(image)
        # Pillow opens 16-bit PGM as 32-bit integers, and its own conversion would clip them.
        sixteen_bit = image.mode != "F" and pixels.min() >= 0 and 255 < pixels.max() < 2**16
        return rgb_from_array(pixels.astype(np.uint16) if sixteen_bit else pixels, name)
    if image.has_transparency_data:
        return rgb_from_array(np.asarray(image.convert("RGBA")), name)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
