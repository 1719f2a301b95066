"""Write the one face of a video or a set."""

import os
from collections.abc import Sequence
from pathlib import Path

from faceproof.errors import OutputError, UsageError
from faceproof.media.discovery import expand
from faceproof.media.images import write_image
from faceproof.recognition.pooling.fused_face import Aggregate
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.sheets import contact_sheet
from faceproof.storage.files import PathLike, check_writable

_TILE = 112


def write_aggregate(
    recognizer: Recognizer, paths: PathLike | Sequence[PathLike], out: PathLike, *, sheet: PathLike | None = None
) -> Aggregate:
    """`sheet` gets the result, and a row for each group: its face, then its frames."""
    taken = {Path(os.fspath(one)).resolve() for one in expand(paths) if isinstance(one, str | os.PathLike)}
    for target in [out] if sheet is None else [out, sheet]:
        if Path(target).suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise UsageError(f"{target} must end in .png or .jpg.")
        if Path(target).resolve() in taken:
            raise OutputError(f"{target} is among the inputs, or named twice. Write it to another place.")
        check_writable(target)
        taken.add(Path(target).resolve())
    made = recognizer.aggregate(paths)
    write_image(out, made.image)
    if sheet is not None:
        rows = [[(face, "Of these frames:"), *((one, "") for one in frames)] for face, frames in made.groups]
        write_image(sheet, contact_sheet([[(made.image, "Result")], *rows], _TILE))
    return made
