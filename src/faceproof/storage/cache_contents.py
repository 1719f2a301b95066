"""Show and erase what the cache folder holds of people.

That folder may be one of the user's own, so a file counts only if its place and its name are ones that we give.
"""

import gc
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from faceproof.errors import OutputError
from faceproof.media.images import is_image_file
from faceproof.storage.cache import cache_folder, cache_lock, is_leased
from faceproof.storage.journal import is_journal
from faceproof.storage.temporary import TEMPORARY_NAME, is_abandoned
from faceproof.training.crop_cache import CROP_FILES

_HASH = "[0-9a-f]{16}"
_FOLDERS = ("crops", "pictures", "interrupted", "studies")
# The checkpoint goes last, as a run's folder that has the other files without it is refused.
_RUN_FILES = ("model.onnx", "failures.csv", "recipe.toml", "log.csv", "curves.png", "checkpoint.safetensors")


@dataclass(frozen=True)
class CacheEntry:
    """One set of crops, targets, pictures, one journal, one study's run, or one killed job's temporary file."""

    kind: str
    path: Path
    bytes: int
    readable_by_others: bool


@dataclass(frozen=True)
class CacheContents:
    """After `clear_cache`, `entries` are those that running jobs still use. `links` were not followed."""

    folder: Path
    entries: list[CacheEntry]
    links: list[Path]
    erased: list[CacheEntry] = field(default_factory=list)


def cache_contents() -> CacheContents:
    """List the crops, pictures, embeddings and trained weights in the cache folder. Nothing is changed."""
    links = [path for path in map(cache_folder().joinpath, _FOLDERS) if path.is_symlink()]
    entries = [_described(*found) for found in _find_entries()]
    return CacheContents(cache_folder(), entries, links)


def clear_cache() -> CacheContents:
    """Erase what `cache_contents` lists, but for what running jobs use. Converted models and studies' figures stay."""
    before, erased, in_use = cache_contents(), [], []
    if not before.entries:
        return before
    gc.collect()  # a finished job of this process may still hold its lease, in a reference cycle
    try:
        with cache_lock("erasing"):
            for kind, path, files in _find_entries():
                entry = _described(kind, path, files)
                if is_leased(path):
                    in_use.append(entry)
                    continue
                for file in files:
                    file.unlink(missing_ok=True)
                with suppress(OSError):  # it is a file, or a folder that holds something else too
                    path.rmdir()
                erased.append(entry)
    except OSError as error:
        raise OutputError(f"The cache cannot be cleared: {error.filename}: {error.strerror}.") from error
    return CacheContents(before.folder, in_use, before.links, erased)


def _find_entries() -> Iterator[tuple[str, Path, list[Path]]]:
    """Each entry's kind, its path, and its files in the order in which to erase them."""
    for folder in _FOLDERS:
        for path in _children(cache_folder() / folder):
            kind, candidates = _recognised(path)
            if files := [file for file in candidates if file.is_file() and not file.is_symlink()]:
                yield kind, path, files


def _recognised(path: Path) -> tuple[str, list[Path]]:
    name, lock = f"{path.parent.name}/{path.name}", path.with_suffix(".lock")
    if re.fullmatch(f"crops/(single-use-)?{_HASH}", name) and (path / "index").exists():
        return "crops", [path / file for file in CROP_FILES]
    if re.fullmatch(rf"crops/targets-{_HASH}\.npy", name) and path.is_file():
        return "targets", [path, lock]
    if re.fullmatch(f"pictures/{_HASH}", name) and path.is_file() and (lock.exists() or not is_image_file(path)):
        return "pictures", [path, lock]
    if re.fullmatch(rf"interrupted/{_HASH}\.sqlite", name) and is_journal(path):
        return "journal", [Path(f"{path}-journal"), path]
    if re.fullmatch(f"studies/{_HASH}", name):
        leftovers = [file for file in _children(path) if TEMPORARY_NAME.fullmatch(file.name)]
        is_run = (path / _RUN_FILES[-1]).exists()
        return "study run", leftovers + ([path / file for file in _RUN_FILES] if is_run else [])
    parts = TEMPORARY_NAME.fullmatch(path.name)
    with suppress(FileNotFoundError):  # its writer has just finished
        if parts and (parts["process"] is None or is_abandoned(path)):
            return "temporary file", [path]
    return "", []


def _children(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.is_symlink())


def _described(kind: str, path: Path, files: list[Path]) -> CacheEntry:
    size, is_exposed = 0, False
    for file in files:
        with suppress(FileNotFoundError):  # a job has just finished with it
            status = file.stat()
            size += status.st_size
            is_harmless = not status.st_size or file.name in ("recipe.toml", "log.csv", "curves.png")
            is_exposed |= not is_harmless and bool(status.st_mode & (stat.S_IRGRP | stat.S_IROTH))
    return CacheEntry(kind, path, size, is_exposed)
