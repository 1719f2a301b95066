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
from faceproof.storage.cache import RELEASED_CROP_FILES, cache_folder, cache_lock, is_leased
from faceproof.storage.files import first_bytes
from faceproof.storage.records import is_store, rollback_file
from faceproof.storage.temporary import TEMPORARY_NAME, is_abandoned

_HASH = "[0-9a-f]{16}"
_FOLDERS = ("crops", "pictures", "interrupted", "studies")
_STORE_KINDS = {
    "crops/": "crops",
    "crops/single-use-": "crops",
    "crops/targets-": "targets",
    "pictures/": "pictures",
    "interrupted/": "journal",
}
# The checkpoint goes last, as a run's folder that has the other files without it is refused.
_RUN_FILES = ("model.onnx", "failures.csv", "recipe.toml", "log.csv", "curves.png", "checkpoint.safetensors")
_FILES_WITHOUT_PEOPLE = ("recipe.toml", "log.csv", "curves.png")
_PHOTO_HEADER = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF|II\*\0|MM\0\*|BM.{4}\0{4}|P[1-6]\s|.{4}(ftyp|jP  )", re.DOTALL
)


@dataclass(frozen=True)
class CacheEntry:
    """One thing that the cache holds of people.

    Attributes:
        kind: "crops", "targets" (embeddings for hardening), "pictures", "journal", "study run" or "temporary file".
        path: Its file or folder.
        bytes: The size of its files together.
        readable_by_others: Whether other users may read any of its files that show people.
    """

    kind: str
    path: Path
    bytes: int
    readable_by_others: bool


@dataclass(frozen=True)
class CacheContents:
    """The result of `cache_contents` and `clear_cache`.

    Attributes:
        folder: The cache folder, which the environment variable FACEPROOF_CACHE sets.
        entries: What the cache holds. After `clear_cache`, these are the entries that running jobs still use.
        links: Symbolic links in place of the cache's sub-folders. What lies behind them is neither listed nor erased.
        erased: What `clear_cache` erased.
    """

    folder: Path
    entries: list[CacheEntry]
    links: list[Path]
    erased: list[CacheEntry] = field(default_factory=list)


def cache_contents() -> CacheContents:
    """List the crops, pictures, embeddings and trained weights in the cache folder. Nothing is changed.

    Returns:
        The folder and its entries.

    Example:
        >>> megabytes = sum(entry.bytes for entry in faceproof.cache_contents().entries) / 1e6
    """
    links = [path for path in map(cache_folder().joinpath, _FOLDERS) if path.is_symlink()]
    return CacheContents(cache_folder(), [entry for entry, _ in _find_entries()], links)


def clear_cache() -> CacheContents:
    """Erase what `cache_contents` lists, except what running jobs use. Converted models and studies' figures stay.

    Returns:
        What was erased, and as `entries` what is still in use.

    Raises:
        OutputError: A file cannot be deleted.
    """
    before = cache_contents()
    if not before.entries:
        return before
    gc.collect()  # A finished job of this process may still hold its lease, in a reference cycle.
    erased, in_use = [], []
    try:
        with cache_lock("erasing"):
            for entry, files in _find_entries():
                if is_leased(entry.path):
                    in_use.append(entry)
                    continue
                for file in files:
                    file.unlink(missing_ok=True)
                with suppress(OSError):  # The entry is a file, or a folder that also holds something else.
                    entry.path.rmdir()
                erased.append(entry)
    except OSError as error:
        raise OutputError(f"The cache cannot be cleared: {error.filename}: {error.strerror}.") from error
    return CacheContents(before.folder, in_use, before.links, erased)


def _find_entries() -> Iterator[tuple[CacheEntry, list[Path]]]:
    """Yield each entry, and its files in the order in which to erase them."""
    for folder in _FOLDERS:
        for path in _children(cache_folder() / folder):
            kind, candidates = _kind_and_files(path)
            if files := [file for file in candidates if file.is_file() and not file.is_symlink()]:
                yield _describe(kind, path, files), files


def _kind_and_files(path: Path) -> tuple[str, list[Path]]:
    name = f"{path.parent.name}/{path.name}"
    store = re.fullmatch(rf"(.+){_HASH}\.sqlite", name)
    if store and store[1] in _STORE_KINDS and is_store(path):
        return _STORE_KINDS[store[1]], [rollback_file(path), path]
    if re.fullmatch(f"studies/{_HASH}", name):
        files = [file for file in _children(path) if TEMPORARY_NAME.fullmatch(file.name)]
        if (path / "checkpoint.safetensors").exists():
            files += [path / file for file in _RUN_FILES]
        return "study run", files
    temporary = TEMPORARY_NAME.fullmatch(path.name)
    with suppress(FileNotFoundError):  # Its writer has just finished.
        if temporary and (temporary["process"] is None or is_abandoned(path)):
            return "temporary file", [path]
    return _released_kind_and_files(path, name)


def _released_kind_and_files(path: Path, name: str) -> tuple[str, list[Path]]:
    """Recognise the layouts of version 0.1.0. It kept pictures as bare pixels, so a photo there is the user's."""
    lock = path.with_suffix(".lock")
    if re.fullmatch(f"crops/{_HASH}", name) and (path / "index").exists():
        return "crops", [path / file for file in RELEASED_CROP_FILES]
    if re.fullmatch(rf"crops/targets-{_HASH}\.npy", name) and path.is_file():
        return "targets", [path, lock]
    is_pictures = re.fullmatch(f"pictures/{_HASH}", name) and path.is_file()
    if is_pictures and (lock.exists() or not _PHOTO_HEADER.match(first_bytes(path, 16))):
        return "pictures", [path, lock]
    return "", []


def _children(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.is_symlink())


def _describe(kind: str, path: Path, files: list[Path]) -> CacheEntry:
    size = 0
    is_exposed = False
    for file in files:
        with suppress(FileNotFoundError):  # A job has just finished with it.
            status = file.stat()
            size += status.st_size
            shows_people = status.st_size > 0 and file.name not in _FILES_WITHOUT_PEOPLE
            if shows_people and status.st_mode & (stat.S_IRGRP | stat.S_IROTH):
                is_exposed = True
    return CacheEntry(kind, path, size, is_exposed)
