"""Handle files whose first image is only a preview: find the full picture, or name the camera's raw format."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from PIL import ExifTags, Image, TiffImagePlugin

from faceproof.errors import MediaError

_Tag = ExifTags.Base
_Directory = TiffImagePlugin.ImageFileDirectory_v2

_SIGNATURES = (  # the offset, the bytes there, and the format
    (0, b"FUJIFILMCCD-RAW", "Fujifilm RAF"),
    (0, (b"IIRO", b"IIRS", b"MMOR"), "Olympus ORF"),
    (0, b"IIU\0", "Panasonic RW2"),
    (0, b"\0MRM", "Minolta MRW"),
    (0, b"FOVb", "Sigma X3F"),
    (4, b"ftypcrx ", "Canon CR3"),
    (6, b"HEAPCCDR", "Canon CRW"),
)
_TIFF_STARTS = (b"II*\0", b"MM\0*")
_TIFF_SIGNATURES = ((8, b"CR\x02", "Canon CR2"), (8, (b"IIII", b"MMMM"), "Phase One IIQ"))
_MAKERS_FORMATS = ("Nikon NEF", "Sony ARW", "Pentax PEF", "Samsung SRW", "Hasselblad 3FR", "Epson ERF", "Kodak DCR")
_SENSOR_PHOTOMETRICS = (32803, 34892)  # a colour filter array, and linear raw
_SENSOR_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)  # the camera makers' proprietary ones
_MAX_IMAGES = 16  # The full picture is always among the first few.


def raw_format(file: BinaryIO) -> str | None:
    """Return the name of the camera raw format that the file's content is in, or None if it is in none."""
    file.seek(0)
    header = file.read(16)
    is_tiff = header.startswith(_TIFF_STARTS)
    signatures = (*_SIGNATURES, *_TIFF_SIGNATURES) if is_tiff else _SIGNATURES
    for offset, signature, kind in signatures:
        if header.startswith(signature, offset):
            return kind
    return _raw_format_of_tiff(file, header[:8]) if is_tiff else None


def _raw_format_of_tiff(file: BinaryIO, header: bytes) -> str | None:
    """Most raw formats are TIFF files, which only their tags tell from ordinary ones."""
    try:
        directories = list(islice(_directories(file, header), _MAX_IMAGES))
    except (OSError, ValueError, TypeError, struct.error):  # Pillow reports the damage when it opens the file.
        return None
    first = directories[0]
    if _Tag.DNGVersion in first:
        return "DNG"
    maker = str(first.get(_Tag.Make, "")).lower().replace("ricoh", "pentax")  # Ricoh makes Pentax's cameras.
    makers_format = next((kind for kind in _MAKERS_FORMATS if kind.split()[0].lower() in maker), None)
    holds_sensor_data = any(
        directory.get(_Tag.PhotometricInterpretation) in _SENSOR_PHOTOMETRICS
        or directory.get(_Tag.Compression) in _SENSOR_COMPRESSIONS
        for directory in directories
    )
    if holds_sensor_data or (makers_format and _is_preview(first) and _Tag.SubIFDs in first):
        return makers_format or "TIFF/EP"
    return None


def seek_full_picture(image: Image.Image, name: str) -> bool:
    """Seek an open image to its first full-size picture, and return whether the file holds further ones."""
    if image.format == "MPO":  # its other images are previews, depth maps or a second eye's view
        orientation = image.getexif().get(_Tag.Orientation, 1)
        areas = [page.width * page.height for page in _pages(image)]
        image.seek(areas.index(max(areas)))
        image.getexif().setdefault(_Tag.Orientation, orientation)
        return False
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return getattr(image, "is_animated", False) and image.format in ("GIF", "PNG", "WEBP")
    has_sub_images = _Tag.SubIFDs in image.tag_v2
    full_pages = [page.tell() for page in _pages(image) if not _is_preview(image.tag_v2)]
    if has_sub_images and not full_pages:
        raise MediaError(
            f"{name} is a TIFF with a preview as its first image, and its picture in a SubIFD, which cannot be read. "
            "Export it as a JPEG, a PNG or a plain TIFF."
        )
    image.seek(full_pages[0] if full_pages else 0)
    return len(full_pages) > 1


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    """Seek the image to each of its first pages in turn and yield it, until a page cannot be opened."""
    for number in range(_MAX_IMAGES):
        try:
            image.seek(number)
        except (EOFError, OSError, SyntaxError, TypeError, ValueError, struct.error):
            return
        yield image


def _is_preview(directory: _Directory) -> bool:
    return bool(directory.get(_Tag.NewSubfileType, 0) & 1) or directory.get(_Tag.SubfileType) == 2


def _directories(file: BinaryIO, header: bytes) -> Iterator[_Directory]:
    """Yield the tags of each image and sub-image in a TIFF file. For a damaged file, this may never end."""
    offsets = [_Directory(header).next]
    while offsets:
        file.seek(offsets.pop(0))
        directory = _Directory(header)
        directory.load(file)
        yield directory
        children = directory.get(_Tag.SubIFDs, ())
        offsets += children[:_MAX_IMAGES] if isinstance(children, tuple) else [children]
        if directory.next and directory.next != directory.offset and len(directory):
            offsets.append(directory.next)
