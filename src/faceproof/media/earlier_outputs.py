"""Tell the pictures and videos of an earlier run, which the next may replace, from a user's own of the same name."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

from faceproof.errors import OutputError
from faceproof.media.images import encode_image
from faceproof.storage.files import first_bytes


def refuse_users_file(path: Path, *, is_sheet: bool = False) -> None:
    """Raise an `OutputError` if `path` is a picture or video that faceproof did not write.

    This guards outputs whose name faceproof chooses, in a folder that the user chose. A PNG of ours is a square crop,
    unless `is_sheet` says that it is a contact sheet.
    """
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return
    if path.is_symlink() or (path.stat().st_size and not _is_ours(path, is_sheet)):
        raise OutputError(f"{path} was not written by faceproof, and would be overwritten. Choose another folder.")


def _is_ours(path: Path, is_sheet: bool) -> bool:
    """Compare the file with the settings of our encoders, as most outputs carry no mark. Cameras use other settings."""
    if path.suffix == ".mp4":
        return _is_our_video(path)
    try:
        with Image.open(path) as picture:
            if path.suffix == ".png":
                if picture.info.get("Software") == "faceproof":
                    return True
                has_our_shape = is_sheet or picture.width == picture.height
                return has_our_shape and _png_settings(first_bytes(path, 43)) == _png_settings(_sample(".png"))
            with Image.open(io.BytesIO(_sample(".jpg"))) as sample:
                return all(getattr(picture, key, None) == getattr(sample, key) for key in ("quantization", "info"))
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _sample(suffix: str) -> bytes:
    return encode_image(np.zeros((128, 128, 3), np.uint8), suffix)


def _png_settings(start: bytes) -> tuple[bytes, bytes, int]:
    """Return the pixel format, the name of the chunk after the header, and the compression level in zlib's header."""
    return start[24:29], start[37:41], int.from_bytes(start[42:43]) >> 6


def _is_our_video(path: Path) -> bool:
    """x264 writes its settings into the first frame. Our videos have no sound."""
    import av

    start = first_bytes(path, 2000)
    if not all(setting in start for setting in (b" crf=20.0 ", b" subme=2 ")):
        return False
    try:
        with av.open(str(path)) as container:
            return len(container.streams) == 1
    except (av.FFmpegError, UnicodeError):
        return False
