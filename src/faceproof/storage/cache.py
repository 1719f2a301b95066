"""The folder for what can be made again, and the locks that keep running jobs and `clear_cache` apart."""

import hashlib
import os
import secrets
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from faceproof.errors import OutputError


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("FACEPROOF_CACHE") or user_cache_path("faceproof")).absolute()


@contextmanager
def filling_cache(lock: Path, what: str) -> Iterator[None]:
    """Other processes wait meanwhile."""
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            yield
    except OSError as error:
        raise OutputError(
            f"The {what} cannot be kept in {lock.parent}: {error.strerror}. Set FACEPROOF_CACHE to another folder."
        ) from error


def cache_lock(name: str) -> BaseFileLock:
    """A lock among our own files, as the cache folder may be one that holds the user's too."""
    _locks_folder().mkdir(parents=True, exist_ok=True)
    return FileLock(_locks_folder() / f"{name}.lock", thread_local=False)


class Lease:
    """Keeps an entry of the cache from being erased, for as long as this object and its process live."""

    def __init__(self, entry: Path) -> None:
        with cache_lock("erasing"):
            lock = cache_lock(f"{_lease_name(entry)}-{secrets.token_hex(8)}")
            lock.acquire()
        weakref.finalize(self, _release, lock, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a worker's copy relies on the lease of the process that sent it


_leases = weakref.WeakValueDictionary[Path, Lease]()


def lease(entry: Path) -> Lease | None:
    """Take it before the entry is read or written. None for a path outside the cache, or a cache that is read-only."""
    if entry.parent.parent != cache_folder():
        return None
    try:
        return _leases.get(entry) or _leases.setdefault(entry, Lease(entry))
    except OSError:
        return None


def is_leased(entry: Path) -> bool:
    """The caller holds `cache_lock("erasing")`, so that no job takes a lease meanwhile."""
    for file in _locks_folder().glob(f"{_lease_name(entry)}-*.lock"):
        try:
            with FileLock(file, timeout=0):
                pass
        except (Timeout, PermissionError):
            return True
        file.unlink(missing_ok=True)  # its holder was killed
    return False


def _locks_folder() -> Path:
    return cache_folder() / ".faceproof-locks"


def _lease_name(entry: Path) -> str:
    return hashlib.sha256(os.fsencode(f"{entry.parent.name}/{entry.name}")).hexdigest()[:16]


def _release(lock: BaseFileLock, holder: int) -> None:
    if os.getpid() == holder:  # a forked child shares the lock with its parent
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
