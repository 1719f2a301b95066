"""Decode photos into upright RGB uint8 arrays (H, W, 3), and encode such arrays as files."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from faceproof.errors import FaceproofWarning, MediaError, warn
from faceproof.media.heif import heif_layout, read_heif
from faceproof.media.heif_items import is_heif
from faceproof.media.inputs import LazyImage, NamedSource, Source, buffered, describe, open_binary
from faceproof.media.jpeg_end_marker import with_end_marker
from faceproof.media.pixels import MAX_PIXELS, check_size, rgb_from_array, sixteen_to_eight_bits
from faceproof.media.previews import raw_format, seek_full_picture
from faceproof.media.stored_layout import StoredLayout
from faceproof.storage.files import PathLike, write_bytes

# Only these formats are opened, because some of Pillow's others start outside programs or match any file.
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_OTHER_FORMATS = ("WEBP", "TIFF", "AVIF", "JPEG2000")
_TRANSPOSE_OF_ORIENTATION = {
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
    """Read a photo as an upright RGB array.

    The format is recognised by the content, whatever the file's name: JPEG, PNG, HEIC, AVIF, WebP, TIFF, BMP, GIF,
    PPM or JPEG 2000. The EXIF orientation is applied, grey becomes RGB, and transparent pixels become white. If the
    file holds several pictures, the first is read, with a `FaceproofWarning`.

    Args:
        source: A path, a file's bytes, an open binary file, a PIL image or an array. An array has the shape (H, W),
            (H, W, C) or (C, H, W), with its colours in RGB order, not OpenCV's BGR. It holds uint8, uint16, or
            floats from 0 to 1 or from 0 to 255.

    Returns:
        A uint8 array (H, W, 3) in RGB order. It may be read-only, or share memory with `source`.

    Raises:
        MediaError: The source is missing, damaged, not a photo, a camera's raw file, or above 250 megapixels.

    Example:
        >>> faceproof.read_image("portrait.jpg").shape
        (600, 512, 3)
    """
    name, source = describe(source), buffered(source)
    content = source.source if isinstance(source, NamedSource) else source
    if isinstance(content, LazyImage):
        return content.pixels()
    if isinstance(content, np.ndarray):
        return rgb_from_array(content, name)
    with _decoder_errors(name):
        if isinstance(content, Image.Image):
            _load(content, name)
            return _rgb_pixels(_upright(content), name)
        image, has_more_pictures = _decode(source, name)
        if has_more_pictures:
            warn(f"{name} holds several pictures; only the first is read.")
        return _rgb_pixels(_upright(image), name)


def read_layers(source: Source) -> Image.Image:
    """Read a file as an upright PIL image in mode L, LA, RGB or RGBA, so that an edited copy can resemble it.

    Its `info` holds `dpi`, `icc_profile` if the profile still applies, and `converted_from`, which describes what
    the conversion lost, or is None.
    """
    name = describe(source)
    with _decoder_errors(name):
        image, _ = _decode(source, name)
        upright = _upright(image)
        mode = "L" if image.mode in ("1", "L", "LA") or _has_deep_grey(image) else "RGB"
        if image.has_transparency_data and not _has_deep_grey(image):
            layers = upright.convert(f"{mode}A")
        else:
            layers = Image.fromarray(_rgb_pixels(upright, name)).convert(mode)
    loss = "of more than 8 bits" if _has_deep_grey(image) else {"CMYK": "in CMYK"}.get(image.mode)
    layers.info = {"dpi": image.info.get("dpi"), "converted_from": loss}
    profile = image.info.get("icc_profile")
    if profile and profile[16:20] == (b"GRAY" if mode == "L" else b"RGB "):  # the profile's colour space
        layers.info["icc_profile"] = profile
    return layers


def read_layout(path: PathLike) -> StoredLayout:
    """Return how a photo is stored, from its header."""
    name = describe(path)
    with _decoder_errors(name), open_binary(path) as file:
        if is_heif(file) and (layout := heif_layout(file)):
            return layout
        image = _open_image(file, name)
        with _without_pillow_limit():
            seek_full_picture(image, name)
        tags, xmp = image.getexif(), image.info.get("xmp")
        orientation = tags.get(ExifTags.Base.Orientation)
        # Pillow gives a TIFF's size as it is shown.
        width, height = image.size
        if image.format == "TIFF":
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        return StoredLayout(width, height, orientation if orientation in _TRANSPOSE_OF_ORIENTATION else 1, xmp)


def is_image_file(path: PathLike | bytes) -> bool:
    """Return whether the file has the header of a known image format, whatever its name.

    A camera's raw file counts as an image, so that it is reported as a failure and not silently skipped.
    """
    try:
        with _decoder_errors(describe(path)), open_binary(path) as file:
            return bool(raw_format(file) or is_heif(file) or _open_image(file, describe(path)))
    except MediaError:
        return False


def write_image(path: PathLike, image: np.ndarray) -> None:
    """Write an RGB or grey uint8 array atomically, as PNG if the name ends in `.png` and otherwise as JPEG."""
    write_bytes(path, encode_image(image, Path(path).suffix))


def encode_image(image: np.ndarray, suffix: str, jpeg_quality: int = 92) -> bytes:
    """Return the bytes that `write_image` writes for this suffix."""
    file = io.BytesIO()
    if suffix.lower() == ".png":
        Image.fromarray(image).save(file, "PNG", compress_level=3)
    else:
        Image.fromarray(image).save(file, "JPEG", quality=jpeg_quality)
    return file.getvalue()


@contextmanager
def _decoder_errors(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into a `MediaError` that names the file."""
    try:
        yield
    except (MediaError, FaceproofWarning):
        raise
    except Exception as error:  # decoders raise almost any type on damaged data
        raise MediaError(f"{name} is damaged or cut off ({str(error).strip()}).") from error


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Lift Pillow's pixel limit, which is lower than ours. It is global, so it is restored for the host program."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _decode(source: Source, name: str) -> tuple[Image.Image, bool]:
    """Return the picture, before its EXIF orientation is applied, and whether the file holds further pictures."""
    with open_binary(source) as file:
        if raw_name := raw_format(file):
            raise MediaError(
                f"{name} is a camera's raw file ({raw_name}), which cannot be read. Export it as a JPEG, PNG or TIFF."
            )
        if is_heif(file) and (heif := read_heif(file, name)):
            return heif, False
        image = _open_image(file, name)
        with _without_pillow_limit():
            has_more_pictures = seek_full_picture(image, name)
        has_deep_colour = _has_deep_colour(image)
        try:
            _load(image, name)
        except OSError:
            file.seek(0)
            if image.format == "JPEG" and (repaired := with_end_marker(file.read())):
                return repaired, False
            raise
        image.getexif()  # Pillow reads the tags lazily, and needs the open file for that.
        return (_with_low_bits(image, file) if has_deep_colour else image), has_more_pictures


