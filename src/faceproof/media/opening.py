"""Open a source as a photo or a video by its content, and compute the keys under which its results are cached."""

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
    """Return an RGB uint8 array (H, W, 3) for a photo, and a `Video` for a video."""
    source = buffered(source)
    if isinstance(source, np.ndarray | Image.Image | LazyImage):
        return read_image(source)
    _refuse_folder(source)
    try:
        return read_image(source)
    except NotAnImageError:
        return Video(source)


def content_digest(source: Source) -> bytes:
    """Return the SHA-256 of a file's bytes or of an array's pixels, which stays the same when the file moves."""
    if isinstance(source, LazyImage):
        return source.digest()
    if isinstance(source, np.ndarray | Image.Image):
        return hashlib.sha256(read_image(source).tobytes()).digest()
    _refuse_folder(source)
    with open_binary(source) as file:
        return hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]


def change_key(source: Source) -> bytes:
    """Return a key that changes when the source does, without reading a file. It is empty if changes cannot be told."""
    if isinstance(source, NamedSource):
        is_in_memory = isinstance(source.source, bytes | np.ndarray | LazyImage)
        key = content_digest(source.source) if is_in_memory else change_key(source.source)
        return key + source.detail if key else b""
    if not isinstance(source, str | os.PathLike):
        return b""
    try:
        status = os.stat(source)  # noqa: PTH116 (pathlib is several times slower, and there may be a million files)
    except (OSError, ValueError):
        return b""
    return os.fsencode(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {os.path.abspath(source)}")  # noqa: PTH100


def _refuse_folder(source: Source) -> None:
    """Say why a folder is still in a batch: `expand` leaves it there only if it is unreadable or empty."""
    if isinstance(source, str | os.PathLike) and is_folder(source):
        list_folder(source)  # raises if the folder is unreadable
        raise MediaError(f"{describe(source)} holds no photos or videos.")
