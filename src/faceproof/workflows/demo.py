"""The product at work on the one real portrait that comes with its dependencies."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from faceproof.errors import NoFaceError
from faceproof.media.bundled import sample_portrait
from faceproof.media.files import PathLike, check_writable
from faceproof.media.images import read_image, write_image
from faceproof.media.video import Frame, write_video
from faceproof.recognition.gallery.gallery import Gallery
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.drawing import Mark, draw_marks, font

_NAME = "Grace Hopper"
_TILE, _CAPTION = 300, 56


def run_demo(out: PathLike) -> Iterator[str]:
    """Enrol the portrait, find it again in altered copies and in a clip, and yield an account line by line."""
    picture = Path(out, "demo.png")
    check_writable(picture)
    recognizer = Recognizer()
    portrait = Image.fromarray(read_image(sample_portrait()))
    with tempfile.TemporaryDirectory() as scratch, Gallery(Path(scratch, "demo.db"), recognizer) as gallery:
        gallery.add(_NAME, portrait)
        yield f"Enrolled {_NAME} from one portrait ({recognizer.spec.name}, {recognizer.device})."
        yield f"Verifying altered copies: one stranger in 1,000 would reach {recognizer.threshold():.3f}."
        tiles = []
        for title, copy in _altered_copies(portrait).items():
            try:
                verdict = recognizer.verify(portrait, copy)
                outcome = f"{'match' if verdict else 'no match'}, similarity {verdict.similarity:.3f}"
            except NoFaceError:
                outcome = "no face, so no match"
            yield f"  {title:<24}{outcome}"
            tiles.append(_tile(gallery, copy, f"{title}\n{outcome}"))

        clip = Path(scratch, "clip.mp4")
        write_video(clip, _walk_past(portrait))
        yield "Identifying in a clip of 4 seconds, in which the portrait passes twice:"
        for person in gallery.identify(clip):
            yield f"  {person.name or 'unknown':<24}" + ", ".join(f"{a:.1f} to {b:.1f} s" for a, b in person.times)
    write_image(picture, np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])]))
    yield f"Picture: {picture}"
    yield "Copies of one photo are an easy test. Try your own: faceproof verify A.jpg B.jpg"


def _altered_copies(portrait: Image.Image) -> dict[str, Image.Image]:
    compressed = io.BytesIO()
    portrait.reduce(4).save(compressed, "JPEG", quality=30)
    return {
        "mirrored and tilted": ImageOps.mirror(portrait).rotate(15, Image.Resampling.BICUBIC),
        "grey and dark": ImageEnhance.Brightness(portrait.convert("L")).enhance(0.4),
        "small and compressed": Image.open(compressed),
        "lying on its side": portrait.rotate(90, expand=True),
        "filling the frame": portrait.crop((165, 120, 360, 335)),
        "only the uniform": portrait.crop((60, 360, 460, 600)),
    }


def _tile(gallery: Gallery, copy: Image.Image, caption: str) -> np.ndarray:
    shown = ImageOps.contain(copy.convert("RGB"), (_TILE - 16, _TILE - 16))
    marks = [
        Mark(found.face.box * shown.width / copy.width, found.name or "unknown", known=found.name is not None)
        for found in gallery.identify(copy)
        if found.face
    ]
    tile = Image.new("RGB", (_TILE, _TILE + _CAPTION), "white")
    corner = ((_TILE - shown.width) // 2, (_TILE - shown.height) // 2)
    tile.paste(Image.fromarray(draw_marks(np.asarray(shown), marks)), corner)
    ImageDraw.Draw(tile).text((_TILE / 2, _TILE), caption, "black", font(16), anchor="ma", align="center")
    return np.asarray(tile)


def _walk_past(portrait: Image.Image) -> Iterator[Frame]:
    small = portrait.reduce(2)
    for index in range(40):
        frame = Image.new("RGB", (480, 300), "grey")
        if not 15 <= index < 28:
            frame.paste(small, (5 * index, 0))
        yield Frame(index / 10, np.asarray(frame))
