"""Two real people from public-domain photos that dependencies ship, and scenes made from them."""

import io
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pillow_heif
import skimage.data
from PIL import Image

from faceproof.media.matplotlib_files import sample_portrait


@cache
def grace():
    """256×300, with her face at about (85, 55, 180, 165)."""
    return np.asarray(Image.open(sample_portrait()).reduce(2))


@cache
def eileen():
    """256×256, with her face at about (80, 60, 170, 175)."""
    return np.ascontiguousarray(skimage.data.astronaut()[:256, 100:356])


def blank():
    return np.full((200, 300, 3), 128, np.uint8)


def resized(image, factor):
    size = (round(image.shape[1] * factor), round(image.shape[0] * factor))
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


def scene(*placed, size=(640, 360)):
    """A grey picture with each (image, x, y) pasted on."""
    canvas = Image.new("RGB", size, "grey")
    for image, x, y in placed:
        canvas.paste(Image.fromarray(image), (x, y))
    return np.asarray(canvas)


def both():
    """Grace in the middle, and a smaller Eileen at the left."""
    return scene((grace(), 200, 40), (resized(eileen(), 0.6), 10, 60))


def variant(image, number):
    """Another photo of the same face."""
    return np.asarray(
        Image.fromarray(image[:, :: 1 - 2 * (number % 2)]).rotate(2 + number % 13, fillcolor=(number,) * 3)
    )


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(image)).save(file, quality=90, **options)
    return file.getvalue()


def with_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def difference(a, b):
    assert a.shape == b.shape
    assert a.dtype == np.uint8
    return np.abs(a.astype(int) - b).mean()


def write_clip(
    path, images, times=None, *, rotation=0, kind=None, codec="libx264", options=None, until=None, encoder=None
):
    """Ten frames a second, unless `times` says otherwise. Written with PyAV directly, not by the code under test.

    `until` is when the last frame ends, and `encoder` holds options of the codec.
    """
    with av.open(str(path), "w", format=kind, options=options) as container:
        encoder = {"preset": "ultrafast", "g": "25", "qmax": "18"} | (encoder or {})
        stream = container.add_stream(codec, rate=25, options=encoder)
        stream.height, stream.width = images[0].shape[:2]
        stream.codec_context.time_base = unit = Fraction(1, 100)
        if rotation:
            stream.set_display_rotation(rotation)
        packets = []
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = round((times[index] if times else index / 10) / unit), unit
            packets += stream.encode(frame)
        packets += stream.encode(None)
        if until:
            last = max(packets, key=lambda packet: packet.pts)
            last.duration = round(until / unit) - last.pts
        container.mux(packets)
    return path
