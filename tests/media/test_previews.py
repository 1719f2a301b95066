"""Files whose first image is a preview. The raw files are made here, with the signatures and tags of real ones."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from faceproof import MediaError, read_image
from faceproof.errors import FaceproofWarning
from faceproof.media.discovery import find_media
from faceproof.media.opening import open_media
from tests.support.photos import difference, eileen, encoded, grace, with_orientation

MAKE, DNG_VERSION, COLOUR_FILTER_ARRAY = 271, 50706, 32803


def preview_then(*pictures, tags=(), nested=False, byteorder="<", **options):
    with tifffile.TiffWriter(file := io.BytesIO(), byteorder=byteorder) as tiff:
        tiff.write(grace()[::4, ::4], subfiletype=1, subifds=int(nested), extratags=tags)
        for picture in pictures:
            tiff.write(picture, **options)
    return file.getvalue()


def raw(*tags, **options):
    sensor = grace()[..., 1].astype(np.uint16) * 16
    return preview_then(sensor, tags=tags, nested=True, photometric=COLOUR_FILTER_ARRAY, **options)


def cr2():
    data = bytearray(encoded(grace(), "TIFF", compression="tiff_lzw"))  # its tags lie after its pixels
    data[8:12] = b"CR\x02\0"
    return bytes(data)


RAW_FILES = {
    "DNG": lambda: raw((DNG_VERSION, "B", 4, (1, 4, 0, 0))),
    "NEF": lambda: raw((MAKE, "s", 0, "NIKON CORPORATION"), byteorder=">"),
    "ARW": lambda: raw((MAKE, "s", 0, "SONY")),
    "PEF": lambda: raw((MAKE, "s", 0, "PENTAX Corporation")),
    "TIFF/EP": raw,
    "CR2": cr2,
    "CR3": lambda: b"\0\0\0\x18ftypcrx \0\0\0\x01crx isom" + encoded(grace(), "JPEG"),
    "ORF": lambda: b"IIRO" + raw()[4:],
    "RW2": lambda: b"IIU\0" + raw()[4:],
    "RAF": lambda: b"FUJIFILMCCD-RAW 0201" + encoded(grace(), "JPEG"),
}


@pytest.mark.parametrize("kind", RAW_FILES)
def test_a_raw_file_is_refused_by_its_format_and_does_not_vanish_from_a_folder(kind, tmp_path):
    (tmp_path / "photo.dat").write_bytes(RAW_FILES[kind]())
    (found,) = find_media(tmp_path)
    with pytest.raises(MediaError, match=rf"photo\.dat is a camera's raw file \(.*{kind}\).*Export"):
        open_media(found)


def test_a_tiff_that_was_developed_from_a_raw_file_is_read():
    assert difference(read_image(encoded(grace(), "TIFF", tiffinfo={MAKE: "NIKON CORPORATION"})), grace()) == 0


def test_a_tiff_gives_the_picture_behind_its_preview():
    assert difference(read_image(preview_then(grace())), grace()) == 0
    assert difference(read_image(preview_then(grace().astype(np.uint16) * 16)), grace()) == 0
    with pytest.warns(FaceproofWarning, match="several pictures"):
        assert difference(read_image(preview_then(grace(), eileen())), grace()) == 0
    with pytest.raises(MediaError, match="TIFF with a preview"):
        read_image(preview_then(grace(), nested=True))


def test_a_preview_alone_is_read():
    assert difference(read_image(preview_then()), grace()[::4, ::4]) == 0


def test_an_mpo_gives_its_largest_picture_upright():
    full = Image.fromarray(np.rot90(grace()))
    data = encoded(full.reduce(4), "MPO", save_all=True, append_images=[full], exif=with_orientation(6))
    assert difference(read_image(data), grace()) < 6
