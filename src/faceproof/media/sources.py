"""Open a source as the photo or video that it is, whatever its name says."""

import hashlib
import os

import numpy as np
from PIL import Image

from faceproof.errors import MediaError
from faceproof.media.discovery import is_folder, list_folder
from faceproof.media.images import NotAnImageError, read_image
from faceproof.media.inputs import LazyImage, NamedSource, Source, buffered, describe, open_binary
from faceproof.media.video import Video


def open_media(source: Source) -> np.ndarray | Video:
    """An RGB array for a photo, a `Video` for a video."""
    source = buffered(source)
    if isinstance(source, np.ndarray | Image.Image | LazyImage):
        return read_image(source)
    _refuse_folder(source)
    try:
        return read_image(source)
    except NotAnImageError:
        return Video(source)


def content_digest(source: Source) -> bytes:
    """SHA-256 of a file's bytes or of an array's pixels: the same wherever the file moves."""
    if isinstance(source, LazyImage):
        return source.digest()
    if isinstance(source, np.ndarray | Image.Image):
        return hashlib.sha256(read_image(source).tobytes()).digest()
    _refuse_folder(source)
    with open_binary(source) as file:
        return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]


def change_key(source: Source) -> bytes:
    """Changes when the source does, and is quick for a file. Empty where that cannot be told."""
    if isinstance(source, NamedSource):
        key = (
            content_digest(source.source)
            if isinstance(source.source, bytes | np.ndarray | LazyImage)
            else change_key(source.source)
        )
        return key and key + source.detail
    if not isinstance(source, str | os.PathLike):
        return b""
    try:
        status = os.stat(source)  # noqa: PTH116 (pathlib is several times slower, which tells on a million files)
    except (OSError, ValueError):
        return b""
    return os.fsencode(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {os.path.abspath(source)}")  # noqa: PTH100


def _refuse_folder(source: Source) -> None:
    """`expand` leaves a folder in a batch only if it is unreadable or empty."""
    if isinstance(source, str | os.PathLike) and is_folder(source):
        list_folder(source)
        raise MediaError(f"{describe(source)} holds no photos or videos.")
