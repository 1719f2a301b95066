"""HEIC photos, which libheif writes and reads back as the reference."""

import io
import struct
import tracemalloc

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from faceproof import MediaError, read_image
from faceproof.media.images import read_layers
from tests.support.photos import difference, grace, heic, with_orientation


def by_libheif(data):
    return read_image(np.asarray(pillow_heif.open_heif(io.BytesIO(data))))


@pytest.mark.slow
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("tile_size", [0, 128])
def test_tiles_are_joined_cropped_turned_and_mirrored(orientation, tile_size):
    data = heic(grace()[:171, 50:199], exif=with_orientation(orientation).tobytes(), tile_size=tile_size)
    assert (b"grid" in data) == bool(tile_size)
    assert difference(read_image(data), by_libheif(data)) < 2  # they interpolate the chroma differently


@pytest.mark.parametrize(
    "options",
    [
        {"chroma": 422},
        {"chroma": 444, "matrix_coefficients": 0},
        {"chroma": 444, "matrix_coefficients": 1, "full_range_flag": 0},
        {"chroma": 444, "matrix_coefficients": 9, "full_range_flag": 1},
        {"thumbnails": [64]},
    ],
)
def test_every_colour_coding_gives_the_picture(options):
    image = np.ascontiguousarray(grace()[:128, :128])
    assert difference(read_image(heic(image, **options)), image) < 2.5


@pytest.mark.parametrize("mode", ["RGB;16", "I;16"])
def test_ten_bits_are_scaled(mode):
    image = grace()[:128, :128] if mode == "RGB;16" else grace()[:128, :128, :1]
    file = io.BytesIO()
    pillow_heif.from_bytes(mode, (128, 128), (image.astype(np.uint16) * 257).tobytes()).save(file, quality=90)
    assert pillow_heif.open_heif(file).info["bit_depth"] == 10
    assert difference(read_image(file), np.broadcast_to(image, (128, 128, 3))) < 2


def test_transparency_and_the_colour_profile_are_kept():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    layers = np.dstack([grace()[:128, :128], np.repeat(np.uint8([0, 255]), 64 * 128).reshape(128, 128)])
    data = heic(layers, icc_profile=profile)
    assert difference(read_image(data), read_image(layers)) < 1.5
    assert read_layers(data).info["icc_profile"] == profile


def test_the_primary_picture_need_not_be_the_first():
    pictures = pillow_heif.from_pillow(Image.new("RGB", (64, 64)))
    pictures.add_from_pillow(Image.fromarray(grace()))
    pictures.save(file := io.BytesIO(), quality=90, primary_index=1)
    assert difference(read_image(file), grace()) < 2


def test_a_huge_grid_is_refused_before_decoding():
    data = heic(grace(), tile_size=128).replace(struct.pack(">HH", 256, 300), struct.pack(">HH", 20_000, 20_000))
    with pytest.raises(MediaError, match="400 megapixels, above the limit"):
        read_image(data)


def test_a_damaged_table_of_contents_gives_a_picture_or_a_named_error():
    data, rng, refused = heic(grace()[:130, :70], tile_size=64), np.random.default_rng(0), 0
    for at in rng.integers(data.index(b"mdat"), size=200):
        try:
            assert read_image(data[:at] + rng.bytes(1) + data[at + 1 :]).shape[2] == 3
        except MediaError:
            refused += 1
    assert refused > 20


def box(kind, content):
    return struct.pack(">I", len(content) + 8) + kind + content


def picture_derived_from_itself(associations):
    """A table of contents in which item 1 has 60,000 references to itself, and 255 properties for each association."""
    item = box(b"infe", struct.pack(">B3xHH", 2, 1, 0) + b"iden")
    links = box(b"dimg", struct.pack(">HH", 1, 60_000) + b"\0\1" * 60_000)
    properties = box(b"ipma", struct.pack(">4xI", associations) + (b"\0\1\xff" + b"\1" * 255) * associations)
    contents = (
        box(b"pitm", struct.pack(">4xH", 1))
        + box(b"iinf", struct.pack(">4xH", 1) + item)
        + box(b"iref", bytes(4) + links)
        + box(b"iprp", box(b"ipco", box(b"free", b"")) + properties)
    )
    return box(b"ftyp", b"heic\0\0\0\0mif1") + box(b"meta", bytes(4) + contents)


def test_a_picture_that_is_derived_from_itself_is_refused_in_little_memory():
    data = picture_derived_from_itself(associations=1)
    tracemalloc.start()
    try:
        with pytest.raises(MediaError, match="damaged"):
            read_image(data)
        assert tracemalloc.get_traced_memory()[1] < 20 * 10**6
    finally:
        tracemalloc.stop()


def test_an_item_with_endless_properties_is_refused():
    with pytest.raises(MediaError, match="too many properties"):
        read_image(picture_derived_from_itself(associations=2))
