"""Read HEIC photos. FFmpeg decodes the tiles, and this module joins, crops and rotates them, which PyAV cannot."""

from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np
from PIL import Image

from faceproof.errors import MediaError
from faceproof.media.heif_items import Fields, HeifItems, Item
from faceproof.media.pixels import MAX_PIXELS, check_size
from faceproof.media.stored_layout import StoredLayout

if TYPE_CHECKING:
    from av import VideoFrame

_ALPHA_KINDS = (b"urn:mpeg:hevc:2015:auxid:1\0", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
# The shares of red and blue in the luma, by the matrix's number in ITU-T H.273. All others are taken for BT.601.
_LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601_SHARES = (0.299, 0.114)
_GBR_MATRIX = 0
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_MAX_DECODED_PIXELS = 5 * MAX_PIXELS  # for a picture, its transparency, and the tiles of both
_MIN_PIXELS_PER_ITEM = 256 * 256
# The stored corners are numbered row by row. Those two that end up on top tell the EXIF orientation.
_ORIENTATION_OF_TOP_ROW = {(1, 2): 1, (2, 1): 2, (4, 3): 3, (3, 4): 4, (1, 3): 5, (3, 1): 6, (4, 2): 7, (2, 4): 8}


def read_heif(file: BinaryIO, name: str) -> Image.Image | None:
    """Return the upright primary picture in RGB or RGBA, with its colour profile, or None for a video-only file."""
    contents = HeifItems(file)
    if contents.primary is None:
        return None
    number = _main_item(contents, contents.primary)
    item = contents.items[number]
    image = _Decoder(contents, name).with_alpha(number)
    image.info["icc_profile"] = item.find(b"colr", b"prof") or item.find(b"colr", b"rICC")
    return image


def heif_layout(file: BinaryIO) -> StoredLayout | None:
    """Return the primary picture's stored size, and its turns and flips as an EXIF orientation."""
    contents = HeifItems(file)
    if contents.primary is None:
        return None
    item = contents.items[_main_item(contents, contents.primary)]
    size = item.find(b"ispe") or bytes(12)
    stored = np.zeros((int.from_bytes(size[8:12]), int.from_bytes(size[4:8]), 0))
    corners = np.array([[1, 2], [3, 4]])
    for kind, data in item.properties:
        stored = _cropped(stored, Fields(data)) if kind == b"clap" else stored
        corners = _turned(corners, kind, data)
    return StoredLayout(stored.shape[1], stored.shape[0], _ORIENTATION_OF_TOP_ROW[corners[0, 0], corners[0, 1]])


def _main_item(contents: HeifItems, primary: int) -> int:
    """If the primary item is a thumbnail, the picture that it stands for is read."""
    return contents.items[primary].references.get(b"thmb", [primary])[0]


def _turned(image: np.ndarray, kind: bytes, data: bytes) -> np.ndarray:
    if kind == b"irot":
        return np.rot90(image, data[0] & 3)
    return np.flip(image, data[0] & 1) if kind == b"imir" else image


class _Decoder:
    def __init__(self, contents: HeifItems, name: str) -> None:
        self._contents = contents
        self._name = name
        self._pixels_left = _MAX_DECODED_PIXELS
        alphas = [item for item in contents.items.values() if (item.find(b"auxC") or b"")[4:].startswith(_ALPHA_KINDS)]
        self._alphas = {number: item for item in alphas for number in item.references.get(b"auxl", [])}

    def with_alpha(self, number: int) -> Image.Image:
        """Decode an item as RGB, or as RGBA if another item holds its transparency."""
        image = Image.fromarray(self.picture(self._contents.items[number]))
        if alpha := self._alphas.get(number):
            image.putalpha(Image.fromarray(self.picture(alpha)).getchannel(0).resize(image.size))
        return image

    def picture(self, item: Item, colour: bytes | None = None) -> np.ndarray:
        """Decode an item as RGB uint8 (H, W, 3). `colour` is the `nclx` property of the picture that it is part of."""
        colour = item.find(b"colr", b"nclx") or colour
        if size := item.find(b"ispe"):
            check_size(int.from_bytes(size[4:8]), int.from_bytes(size[8:12]), self._name)
        parts = item.references.get(b"dimg", [])  # the numbers of the items that this one is derived from
        if item.kind == b"hvc1":
            image = _rgb(self._frame(item), colour)
        elif item.kind == b"grid":
            image = self._grid(Fields(self._contents.data(item)), parts, colour)
        elif item.kind == b"iovl":
            image = self._overlay(Fields(self._contents.data(item)), parts)
        elif item.kind == b"iden":
            image = self.picture(self._contents.items[parts[0]], colour)
        else:
            coding = item.kind.decode("latin-1")
            raise MediaError(f"{self._name} is a HEIF file of a kind that cannot be read ({coding!r}). Export a JPEG.")
        self._count(image.shape[0] * image.shape[1])
        for kind, data in item.properties:  # cropping, rotation and mirroring, in the file's order
            image = _cropped(image, Fields(data)) if kind == b"clap" else _turned(image, kind, data)
        return image

    def _count(self, pixels: int) -> None:
        """Limit the total work, because a small file can refer to the same tiles many times over."""
        self._pixels_left -= max(pixels, _MIN_PIXELS_PER_ITEM)
        if self._pixels_left < 0:
            raise ValueError("it has more tiles than a picture needs")

    def _frame(self, item: Item) -> "VideoFrame":
        import av

        codec = av.CodecContext.create("hevc", "r")
        codec.extradata, codec.thread_count = item.find(b"hvcC"), 1
        codec.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode"}
        frames = codec.decode(av.Packet(self._contents.data(item))) + codec.decode(None)
        if not frames:
            raise ValueError("a tile holds no picture")
        return frames[0]

    def _grid(self, layout: Fields, tiles: list[int], colour: bytes | None) -> np.ndarray:
        field_size = _field_size(layout)
        rows, columns = layout.number(1) + 1, layout.number(1) + 1
        width, height = layout.number(field_size), layout.number(field_size)
        check_size(width, height, self._name)
        if len(tiles) != rows * columns:
            raise ValueError("its tiles do not match their grid")
        canvas = np.zeros((height, width, 3), np.uint8)
        for index, tile in enumerate(tiles):
            image = self.picture(self._contents.items[tile], colour)
            row, column = divmod(index, columns)
            tile_height, tile_width = image.shape[:2]
            if rows * tile_height < height or columns * tile_width < width:
                raise ValueError("its tiles do not cover the picture")
            place = canvas[row * tile_height :, column * tile_width :][:tile_height, :tile_width]
            place[:] = image[: place.shape[0], : place.shape[1]]
        return canvas

    def _overlay(self, layout: Fields, layers: list[int]) -> np.ndarray:
        field_size = _field_size(layout)
        red, green, blue, _ = (layout.number(2) >> 8 for _ in range(4))
        width, height = layout.number(field_size), layout.number(field_size)
        check_size(width, height, self._name)
        self._count(width * height)
        canvas = Image.new("RGB", (width, height), (red, green, blue))
        for layer in map(self.with_alpha, layers):
            corner = layout.number(field_size, signed=True), layout.number(field_size, signed=True)
            canvas.paste(layer, corner, layer if layer.mode == "RGBA" else None)
        return np.asarray(canvas)


def _field_size(layout: Fields) -> int:
    """Read the version and flags of a grid or overlay, whose last bit says how many bytes its sizes take."""
    return 4 if layout.number(2) & 1 else 2


def _cropped(image: np.ndarray, aperture: Fields) -> np.ndarray:
    width, height, right, down = (aperture.number(4, signed=True) / aperture.number(4) for _ in range(4))
    left, top = int((image.shape[1] - width) / 2 + right), int((image.shape[0] - height) / 2 + down)
    return image[max(top, 0) : top + round(height), max(left, 0) : left + round(width)]


def _rgb(frame: "VideoFrame", colour: bytes | None) -> np.ndarray:
    """Convert a decoded tile to RGB uint8.

    PyAV's own conversion is not used, because the matrices that it knows differ between versions, and because the
    container's `nclx` property overrides what the stream says.
    """
    matrix, is_full_range = frame.colorspace, frame.color_range == _FULL_RANGE
    if colour:
        matrix, is_full_range = int.from_bytes(colour[4:6]), colour[6] >= 128
    bits = frame.format.components[0].bits
    planes = []
    for plane in frame.planes[:3]:
        rows: np.ndarray = np.frombuffer(memoryview(plane), "u1" if bits == 8 else "u2").reshape(plane.height, -1)
        planes.append(cv2.resize(rows[:, : plane.width], (frame.width, frame.height)))
    unit = 2 ** (bits - 8)
    black, luma_span, chroma_span = 16 * unit, 219 * unit, 224 * unit
    if is_full_range:
        black, luma_span, chroma_span = 0, 2**bits - 1, 2**bits - 1
    offsets, spans = [black] * 3, [luma_span] * 3
    if len(planes) == 1:
        planes, to_rgb = planes * 3, np.eye(3)
    elif matrix == _GBR_MATRIX:
        to_rgb = np.eye(3)[[2, 0, 1]]
    else:
        red, blue = _LUMA_SHARES.get(matrix, _BT601_SHARES)
        luma = np.array([red, 1 - red - blue, blue])
        to_rgb = np.linalg.inv([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
        offsets, spans = [black, 128 * unit, 128 * unit], [luma_span, chroma_span, chroma_span]
    to_rgb = to_rgb * 255 / spans
    # The transform clips at 0, and the conversion to bytes at 255.
    return cv2.convertScaleAbs(cv2.transform(cv2.merge(planes), np.column_stack([to_rgb, -to_rgb @ offsets])))
