"""Tell a JPEG that lacks only its end marker, as some cameras and servers send it, from one that is cut off."""

import io
import re
from itertools import product

from PIL import Image, JpegImagePlugin

_END = b"\xff\xd9"
_FILLER = bytes(range(254, 0, -1))  # any bits that are no marker
_SEGMENT = re.compile(rb"\xff([^\x00\xff\xd0-\xd8])")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_START_OF_SCAN = b"\xda"
_COEFFICIENTS = 64


def with_end_marker(data: bytes) -> Image.Image | None:
    """Return the decoded picture if nothing but the end marker is missing, and None otherwise.

    A decoder that meets the marker too early silently invents the rest. So the file is decoded a second time with
    filler before the marker, which changes nothing only if the whole picture was there.
    """
    data = data.removesuffix(b"\xff")
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data + _END))
    coefficients, last_scan = _scans(data)
    if coefficients < _COEFFICIENTS * len(image.getbands()):
        return None
    next_restart = bytes([0xFF, 0xD0 + len(_RESTART.findall(data, last_scan)) % 8])
    filled = JpegImagePlugin.JpegImageFile(io.BytesIO(data + _FILLER + next_restart + _FILLER + _END))
    return image if image.tobytes() == filled.tobytes() else None


def _scans(data: bytes) -> tuple[int, int]:
    """Return how many coefficients of all channels the scans give in full precision, and where the last scan starts."""
    finished: set[tuple[int, int]] = set()
    position = last_scan = 0
    while marker := _SEGMENT.search(data, position):
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[1] == _START_OF_SCAN and position <= len(data):
            _, *channels_and_tables, first, last, bits = data[marker.end() + 2 : position]
            if bits & 0x0F == 0:
                finished.update(product(channels_and_tables[::2], range(first, last + 1)))
            last_scan = position
    return len(finished), last_scan
