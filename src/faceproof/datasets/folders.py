"""Folders of photos: one per person, unlabelled, or as Extended Yale B, the London Set and RFW come."""

import math
import os
import re
import unicodedata
import warnings
from pathlib import Path

import numpy as np

from faceproof.datasets.tables import Protocol, Samples
from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.media.discovery import is_folder, labelled_media
from faceproof.storage.files import PathLike

RFW_GROUPS = ("African", "Asian", "Caucasian", "Indian")
_YALE_FILE = re.compile(r"yaleB\d+_P\d+A([+-]\d+)E([+-]\d+)")
_YALE_SUBSETS = (12, 25, 52, 77)  # the angles from the camera that part the five subsets of Georghiades et al.
_LONDON_FOLDER = re.compile(r"(neutral|smiling)_(front|(?:left|right)_(?:3quarter|profile))")


def read_folder(folder: PathLike) -> Protocol:
    check_folder(folder)
    name, root = Path(folder).resolve().name, os.fspath(folder)
    labelled, loose = labelled_media(folder)
    if not labelled:
        if not loose:
            raise DatasetError(f"{folder} holds no photos. Expected photos, a folder for each person, or a benchmark.")
        return Protocol(name, "unlabelled photos", Samples(loose, root=root))
    if loose:
        message = f"{len(loose)} files such as {loose[0]} are in no person's folder, and are left out."
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    if all(_LONDON_FOLDER.fullmatch(sub_folder) for sub_folder, _ in labelled):
        return Protocol(name, "London Set", _london(labelled, root))
    if all(sub_folder.startswith("yaleB") for sub_folder, _ in labelled) and len(yale := _yale(labelled, root)):
        return Protocol(name, "Extended Yale B", yale)
    groups = {sub_folder for sub_folder, _ in labelled}
    if len(groups) > 1 and groups <= set(RFW_GROUPS):
        return _grouped(name, labelled, root)
    identities = [unicodedata.normalize("NFC", person) for person, _ in labelled]
    return Protocol(name, "a folder per person", Samples([path for _, path in labelled], identities, root))


def check_folder(folder: PathLike) -> None:
    if not is_folder(folder):
        raise DatasetError(f"{folder} {'is not a folder' if Path(folder).exists() else 'does not exist'}.")


def _grouped(name: str, labelled: list[tuple[str, str]], root: str) -> Protocol:
    """RFW's GROUP/PERSON/ folders. Its training part has groups without folders for people."""
    groups, paths = [group for group, _ in labelled], [path for _, path in labelled]
    parts = [Path(path).relative_to(root).parts for path in paths]
    if min(map(len, parts)) < 3:
        return Protocol(name, "unlabelled photos", Samples(paths, None, root, {"group": groups}))
    return Protocol(name, "RFW", Samples(paths, [own[1] for own in parts], root, {"group": groups}))


def _london(labelled: list[tuple[str, str]], root: str) -> Samples:
    """Its folders are views, and a file's name begins with the person. The neutral front view is the reference."""
    expressions, _, views = zip(*(sub_folder.partition("_") for sub_folder, _ in labelled), strict=True)
    paths = [path for _, path in labelled]
    front = np.array([sub_folder == "neutral_front" for sub_folder, _ in labelled])
    columns = {"view": list(views), "expression": list(expressions)}
    people = [Path(path).stem.partition("_")[0] for path in paths]
    return Samples(paths, people, root, columns, front if front.any() and not front.all() else None)


def _yale(labelled: list[tuple[str, str]], root: str) -> Samples:
    """Without the ambient shots. The frontal light is the reference."""
    shots = [(person, path, match) for person, path in labelled if (match := _YALE_FILE.fullmatch(Path(path).stem))]
    lights = np.array([(int(match[1]), int(match[2])) for _, _, match in shots]).reshape(-1, 2)
    angles = np.degrees(np.arccos(np.cos(np.radians(lights)).prod(axis=1)))
    edges = [0, *_YALE_SUBSETS, 180]
    subsets = np.searchsorted(_YALE_SUBSETS, [math.floor(angle + 1e-6) for angle in angles])
    columns = {
        "light": [f"{edges[subset]} to {edges[subset + 1]}°" for subset in subsets],
        "azimuth": [str(azimuth) for azimuth in lights[:, 0]],
        "elevation": [str(elevation) for elevation in lights[:, 1]],
    }
    front = angles == 0
    is_reference = front if front.any() and not front.all() else None
    return Samples([path for _, path, _ in shots], [person for person, _, _ in shots], root, columns, is_reference)
