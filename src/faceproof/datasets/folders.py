"""A folder per person."""

import unicodedata
import warnings
from pathlib import Path

from faceproof.datasets.tables import Samples
from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.media.discovery import is_folder, labelled_media
from faceproof.media.files import PathLike


def read_people(folder: PathLike) -> Samples:
    check_folder(folder)
    labelled, loose = labelled_media(folder)
    if not labelled:
        raise DatasetError(
            f"{folder} holds {len(loose)} photos and no sub-folder with any. Expected a folder for each person."
        )
    if loose:
        message = f"{len(loose)} files such as {loose[0]} are in no person's folder, and are left out."
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    identities = [unicodedata.normalize("NFC", name) for name, _ in labelled]
    return Samples(Path(folder).resolve().name, [path for _, path in labelled], identities)


def check_folder(folder: PathLike) -> None:
    if not is_folder(folder):
        raise DatasetError(f"{folder} {'is not a folder' if Path(folder).exists() else 'does not exist'}.")
