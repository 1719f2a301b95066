"""The folder for results that can be computed again, and the locks that keep running jobs and `clear_cache` apart."""

import math
import os
import secrets
import shutil
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from faceproof.errors import Failure, OutputError
from faceproof.storage.records import PAGE_BYTES, Record, RecordStore, fingerprint

RELEASED_CROP_FILES = ("pixels", "lock", "index")  # Version 0.1.0 kept each set of crops in a folder of these.


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("FACEPROOF_CACHE") or user_cache_path("faceproof")).absolute()


def cache_path(prefix: str, *inputs: object) -> Path:
    """Name a store in the cache after all that its records depend on. The prefix, such as "crops/", holds a folder."""
    return cache_folder() / f"{prefix}{fingerprint(*inputs).hex()[:16]}.sqlite"


class CachedStore(RecordStore, Generic[Record]):
    """A store in the cache folder, which computes the records that it lacks.

    After `fill`, `store[i]` is the record of the i-th key, and `rows[i]` is 0 if that key has none. From then on,
    `clear_cache` spares the store for as long as this object lives.
    """

    def __init__(self, path: Path, record_type: type[Record]) -> None:
        super().__init__(path)
        self._record_type = record_type
        self.rows = np.zeros(0, np.int64)

    def __getitem__(self, position: int) -> Record:
        return self.read(self.rows[position], self._record_type)

    def fill(
        self, keys: np.ndarray, compute: Callable[[list[int]], Iterable[Record | Failure]], record_bytes: int
    ) -> tuple[np.ndarray, list[Failure]]:
        """Add a record for each key that has none. Other processes that want to fill this store wait meanwhile.

        Args:
            keys: The keys, from `key_array` or `numbered_keys`.
            compute: Takes the positions of the missing keys, and yields a record or a `Failure` for each.
            record_bytes: The rough size of a record, so that a disk that is too small is noticed before the work.

        Returns:
            The digest of each key's record, and the failures. Those are not stored, as their cause may pass.
        """
        self._lease = lease(self.path)
        failures = []
        try:
            with cache_lock(_lock_name(self.path)):
                entries = self._find_or_discard(keys)
                if missing := np.flatnonzero(entries["row"] == 0).tolist():
                    _check_room(len(missing) * record_bytes)
                    failures = self._add_all(keys[missing], compute(missing))
                    entries = self.find(keys)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise OutputError(f"{self.path} cannot be kept: {cause}. Set FACEPROOF_CACHE to another folder.") from error
        self.rows = entries["row"].copy()
        return entries["digest"].copy(), failures

    def _add_all(self, keys: np.ndarray, results: Iterable[Record | Failure]) -> list[Failure]:
        failures = []
        try:
            for key, result in zip(keys, results, strict=True):
                if isinstance(result, Failure):
                    failures.append(result)
                else:
                    self.add(key, result)
        finally:
            self.commit()
        return failures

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


def _check_room(needed: int) -> None:
    free = shutil.disk_usage(cache_folder()).free
    if needed > free:
        raise OSError(f"it needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free")


def remove_unused_stores(prefix: str, *, unchanged_seconds: float = -math.inf, keep: Path | None = None) -> None:
    """Remove the stores that `cache_path` names with this prefix, unless a running job uses them."""
    for path in cache_folder().glob(f"{prefix}{16 * '[0-9a-f]'}.sqlite"):
        with suppress(OSError), cache_lock("erasing"):
            if path != keep and time.time() - path.stat().st_mtime > unchanged_seconds and not is_leased(path):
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
