"""Write the face that is fused from the frames of a video or a set."""

import os
from collections.abc import Sequence
from pathlib import Path

from faceproof.errors import OutputError, UsageError
from faceproof.media.discovery import expand
from faceproof.media.images import write_image
from faceproof.recognition.pooling.aggregator import Aggregate
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.sheets import contact_sheet
from faceproof.storage.files import PathLike, check_writable

_TILE_SIDE = 112


def write_aggregate(
    recognizer: Recognizer, paths: PathLike | Sequence[PathLike], out: PathLike, *, sheet: PathLike | None = None
) -> Aggregate:
    """Fuse the frames of one person into one face with `Recognizer.aggregate`, and write it.

    Args:
        recognizer: It finds and aligns the faces. Its model must take crops.
        paths: A video, or photos that are frames of one.
        out: The PNG or JPEG file for the fused face.
        sheet: A PNG or JPEG file for a contact sheet: the result, then a row for each group with its face and frames.

    Returns:
        The aggregate that was written.

    Raises:
        UsageError: An output's name ends in neither .png nor .jpg.
        OutputError: An output cannot be written, is among the inputs, or is named twice.
        NoFaceError: No input shows a face.
    """
    taken = {Path(os.fspath(path)).resolve() for path in expand(paths) if isinstance(path, str | os.PathLike)}
    targets = [out] if sheet is None else [out, sheet]
    for target in targets:
        if Path(target).suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise UsageError(f"{target} must end in .png or .jpg.")
        if Path(target).resolve() in taken:
            raise OutputError(f"{target} is among the inputs, or named twice. Write it to another place.")
        check_writable(target)
        taken.add(Path(target).resolve())
    aggregate = recognizer.aggregate(paths)
    write_image(out, aggregate.image)
    if sheet is not None:
        rows = [[(face, "Of these frames:"), *((frame, "") for frame in frames)] for face, frames in aggregate.groups]
        write_image(sheet, contact_sheet([[(aggregate.image, "Result")], *rows], _TILE_SIDE))
    return aggregate
