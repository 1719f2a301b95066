import io
import re
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile, ImageOps

from faceproof import MediaError, read_image
from tests.support.photos import difference, encoded, grace, heic, with_orientation


def grey():
    return np.asarray(Image.fromarray(grace()).convert("L"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_gives_the_upright_picture(kind, orientation):
    # What a camera stores is the upright picture under the inverse transform; only 6 and 8 are not their own.
    stored = Image.fromarray(grace())
    stored.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)
    stored = np.asarray(ImageOps.exif_transpose(stored))
    data = encoded(stored, kind, exif=with_orientation(orientation))
    assert difference(read_image(data), grace()) < 6
    assert difference(read_image(Image.open(io.BytesIO(data))), grace()) < 6


def test_a_turned_heic_is_turned_once():
    data = heic(np.ascontiguousarray(np.rot90(grace())), exif=with_orientation(6).tobytes())
    assert difference(read_image(data), grace()) < 6


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "AVIF", "GIF", "JPEG2000", "MPO", "HEIC"]
)
def test_formats_are_read_whatever_the_name(kind, tmp_path):
    more = {"save_all": True, "append_images": [Image.new("RGB", (256, 300))]} if kind == "MPO" else {}
    path = tmp_path / "Jürgen 李 photo.JPG"
    path.write_bytes(heic(grace()) if kind == "HEIC" else encoded(grace(), kind, **more))
    assert difference(read_image(path), grace()) < 6


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("RGBA", "PNG")])
def test_colour_modes_give_the_same_picture(mode, kind):
    image = Image.fromarray(grace()).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert difference(read_image(encoded(image, kind)), grace()) < 6


@pytest.mark.parametrize(("mode", "kind"), [("L", "PPM"), ("LA", "PNG"), ("I", "TIFF"), ("F", "TIFF")])
def test_grey_modes_give_the_same_picture(mode, kind):
    assert difference(read_image(encoded(Image.fromarray(grey()).convert(mode), kind)), np.dstack([grey()] * 3)) == 0


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(kind):
    assert difference(read_image(encoded(grey().astype(np.uint16) * 257, kind)), np.dstack([grey()] * 3)) == 0


def with_bits(image, bits):
    return np.rint(image / 255 * (2**bits - 1)).astype(np.uint16)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pnm", "array"])
def test_sixteen_bits_of_which_fewer_are_used_give_the_same_picture(bits, channels, suffix):
    expected = np.dstack([grey()] * 3) if channels == 1 else grace()
    source = with_bits(expected[..., :channels], bits)
    opaque = [np.full(source.shape[:2], 65535, np.uint16)] if channels == 4 and suffix != ".pnm" else []
    if suffix == "array":
        source = np.dstack([source, *opaque])
    else:
        source = cv2.imencode(suffix, np.dstack([source[..., ::-1], *opaque]))[1].tobytes()
    assert difference(read_image(source), expected) < 0.5


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_twelve_bit_colour_is_turned_once(orientation):
    stored = with_bits(np.rot90(grace(), {1: 0, 3: 2, 6: 1}[orientation]), 12)
    tifffile.imwrite(tiff := io.BytesIO(), stored, extratags=[(274, "H", 1, orientation)])
    png = cv2.imencode(".png", stored[..., ::-1])[1].tobytes()
    png = png[:33] + chunk(b"eXIf" + with_orientation(orientation).tobytes()[6:]) + png[33:]
    assert difference(read_image(tiff), grace()) < 0.5
    assert difference(read_image(png), grace()) < 0.5


def test_a_dark_picture_in_all_sixteen_bits_stays_dark():
    assert difference(read_image((grace() // 5).astype(np.uint16) * 257), grace() // 5) == 0


JPEG_OPTIONS = [
    {},
    {"quality": 100, "subsampling": 0},
    {"progressive": True},
    {"restart_marker_blocks": 5},
    {"progressive": True, "restart_marker_rows": 1},
]


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("missing", [1, 2])
def test_a_jpeg_without_its_end_marker_equals_the_whole_one(options, mode, missing):
    data = encoded(Image.fromarray(grace()).convert(mode), "JPEG", exif=with_orientation(6), **options)
    assert difference(read_image(data[:-missing]), read_image(data)) == 0
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_a_jpeg_that_lacks_any_of_its_picture_is_refused(options):
    data = encoded(grace()[60:140, 90:170], "JPEG", **options)
    # A cut where a scan or a restart interval ends leaves no half-read code to give it away.
    at_markers = [marker.start() for marker in re.finditer(rb"\xff[\xd0-\xd7\xda\xc4]", data)]
    for end in [*at_markers, *range(len(data) - 40, len(data) - 4), *range(200, len(data) - 40, 97)]:
        with pytest.raises(MediaError, match="damaged"):
            read_image(data[:end])


def test_what_is_transparent_shows_white():
    assert (read_image(encoded(np.zeros((9, 9, 4), np.uint8))) == 255).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image / 255,
        lambda image: image.astype(np.float32),
        lambda image: image.astype(np.int64),
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.transpose(2, 0, 1),
        lambda image: (image / 255).transpose(2, 0, 1),
        lambda image: np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
        np.asfortranarray,
    ],
)
def test_arrays_are_read_rightly(change):
    assert difference(read_image(change(grace())), grace()) == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.linspace(-1, 1, 300).reshape(10, 10, 3), "from -1 to 1"),
        (np.linspace(0, 2.6, 300).reshape(10, 10, 3), "from 0 to 2.6"),
        (np.full((9, 9, 3), np.nan), "nan"),
        (np.zeros((2, 9, 9, 3), np.uint8), "not one image"),
        (np.zeros((9, 9, 7), np.uint8), "not one image"),
        (np.zeros((0, 9, 3), np.uint8), "no pixels"),
        (np.zeros((9, 9), bool), "type bool"),
        (None, "not a photo"),
        (b"hello", "not a photo"),
        ("nowhere.jpg", "nowhere.jpg does not exist"),
    ],
)
def test_what_is_no_image_is_refused_by_name(source, cause):
    with pytest.raises(MediaError, match=cause):
        read_image(source)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIC"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_cut_off_file_is_named(kind, share, tmp_path):
    data = heic(grace()) if kind == "HEIC" else encoded(grace(), kind)
    (tmp_path / "cut.jpg").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(MediaError, match=r"cut\.jpg is .*(empty|damaged)"):
        read_image(tmp_path / "cut.jpg")


def chunk(content):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


def png_header_only(width, height):
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)) + chunk(b"IDAT")
    )


def test_the_limit_is_250_megapixels_and_applies_before_decoding():
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(MediaError, match="256 megapixels, above the limit of 250"):
        read_image(png_header_only(16_000, 16_000))
    with pytest.raises(MediaError, match="cut off"):  # it got as far as decoding, which Pillow alone would refuse
        read_image(png_header_only(15_000, 15_000))
    assert limit == Image.MAX_IMAGE_PIXELS
