"""Crops for people to look at, which remember where their face is.

A detector may miss a small or half-hidden face in its enlarged crop, or prefer a neighbour who is in the crop too.
So the JPEG holds the face's box and landmarks in a comment, which counts only while the file is unchanged.
"""

import hashlib
import json

import numpy as np

from faceproof.geometry.alignment import TEMPLATES, Template, alignment_matrix, transform_points, warp
from faceproof.geometry.faces import Face
from faceproof.media.images import encode_image
from faceproof.media.inputs import LazyImage, NamedSource, Source, open_binary

_TEMPLATE = Template(256, tuple((x + 53, y + 63) for x, y in TEMPLATES["dlib"].points), border=128)
_FORMAT = 1
_KEY = b"faceproof.face "
_COMMENT_MARKER = b"\xff\xfe"
_HEADER_BYTES = 20  # A comment may follow the start marker and the JFIF segment, which are this long.
_MAX_BYTES = 2**20


def portrait_jpeg(image: np.ndarray, face: Face | None) -> bytes:
    """Return the JPEG file of an upright crop of `face` in an RGB image, with room around the head.

    Without a face, the image is a crop already.
    """
    if face is None:
        return encode_image(image, ".jpg")
    matrix = alignment_matrix(face.landmarks, _TEMPLATE)
    jpeg = encode_image(warp(image, matrix, _TEMPLATE.size, border=_TEMPLATE.border), ".jpg")
    corners = transform_points(face.box[[0, 1, 2, 1, 0, 3, 2, 3]].reshape(4, 2), matrix)
    facts = {
        "format": _FORMAT,
        "sha256": hashlib.sha256(jpeg).hexdigest(),
        "box": np.concatenate([corners.min(axis=0), corners.max(axis=0)]).round(2).tolist(),
        "landmarks": transform_points(face.landmarks, matrix).round(2).tolist(),
    }
    comment = _KEY + json.dumps(facts).encode()
    return jpeg[:_HEADER_BYTES] + _COMMENT_MARKER + (len(comment) + 2).to_bytes(2) + comment + jpeg[_HEADER_BYTES:]


def recorded_face(source: Source, image: np.ndarray) -> Face | None:
    """Return the face that `portrait_jpeg` recorded in `source`, whose pixels are `image`. Other files give None."""
    content = source.source if isinstance(source, NamedSource) else source
    is_file = not isinstance(content, LazyImage) and not hasattr(content, "__array_interface__")
    if image.shape[:2] != (_TEMPLATE.size, _TEMPLATE.size) or not is_file:
        return None
    with open_binary(source) as file:
        header = file.read(_HEADER_BYTES)
        if file.read(2) != _COMMENT_MARKER:
            return None
        length = int.from_bytes(file.read(2))  # The length counts its own two bytes.
        comment = file.read(max(length - 2, 0))
        if not comment.startswith(_KEY):
            return None
        checksum = hashlib.sha256(header + file.read(_MAX_BYTES)).hexdigest()
    try:
        facts = json.loads(comment.removeprefix(_KEY))
        if (facts["format"], facts["sha256"]) != (_FORMAT, checksum):
            return None
        return Face(np.array(facts["box"], float).reshape(4), np.array(facts["landmarks"], float).reshape(5, 2))
    except (ValueError, KeyError, TypeError):
        return None
