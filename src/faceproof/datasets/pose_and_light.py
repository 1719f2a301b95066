"""Read photos whose pose and light are known: a table with such columns, Multi-PIE, the London Set or Yale B."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Protocol, Samples
from faceproof.datasets.validation_split import validation_keys
from faceproof.errors import DatasetError
from faceproof.media.discovery import find_media, is_folder
from faceproof.storage.files import PathLike

MULTI_PIE = "Multi-PIE"
_MULTI_PIE_FILE = re.compile(r"(\d{3})_(\d\d)_(\d\d)_(\d{3})_(\d\d)")
_CAMERAS = ("110", "120", "090", "080", "130", "140", "051", "050", "041", "190", "200", "010", "240")  # 15° apart
_LONDON_YAWS = {"left_profile": -90, "left_3quarter": -45, "front": 0, "right_3quarter": 45, "right_profile": 90}


def read_posed(data: PathLike) -> Protocol:
    """Read a labelled set, and give the three published ones the columns `yaw` and `light`, in degrees.

    The people of the London Set who belong to the validation split are left out.
    """
    if photos := list(_multi_pie_photos(data)):
        return Protocol(MULTI_PIE, MULTI_PIE, _multi_pie(photos, os.fspath(data)))
    protocol = read_dataset(data, own_pairs=False)[0]
    samples, columns = protocol.samples, protocol.samples.columns
    if samples.identities is None or samples.embeddings is not None:
        raise DatasetError(
            f"{data} holds no photos with their people's names. Expected a CSV file with `path`, `identity` and a "
            "column for each axis, or a sub-folder for each person."
        )
    zeros = ["0"] * len(samples)
    if protocol.layout == "London Set":
        yaws = [str(_LONDON_YAWS[view]) for view in columns["view"]]
        held_out = validation_keys(samples.identities, "london")
        rows = [row for row, person in enumerate(samples.identities) if person not in held_out]
        samples = replace(samples, columns=columns | {"yaw": yaws, "light": zeros}).take(rows)
    elif protocol.layout == "Extended Yale B":
        lights = [str(-int(azimuth)) for azimuth in columns["azimuth"]]  # `light` is positive on the picture's right
        samples = replace(samples, columns=columns | {"yaw": zeros, "light": lights})
    return replace(protocol, samples=samples)


def is_multi_pie(data: PathLike) -> bool:
    return any(_multi_pie_photos(data))


def _multi_pie_photos(data: PathLike) -> Iterator[tuple[str, ...]]:
    """Yield each photo's path, subject, session, recording, camera and flash, except for the two overhead cameras."""
    for path in find_media(data) if is_folder(data) else ():
        if (match := _MULTI_PIE_FILE.fullmatch(Path(path).stem)) and match[4] in _CAMERAS:
            yield (path, *match.groups())


def _multi_pie(photos: list[tuple[str, ...]], root: str) -> Samples:
    """Flashes 1 to 13 stand by the cameras. The others are raised, or off, and have no `light`."""
    paths, people, sessions, recordings, cameras, flashes = map(list, zip(*photos, strict=True))
    columns = {"session": sessions, "recording": recordings, "camera": cameras, "flash": flashes}
    columns["yaw"] = [str(15 * _CAMERAS.index(camera) - 90) for camera in cameras]
    columns["light"] = [str(15 * (int(flash) - 7)) if 1 <= int(flash) <= 13 else "" for flash in flashes]
    return Samples(paths, people, root, columns)
