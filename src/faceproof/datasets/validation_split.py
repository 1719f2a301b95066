"""The fixed validation split, on which recipes and settings are chosen, and which training must never see."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from faceproof.media.discovery import find_media

_SIZES = {"london": 30, "utkface": 1000, "textures": 40}  # people for the London Set, else files


def validation_files(data: Path, name: str) -> list[Path]:
    """Return the validation files of the set in `data / name`. They are chosen by name, so are the same everywhere."""
    files = [Path(path) for path in find_media(data / name)]
    keys = [path.stem.partition("_")[0] if name == "london" else path.stem for path in files]
    chosen = validation_keys(keys, name)
    return [path for path, key in zip(files, keys, strict=True) if key in chosen]


def validation_keys(keys: Iterable[str], name: str) -> set[str]:
    """Return those of the set's people or file names that belong to the validation split."""
    return set(sorted(set(keys), key=lambda key: hashlib.sha256(key.encode()).digest())[: _SIZES[name]])
