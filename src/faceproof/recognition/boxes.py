"""Faces that are chosen by a box, because a photo shows several or the detector misses them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from PIL import Image

from faceproof.errors import NoFaceError, UsageError
from faceproof.geometry.faces import Face, overlap
from faceproof.media.discovery import Sources, expand
from faceproof.media.images import read_image
from faceproof.media.inputs import NamedSource, describe
from faceproof.recognition.aligner import is_blank
from faceproof.recognition.detection.finder import FaceFinder

_MIN_SIDE = 8


@dataclass(frozen=True, eq=False)
class BoxedPhoto(NamedSource):
    """A photo, and the box (x1, y1, x2, y2) in pixels of its upright picture that holds the wanted face."""

    box: np.ndarray
    known_face: Face | None = None  # It is used if the detector finds no face in the box.


def checked_box(box: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return a user's box as an array, or raise `UsageError`."""
    corners = np.asarray(box, float)
    if corners.shape != (4,) or not np.isfinite(corners).all() or (corners[2:] <= corners[:2]).any():
        raise UsageError(f"A box is its left, top, right and bottom edge in pixels, not {corners.tolist()}.")
    return corners


def box_from_text(text: str) -> np.ndarray:
    """Read a box as it is typed, or as `detect` prints it."""
    try:
        return checked_box([float(edge) for edge in text.strip("[]() ").replace(",", " ").split()])
    except ValueError as error:
        raise UsageError(
            f'A box is its left, top, right and bottom edge, such as 80,60,170,175, not "{text:.60}".'
        ) from error


def boxed_photo(sources: Sources, box: Sequence[float] | np.ndarray) -> BoxedPhoto:
    """Join a user's photo and box. Raises UsageError unless there is one photo, and the box is valid."""
    photos = list(islice(expand(sources), 2))
    if len(photos) != 1:
        raise UsageError("A box belongs to one photo, so name exactly one.")
    content = photos[0].source if isinstance(photos[0], NamedSource) else photos[0]
    content = read_image(content) if isinstance(content, Image.Image) else content
    return BoxedPhoto(describe(photos[0]), content, b"", checked_box(box))  # type: ignore[arg-type]


def face_in_box(finder: FaceFinder, photo: BoxedPhoto, image: np.ndarray) -> Face:
    """Return the detected face that fits the box best. If there is none, its landmarks are estimated from the box."""
    left, top, right, bottom = photo.box.clip(0, np.tile(image.shape[1::-1], 2)).round().astype(int)
    inside, size = image[top:bottom, left:right], f"{image.shape[1]}×{image.shape[0]}"
    if min(inside.shape[:2]) < _MIN_SIDE:
        raise NoFaceError(f"The box holds under {_MIN_SIDE} pixels a side of {photo.name}, which is {size}.")
    if is_blank(inside):
        raise NoFaceError(f"The box in {photo.name} is blank.")
    (faces,) = finder.find([image])
    if in_box := [face for face in faces if overlap(photo.box, face.box[None], of_smaller=True)[0] > 0.5]:
        return max(in_box, key=lambda face: overlap(photo.box, face.box[None])[0])
    return photo.known_face or finder.estimate_face(image, photo.box)
