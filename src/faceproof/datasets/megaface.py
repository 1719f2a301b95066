"""Read MegaFace with FaceScrub probes, from the lists of its development kit or those of InsightFace."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from faceproof.datasets.file_index import path_parts, report_missing
from faceproof.datasets.protocols import Protocol, Request, Samples
from faceproof.errors import DatasetError, MediaError
from faceproof.media.images import read_image
from faceproof.storage.text import read_text
from faceproof.storage.text_tables import MAX_LIST_BYTES, identities_in, is_photo_name, unexpected

_PROBES, _DISTRACTORS = "facescrub", "megaface"  # The names of their lists begin with these.
_LIST_FOLDERS = (".", "data", "templatelists", "devkit/templatelists")


@dataclass(frozen=True)
class _Photos:
    list_file: Path
    paths: list[str]
    people: list[str]
    is_noisy: np.ndarray


def is_megaface(request: Request) -> bool:
    return any(_lists(request.path, name) for name in (_PROBES, _DISTRACTORS))


def read_megaface(request: Request) -> list[Protocol]:
    """Return the original protocol, preceded by the refined one if there are lists of mislabelled photos.

    As in InsightFace's scripts, the refined protocol leaves noisy distractors out, and replaces a noisy probe by
    its person's mean.
    """
    folder = request.path
    probes, distractors = _read_photos(folder, _PROBES), _read_photos(folder, _DISTRACTORS)
    clean_people = [person for person, is_noisy in zip(probes.people, probes.is_noisy, strict=True) if not is_noisy]
    if len(set(clean_people)) == len(clean_people) or distractors.is_noisy.all():
        raise DatasetError(f"{folder} has no distractor, or no probe person with two photos.")

    paths = probes.paths + distractors.paths
    template = "arcface" if _is_crop(paths[0]) else None
    samples = Samples(paths, probes.people + distractors.people, str(folder), template=template)
    probe_rows, distractor_rows = np.split(np.arange(len(paths)), [len(probes.paths)])
    original = Protocol(folder.resolve().name, "MegaFace", samples, list_file=str(probes.list_file))
    original = replace(original, probes=probe_rows, distractors=distractor_rows)
    if not probes.is_noisy.any() and not distractors.is_noisy.any():
        return [original]
    refined = replace(
        original,
        variant="refined",
        probes=probe_rows[~probes.is_noisy],
        noisy_probes=probe_rows[probes.is_noisy & np.isin(probes.people, clean_people)],
        distractors=distractor_rows[~distractors.is_noisy],
    )
    return [refined, replace(original, variant="original")]


def _read_photos(folder: Path, name: str) -> _Photos:
    lists = _lists(folder, name)
    if not lists:
        raise DatasetError(f"{folder} has no list of {name} photos, such as {name}_lst or {name}_features_list.json.")
    listing = _usual_list(lists, name)
    names, people = _read_list(listing)
    root = _image_folder(folder, name, names, listing)
    paths = [os.path.join(root, relative) for relative in names]  # noqa: PTH118 (a million of them)
    report_missing([path for path in paths if not os.path.isfile(path)], len(paths), listing, root)  # noqa: PTH113
    if name == _DISTRACTORS:
        people = [f"distractor {row}" for row in range(len(paths))]
    elif not people:
        people = ["".join(path_parts(relative)[-2:-1]) for relative in names]
    noise = {_noise_key(name, line) for file in _lists(folder, name, noise=True) for line in _read_list(file)[0]}
    return _Photos(listing, paths, people, np.array([_noise_key(name, relative) in noise for relative in names]))


def _lists(folder: Path, name: str, *, noise: bool = False) -> list[Path]:
    files = (file for place in _LIST_FOLDERS for file in (folder / place).glob(f"{name}_*") if file.is_file())
    if noise:
        return sorted(file for file in files if "noise" in file.name)
    return sorted(file for file in files if "noise" not in file.name and ("lst" in file.name or "list" in file.name))


def _usual_list(lists: list[Path], name: str) -> Path:
    """Prefer InsightFace's list to the kit's. `facescrub_lst_all` holds all of FaceScrub, not the benchmark's probes.

    The kit has a list for each number of distractors, of which the longest is taken.
    """

    def preference(file: Path) -> tuple[bool, ...]:
        return file.stem == f"{name}_lst", file.name.startswith(f"{name}_features_list"), file.suffix == ".json"

    return max(lists, key=lambda file: (preference(file), file.stat().st_size))


def _read_list(file: Path) -> tuple[list[str], list[str]]:
    """Return the paths in a JSON or plain list, and their people if the list names them."""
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
    """Parse a list with a path on each line. A noise list may put another cell and a tab before the path."""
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
    """Find the folder, up to three levels down, that the list's paths start from."""
    if not names:
        raise DatasetError(f"{listing} names no photos.")
    for pattern in ("", "*/", "*/*/", "*/*/*/"):
        places = folder.glob(pattern) if pattern else [folder]
        for place in sorted(places, key=lambda path: name not in path.name.lower()):
            if any((place / relative).is_file() for relative in names[:5]):
                return place
    raise DatasetError(f"{listing} names {names[0]}, which is nowhere under {folder}. Expected it in {name}_images.")


def _noise_key(name: str, path: str) -> tuple[str, ...]:
    """InsightFace lists noisy probes by file name, and noisy distractors by path."""
    return path_parts(path.rpartition(".")[0] or path)[-1 if name == _PROBES else -3 :]


def _is_crop(path: str) -> bool:
    try:
        return read_image(path).shape[:2] == (112, 112)
    except MediaError:
        return False