def _open_image(file: BinaryIO, name: str) -> ImageFile.ImageFile:
    with _without_pillow_limit():
        try:
            return Image.open(file, formats=_COMMON_FORMATS)
        except UnidentifiedImageError:
            Image.init()  # Loading the other plugins takes a tenth of a second, so it is done only when needed.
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
    turn = _TRANSPOSE_OF_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Return whether a file has 16 bits a colour, of which Pillow keeps the upper eight. Ask before loading it."""
    if image.format not in ("PNG", "TIFF", "PPM") or image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    arguments = image.tile[0].args
    return ";16" in str(arguments) or arguments == ("RGB", 65535)


def _with_low_bits(image: Image.Image, file: BinaryIO) -> Image.Image:
    """Decode a 16-bit picture again with OpenCV if it uses 14 bits or fewer, as its upper eight are too dark."""
    if np.asarray(image)[..., :3].max() > 2**14 // 256:
        return image
    file.seek(0)
    page = image.tell()
    content = np.frombuffer(file.read(), np.uint8)
    is_read, pages = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, None, (page, page + 1))
    if not is_read:
        raise ValueError("its 16-bit colours cannot be decoded")
    rgb_order = [2, 1, 0, 3] if image.mode == "RGBA" else [2, 1, 0]
    rescaled = Image.fromarray(sixteen_to_eight_bits(pages[0][..., rgb_order]))
    rescaled.info = image.info
    rescaled.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return rescaled


def _has_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _rgb_pixels(image: Image.Image, name: str) -> np.ndarray:
    if _has_deep_grey(image):
        pixels = np.asarray(image)
        # Pillow opens 16-bit PGM as 32-bit integers, and its own conversion would clip them.
        sixteen_bit = image.mode != "F" and pixels.min() >= 0 and 255 < pixels.max() < 2**16
        return rgb_from_array(pixels.astype(np.uint16) if sixteen_bit else pixels, name)
    if image.has_transparency_data:
        return rgb_from_array(np.asarray(image.convert("RGBA")), name)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
