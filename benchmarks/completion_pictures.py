"""Figures 4.13 and 4.14 of Hörmann's thesis, with the shipped weights on generated faces."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import faceproof as fp
from faceproof.geometry.alignment import TEMPLATES
from faceproof.media.bundled import font_file
from faceproof.media.images import write_image
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Engine, Network
from tools.completion.graphs import FILE, with_sources

TEMPLATE = TEMPLATES["dlib"]
IMAGES = Path(__file__).parents[1] / "docs/images"
SIDE, CELL, PADDING = 150, 6, 3  # the crop; a place of the cross-attention in it; what the network adds on each side
PLACES = (SIDE + 2 * PADDING) // CELL


def written(crop, text, size):
    picture, font = Image.fromarray(crop), ImageFont.truetype(font_file("DejaVuSans"), size)
    ImageDraw.Draw(picture).text((75, 75), text, (30, 90, 230), font, anchor="mm")
    return np.asarray(picture)


def unseen_shapes(crops, completer):
    """Covered, the mask that is found, and completed."""
    kinds = [("fence", 0.2), ("confetti", 0.15), ("sticker", 0.05), ("sunglasses", 1), ("mask", 0.55)]
    covered = [fp.Degradation(*one)(crop, TEMPLATE.landmarks) for one, crop in zip(kinds, crops, strict=False)]
    covered += [written(crops[5], "აბ שלום\nЖΩ☂♞", 36), written(crops[6], "ﻪﺟﻭ ﺓﺭﻮﺻ", 34)]
    covered += [cv2.circle(crops[7].copy(), (75, 70), 42, (220, 40, 40), 5, cv2.LINE_AA)]
    done = [completer.complete(crop, TEMPLATE) for crop in covered]
    rows = covered, [np.dstack([one.mask] * 3) for one in done], [one.image for one in done]
    return np.vstack([np.hstack(row) for row in rows])


def copies(clean, box, completer, sources):
    """Covered; each covered patch and the one that it copies, in one colour; those copies in pixels; completed."""
    covered = cv2.rectangle(clean.copy(), *box, (40, 200, 90), -1)
    done = completer.complete(covered, TEMPLATE)
    padded, mask = (np.pad(one, [(PADDING,) * 2] * 2 + [(0, 0)] * (one.ndim - 2), "edge") for one in (clean, done.mask))
    targets, origins, swapped, colours = padded.copy(), padded.copy(), padded.copy(), np.random.default_rng(0)
    tints = colours.integers(0, 256, ((PLACES - 1) ** 2, 3))
    for patch, source in enumerate(sources(covered[None])[0].ravel()):
        target, origin = _patch(*np.multiply(divmod(patch, PLACES // 2), 2)), _patch(*divmod(source, PLACES - 1))
        if mask[target].mean() > 64:
            swapped[target] = padded[origin]
            targets[target], origins[origin] = (0.3 * padded[at] + 0.7 * tints[source] for at in (target, origin))
    inner = np.s_[PADDING:-PADDING, PADDING:-PADDING]
    return np.hstack([covered, targets[inner], origins[inner], swapped[inner], done.image])


def _patch(row, column):
    return np.s_[row * CELL : (row + 2) * CELL, column * CELL : (column + 2) * CELL]


if __name__ == "__main__":
    recognizer = fp.Recognizer(complete=True)
    faces = fp.GeneratedFaces(seed=413, identities=8, per_identity=1, pose={"yaw": {"normal": (0, 8)}, "pitch": 0})
    crops, completer = [recognizer.align(face.image) for face in faces], backend_of(recognizer).completer
    write_image(IMAGES / "unseen-shapes.jpg", unseen_shapes(crops, completer))
    sources = Network("The completer", lambda: with_sources(FILE), Engine("onnxruntime"))
    boxes = ((27, 27), (68, 62)), ((75, 88), (112, 120))
    rows = [copies(crop, box, completer, sources) for crop, box in zip(crops, boxes, strict=False)]
    write_image(IMAGES / "cross-attention.jpg", np.vstack(rows))
