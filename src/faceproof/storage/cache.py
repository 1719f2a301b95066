"""The folder for results that can be computed again, and the locks that keep running jobs and `clear_cache` apart."""

import os
import secrets
import shutil
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from faceproof.errors import Failure, OutputError
from faceproof.storage.records import PAGE_BYTES, RecordStore, fingerprint

HASH_GLOB = 16 * "[0-9a-f]"
RELEASED_CROP_FILES = ("pixels", "lock", "index")  # Version 0.1.0 kept each set of crops in a folder of these.


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("FACEPROOF_CACHE") or user_cache_path("faceproof")).absolute()


def cache_path(prefix: str, *inputs: object) -> Path:
    """Name a store in the cache after all that its records depend on. The prefix, such as "crops/", holds a folder."""
    return cache_folder() / f"{prefix}{fingerprint(*inputs).hex()[:16]}.sqlite"


class CachedStore(RecordStore):
    """A store in the cache folder, which computes the records that it lacks."""

    def fill(
        self, keys: np.ndarray, compute: Callable[[list[int]], Iterable[Any]], record_bytes: int
    ) -> tuple[np.ndarray, list[Failure]]:
        """Add a record for each key that has none. Other processes that want to fill this store wait meanwhile.

        From this call on, `clear_cache` spares the store for as long as this object lives.

        Args:
            keys: The keys, from `key_array`.
            compute: Takes the positions of the missing keys, and yields a record or a `Failure` for each.
            record_bytes: The rough size of a record, so that a disk that is too small is noticed before the work.

        Returns:
            The entry of each key, as `find` gives it, and the failures. Those are not stored, as their cause may pass.
        """
        self._lease = lease(self.path)
        failures = []
        try:
            with cache_lock(_lock_name(self.path)):
                entries = self._find_or_discard(keys)
                missing = np.flatnonzero(entries["row"] == 0).tolist()
                if not missing:
                    return entries, []
                self._check_room(len(missing) * record_bytes)
                try:
                    for position, record in zip(missing, compute(missing), strict=True):
                        if isinstance(record, Failure):
                            failures.append(record)
                        else:
                            self.add(keys[position], record)
                finally:
                    self.commit()
                return self.find(keys), failures
        except (OSError, sqlite3.Error) as error:
            raise self._cannot_keep(getattr(error, "strerror", error)) from error

    def _find_or_discard(self, keys: np.ndarray) -> np.ndarray:
        """Start again if the file is damaged. A kill never does that, but a copy of the cache may be cut short."""
        try:
            entries = self.find(keys)
            if not self.path.exists() or self.path.stat().st_size % PAGE_BYTES == 0:
                return entries
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
                raise
        self.remove()
        return self.find(keys)

    def _check_room(self, needed: int) -> None:
        free = shutil.disk_usage(cache_folder()).free
        if needed > free:
            raise self._cannot_keep(f"they need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")

    def _cannot_keep(self, cause: object) -> OutputError:
        folder = self.path.parent
        return OutputError(
            f"The {folder.name} cannot be kept in {folder}: {cause}. Set FACEPROOF_CACHE to another folder."
        )


def remove_unused_stores(pattern: str, *, unchanged_seconds: float | None = None, keep: Path | None = None) -> None:
    """Remove the stores whose paths in the cache match a glob pattern, unless a running job uses them."""
    for path in cache_folder().glob(pattern):
        with suppress(OSError), cache_lock("erasing"):
            is_old = unchanged_seconds is None or time.time() - path.stat().st_mtime > unchanged_seconds
            if is_old and path != keep and not is_leased(path):
                RecordStore(path).remove()


def cache_lock(name: str) -> BaseFileLock:
    """Make a lock in a hidden folder of our own, as the cache folder may also hold a user's files."""
    _locks_folder().mkdir(parents=True, exist_ok=True)
    return FileLock(_locks_folder() / f"{name}.lock", thread_local=False)


class Lease:
    """A lease keeps an entry of the cache from being erased, for as long as this object and its process live."""

    def __init__(self, entry: Path) -> None:
        with cache_lock("erasing"):
            lock = cache_lock(f"{_lock_name(entry)}-{secrets.token_hex(8)}")
            lock.acquire()
        weakref.finalize(self, _release, lock, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A worker's copy relies on the lease of the process that sent it.


_leases = weakref.WeakValueDictionary[Path, Lease]()


def lease(entry: Path) -> Lease | None:
    """Take a lease before an entry is read or written. A path outside the cache, or a read-only cache, gets None."""
    if entry.parent.parent != cache_folder():
        return None
    try:
        return _leases.get(entry) or _leases.setdefault(entry, Lease(entry))
    except OSError:
        return None


def is_leased(entry: Path) -> bool:
    """Whether a running job uses the entry. The caller holds `cache_lock("erasing")`, so none can start meanwhile."""
    for file in _locks_folder().glob(f"{_lock_name(entry)}-*.lock"):
        try:
            with FileLock(file, timeout=0):
                pass
        except (Timeout, PermissionError):
            return True
        file.unlink(missing_ok=True)  # Its holder was killed.
    return False


def _locks_folder() -> Path:
    return cache_folder() / ".faceproof-locks"


def _lock_name(entry: Path) -> str:
    return fingerprint(entry.parent.name, entry.name).hex()


def _release(lock: BaseFileLock, holder: int) -> None:
    if os.getpid() == holder:  # A forked child shares the lock with its parent.
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
