"""Hidden temporary files, and the removal of those that a killed process left.

A file's name says which process writes it. Locks would not do: network file systems ignore them, or enforce them
against the writer's own second handle.
"""

import hashlib
import os
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

# The second form is that of version 0.1.0, which does not name the writer.
TEMPORARY_NAME = re.compile(r"\.(?:faceproof-(?P<host>[0-9a-f]{8})-(?P<process>[0-9]{1,9})-)?[0-9a-f]{16}\.tmp")

_STALE_SECONDS = 3600  # A writer on another machine is taken for dead when its file is this old.
_ENTRIES_PER_WRITE = 100  # A folder of N entries is listed only at every (N / 100)th write.

_being_written: set[str] = set()
_writes_until_listing: dict[Path, int] = {}


@contextmanager
def temporary_file(folder: Path, mode: int) -> Iterator[Path]:
    """Yield a new empty file with this mode, less the umask. It is removed afterwards, unless it was renamed."""
    path = folder / f".faceproof-{_host()}-{os.getpid()}-{secrets.token_hex(8)}.tmp"
    _being_written.add(path.name)
    try:
        path.touch(mode, exist_ok=False)
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        _being_written.discard(path.name)


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files of dead writers. It is cheap enough to call before every write."""
    if writes := _writes_until_listing.pop(folder, 0):
        _writes_until_listing[folder] = writes - 1
        return
    try:
        names = os.listdir(folder)  # noqa: PTH208 (several times faster)
    except OSError:
        return
    for name in filter(TEMPORARY_NAME.fullmatch, names):
        with suppress(OSError):
            if is_abandoned(folder / name):
                (folder / name).unlink()
    if len(names) >= _ENTRIES_PER_WRITE:
        _writes_until_listing[folder] = len(names) // _ENTRIES_PER_WRITE


def is_abandoned(path: Path) -> bool:
    """Whether this is one of our temporary files, and nobody is writing it."""
    parts = TEMPORARY_NAME.fullmatch(path.name)
    if parts is None or path.is_symlink() or not path.is_file():
        return False
    if parts["host"] != _host() or os.name != "posix":
        return time.time() - path.stat().st_mtime > _STALE_SECONDS
    if int(parts["process"]) == os.getpid():  # A restarted container gives out the same number again.
        return path.name not in _being_written
    try:
        os.kill(int(parts["process"]), 0)  # Signal 0 only asks whether the process exists.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _host() -> str:
    """Identify the machine or container within which a process number has its meaning."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(os.fsencode(socket.gethostname() + namespace)).hexdigest()[:8]
