"""Show stored faces, from the crops that a gallery keeps or from the photos that are still there."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from faceproof.errors import MediaError
from faceproof.gallery.results import Doubt
from faceproof.gallery.store import Store
from faceproof.media.images import read_image, write_image
from faceproof.media.opening import open_media
from faceproof.media.video import Video
from faceproof.recognition.portraits import portrait_jpeg
from faceproof.report.sheets import contact_sheet
from faceproof.storage.files import PathLike

MAX_SHEET_ROWS = 50
_SIDE = 160
_OWN_FACES, _OTHER_FACES = 3, 2
_CAPTION_LETTERS = 24


def picture_of(store: Store, face: int) -> np.ndarray | None:
    """Return an RGB crop. Of a face whose place was not recorded, it is the whole photo."""
    origin = store.origin(face)
    try:
        if crop := store.crop(face):
            return read_image(crop)
        if not origin.is_at(origin.path):
            return None
        media = open_media(origin.path)
        image = media.frame_at(origin.time or 0).image if isinstance(media, Video) else media
    except MediaError:
        return None
    return read_image(portrait_jpeg(image, origin.face)) if origin.face else image


def write_doubts_sheet(store: Store, doubts: Sequence[Doubt], path: PathLike) -> int:
    """Draw each doubted face beside its person's other faces and those that it matches. Returns the number of rows."""
    doubted = {doubt.face.id for doubt in doubts}

    def cells(name: str, other_than: int, most: int) -> list[tuple[np.ndarray, str]]:
        faces = sorted((face for face in store.faces(name) if face.id != other_than), key=lambda one: one.id in doubted)
        pictures = ((picture_of(store, face.id), face) for face in faces)
        shown = ((picture, _caption(f"Face {face.id}", name)) for picture, face in pictures if picture is not None)
        return list(islice(shown, most))

    rows: list[list[tuple[np.ndarray, str]]] = []
    for doubt in doubts:
        face = doubt.face
        if len(rows) < MAX_SHEET_ROWS and (picture := picture_of(store, face.id)) is not None:
            others = cells(doubt.other.name, face.id, _OTHER_FACES) if doubt.other else []
            own = cells(face.name, face.id, _OWN_FACES)
            rows.append([(picture, _caption(f"DOUBTED: face {face.id}", face.name)), *own, *others])
    if rows:
        write_image(path, contact_sheet(rows, _SIDE))
    return len(rows)


def _caption(title: str, name: str) -> str:
    return f"{title}\n{name if len(name) <= _CAPTION_LETTERS else name[: _CAPTION_LETTERS - 1] + '…'}"
