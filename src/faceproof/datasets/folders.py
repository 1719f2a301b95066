"""Read folders of photos without a list: one for each person, unlabelled, Extended Yale B, the London Set or RFW."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from faceproof.datasets.protocols import Protocol, Request, Samples
from faceproof.errors import DatasetError, warn
from faceproof.media.discovery import is_folder, labelled_media
from faceproof.storage.files import PathLike

RFW_GROUPS = ("African", "Asian", "Caucasian", "Indian")
RFW_TEST_FOLDERS = (".", "test", "images/test")
_YALE_FILE = re.compile(r"yaleB\d+_P\d+A([+-]\d+)E([+-]\d+)")
_YALE_SUBSETS = (12, 25, 52, 77)  # the light's angles from the camera, in degrees, that separate the five subsets
_LONDON_FOLDER = re.compile(r"(neutral|smiling)_(front|(?:left|right)_(?:3quarter|profile))")


def read_folder(request: Request) -> list[Protocol]:
    """Take the sub-folders for people, unless their names are those of a known set."""
    folder, name = os.fspath(request.data), request.path.resolve().name
    labelled, loose = labelled_media(folder)
    if not labelled:
        if not loose:
            raise DatasetError(f"{folder} holds no photos. Expected photos, a folder for each person, or a benchmark.")
        return [Protocol(name, "unlabelled photos", Samples(loose, root=folder))]
    if loose:
        warn(f"{len(loose)} files such as {loose[0]} are in no person's folder, and are left out.")
    sub_folders = {sub_folder for sub_folder, _ in labelled}
    if all(map(_LONDON_FOLDER.fullmatch, sub_folders)):
        return [Protocol(name, "London Set", _london(labelled, folder))]
    if all(person.startswith("yaleB") for person in sub_folders) and len(yale := _yale(labelled, folder)):
        return [Protocol(name, "Extended Yale B", yale)]
    if len(sub_folders) > 1 and sub_folders <= set(RFW_GROUPS):
        samples = rfw_samples(labelled, folder)
        return [Protocol(name, "RFW" if samples.identities else "unlabelled photos", samples)]
    identities = [unicodedata.normalize("NFC", person) for person, _ in labelled]
    return [Protocol(name, "a folder per person", Samples([path for _, path in labelled], identities, folder))]


def check_folder(folder: PathLike) -> None:
    if not is_folder(folder):
        raise DatasetError(f"{folder} {'is not a folder' if Path(folder).exists() else 'does not exist'}.")


def rfw_group_folder(folder: Path, pair_list: Path) -> Path | None:
    """Return the folder of the RFW group that a pair list is named after, if there is one.

    Some people are in two groups, with different photos under the same names, so only that folder may be searched.
    """
    group = pair_list.stem.partition("_")[0]
    places = [folder / group, *(folder / place / "data" / group for place in RFW_TEST_FOLDERS)]
    return next(filter(is_folder, places), None) if group in RFW_GROUPS else None


def rfw_samples(labelled: list[tuple[str, str]], root: str) -> Samples:
    """Read (group, path) pairs. RFW's test part has GROUP/PERSON/ folders, and its training part has no people."""
    paths = [path for _, path in labelled]
    parts = [Path(path).relative_to(root).parts for path in paths]
    people = [person for _, person, *_ in parts] if all(len(names) >= 3 for names in parts) else None
    return Samples(paths, people, root, {"group": [group for group, _ in labelled]})


def _london(labelled: list[tuple[str, str]], root: str) -> Samples:
    """The folders are views, and a file's name begins with the person. The neutral front view is the reference."""
    expressions, _, views = zip(*(sub_folder.partition("_") for sub_folder, _ in labelled), strict=True)
    paths = [path for _, path in labelled]
    front = np.array([sub_folder == "neutral_front" for sub_folder, _ in labelled])
    columns = {"view": list(views), "expression": list(expressions)}
    people = [Path(path).stem.partition("_")[0] for path in paths]
    return Samples(paths, people, root, columns, _as_references(front))


def _as_references(mask: np.ndarray) -> np.ndarray | None:
    """A set has roles only if it has both references and probes."""
    return mask if mask.any() and not mask.all() else None


def _yale(labelled: list[tuple[str, str]], root: str) -> Samples:
    """The photos in ambient light are left out. The photo in frontal light is the reference."""
    photos = [(person, path, match) for person, path in labelled if (match := _YALE_FILE.fullmatch(Path(path).stem))]
    lights = np.array([(int(match[1]), int(match[2])) for _, _, match in photos]).reshape(-1, 2)
    angles = np.degrees(np.arccos(np.cos(np.radians(lights)).prod(axis=1)))
    edges = [0, *_YALE_SUBSETS, 180]
    subsets = np.searchsorted(_YALE_SUBSETS, np.floor(angles + 1e-6))
    columns = {
        "light": [f"{edges[subset]} to {edges[subset + 1]}°" for subset in subsets],
        "azimuth": [str(azimuth) for azimuth in lights[:, 0]],
        "elevation": [str(elevation) for elevation in lights[:, 1]],
    }
    is_reference = _as_references(angles == 0)
    return Samples([path for _, path, _ in photos], [person for person, _, _ in photos], root, columns, is_reference)
