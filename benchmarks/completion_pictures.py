"""Draw figures 4.13 and 4.14 of Hörmann's thesis, with the shipped weights on generated faces."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import faceproof as fp
from faceproof.geometry.alignment import TEMPLATES
from faceproof.media.images import write_image
from faceproof.media.matplotlib_files import font_file
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Engine, Network
from tools.completion.graphs import FILE, with_sources

TEMPLATE = TEMPLATES["dlib"]
IMAGES = Path(__file__).parents[1] / "docs/images"
SIDE = 150  # of the crop, in pixels
CELL = 6  # the side of one position of the cross-attention
PADDING = 3  # what the network adds on each side of the crop
POSITIONS = (SIDE + 2 * PADDING) // CELL


def with_text(crop, text, size):
    picture, font = Image.fromarray(crop), ImageFont.truetype(font_file("DejaVuSans"), size)
    ImageDraw.Draw(picture).text((75, 75), text, (30, 90, 230), font, anchor="mm")
    return np.asarray(picture)


def unseen_shapes(crops, completer):
    """Draw three rows: the occluded faces, the masks that are found, and the completed faces."""
    kinds = [("fence", 0.2), ("confetti", 0.15), ("sticker", 0.05), ("sunglasses", 1), ("mask", 0.55)]
    occluded = [fp.Degradation(*kind)(crop, TEMPLATE.landmarks) for kind, crop in zip(kinds, crops, strict=False)]
    occluded += [with_text(crops[5], "აბ שלום\nЖΩ☂♞", 36), with_text(crops[6], "ﻪﺟﻭ ﺓﺭﻮﺻ", 34)]
    occluded += [cv2.circle(crops[7].copy(), (75, 70), 42, (220, 40, 40), 5, cv2.LINE_AA)]
    results = [completer.complete(crop, TEMPLATE) for crop in occluded]
    rows = occluded, [np.dstack([result.mask] * 3) for result in results], [result.image for result in results]
    return np.vstack([np.hstack(row) for row in rows])


def copies(clean, box, completer, sources):
    """Draw a row of five pictures that show what the cross-attention copies.

    They are the occluded face, its occluded patches, their sources in the same colours, the face with those sources
    pasted in, and the completed face.
    """
    occluded = cv2.rectangle(clean.copy(), *box, (40, 200, 90), -1)
    completed = completer.complete(occluded, TEMPLATE)
    padded = np.pad(clean, [(PADDING, PADDING), (PADDING, PADDING), (0, 0)], "edge")
    mask = np.pad(completed.mask, PADDING, "edge")
    targets, origins, swapped = padded.copy(), padded.copy(), padded.copy()
    tints = np.random.default_rng(0).integers(0, 256, ((POSITIONS - 1) ** 2, 3))
    for patch, source in enumerate(sources(occluded[None])[0].ravel()):
        target, origin = _patch(*np.multiply(divmod(patch, POSITIONS // 2), 2)), _patch(*divmod(source, POSITIONS - 1))
        if mask[target].mean() > 64:
            swapped[target] = padded[origin]
            targets[target], origins[origin] = (0.3 * padded[area] + 0.7 * tints[source] for area in (target, origin))
    inner = np.s_[PADDING:-PADDING, PADDING:-PADDING]
    return np.hstack([occluded, targets[inner], origins[inner], swapped[inner], completed.image])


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
