"""MegaFace with FaceScrub probes, with the lists of its own kit or of InsightFace."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import path_parts, report_missing
from faceproof.datasets.tables import Protocol, Samples
from faceproof.errors import DatasetError, MediaError
from faceproof.media.images import read_image
from faceproof.storage.text import read_text
from faceproof.storage.text_tables import MAX_LIST_BYTES, identities_in, is_photo_name, unexpected

_SETS = ("facescrub", "megaface")
_LIST_FOLDERS = (".", "data", "templatelists", "devkit/templatelists")


def is_megaface(folder: Path) -> bool:
    return any(_lists(folder, name) for name in _SETS)


def read_megaface(folder: Path) -> list[Protocol]:
    """With noise lists, first the refined protocol, and then the original.

    As in InsightFace's scripts, it leaves noisy distractors out and replaces a noisy probe by its person's mean.
    """
    paths: list[str] = []
    identities: list[str] = []
    noisy: list[bool] = []
    for name in _SETS:
        if not (lists := _lists(folder, name)):
            raise DatasetError(
                f"{folder} has no list of {name} photos, such as {name}_lst or {name}_features_list.json."
            )
        listing = _usual_list(lists, name)
        names, people = _read_list(listing)
        root = _image_folder(folder, name, names, listing)
        own = [os.path.join(root, relative) for relative in names]  # noqa: PTH118 (a million of them)
        report_missing([path for path in own if not os.path.isfile(path)], len(own), listing, root)  # noqa: PTH113
        noise = {_noise_key(name, line) for file in _lists(folder, name, noise=True) for line in _read_list(file)[0]}
        noisy += [_noise_key(name, relative) in noise for relative in names]
        if name == "facescrub":
            probes, probe_list = len(own), str(listing)
            identities += people or ["".join(path_parts(relative)[-2:-1]) for relative in names]
        else:
            identities += [f"distractor {row}" for row in range(len(own))]
        paths += own

    samples = Samples(paths, identities, str(folder), template="arcface" if _is_crop(paths[0]) else None)
    rows, clean = np.arange(len(paths)), ~np.array(noisy)
    original = Protocol(folder.resolve().name, "MegaFace", samples, list_file=probe_list)
    original = replace(original, probes=rows[:probes], distractors=rows[probes:])
    sought = [identities[row] for row in rows[:probes] if clean[row]]
    refined = replace(
        original,
        probes=rows[clean & (rows < probes)],
        noisy_probes=np.flatnonzero(~clean[:probes] & np.isin(identities[:probes], sought)),
        distractors=rows[clean & (rows >= probes)],
    )
    if len(set(sought)) == len(sought) or not clean[probes:].any():
        raise DatasetError(f"{folder} has no distractor, or no probe person with two photos.")
    return [original] if clean.all() else [replace(refined, variant="refined"), replace(original, variant="original")]


def _lists(folder: Path, name: str, *, noise: bool = False) -> list[Path]:
    files = (file for place in _LIST_FOLDERS for file in (folder / place).glob(f"{name}_*") if file.is_file())
    if noise:
        return sorted(file for file in files if "noise" in file.name)
    return sorted(file for file in files if "noise" not in file.name and ("lst" in file.name or "list" in file.name))


def _usual_list(lists: list[Path], name: str) -> Path:
    """InsightFace's list, or else the kit's. `facescrub_lst_all` holds all of FaceScrub, not the benchmark's probes.

    The kit has a list for each number of distractors, of which the longest is taken.
    """

    def preference(file: Path) -> tuple[bool, ...]:
        return file.stem == f"{name}_lst", file.name.startswith(f"{name}_features_list"), file.suffix == ".json"

    return max(lists, key=lambda file: (preference(file), file.stat().st_size))


def _read_list(file: Path) -> tuple[list[str], list[str]]:
    """The paths, and the people if the list names them."""
    text = read_text(file, limit=MAX_LIST_BYTES, error=DatasetError)
    if ".json" not in file.name.lower() and not text.lstrip().startswith("{"):
        return _listed_paths(text, file), []
    try:
        listed = json.loads(text)
        paths, people = [path.replace("\\", "/") for path in listed["path"]], list(map(str, listed.get("id") or []))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DatasetError(f"{file} is not JSON with a `path` array ({type(error).__name__}: {error}).") from error
    if people and len(people) != len(paths):
        raise DatasetError(f"{file} has {len(paths)} paths and {len(people)} ids. They must go row for row.")
    return paths, identities_in(people, file)


def _listed_paths(text: str, file: Path) -> list[str]:
    """A path on each line. A noise list may put another cell and a tab before it."""
    paths: list[str] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            cells = line.split("\t")
            paths.append(cells[min(1, len(cells) - 1)].replace("\\", "/"))
            last = (number, [line])
    if paths and is_photo_name(paths[0]) and not is_photo_name(paths[-1]):
        raise unexpected(file, last, "the path of a photo; is the list cut off?")
    return paths


def _image_folder(folder: Path, name: str, names: list[str], listing: Path) -> Path:
    """The folder, up to three deep, that the list's paths start from."""
    if not names:
        raise DatasetError(f"{listing} names no photos.")
    for pattern in ("", "*/", "*/*/", "*/*/*/"):
        for place in (
            sorted(folder.glob(pattern), key=lambda path: name not in path.name.lower()) if pattern else [folder]
        ):
            if any((place / relative).is_file() for relative in names[:5]):
                return place
    raise DatasetError(f"{listing} names {names[0]}, which is nowhere under {folder}. Expected it in {name}_images.")


def _noise_key(name: str, path: str) -> tuple[str, ...]:
    """InsightFace lists noisy probes by file name, and noisy distractors by path."""
    return path_parts(path.rpartition(".")[0] or path)[-1 if name == "facescrub" else -3 :]


def _is_crop(path: str) -> bool:
    try:
        return read_image(path).shape[:2] == (112, 112)
    except MediaError:
        return False
