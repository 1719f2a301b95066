"""Write files atomically."""

import csv
import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from faceproof.errors import OutputError

PathLike = str | os.PathLike[str]

TEMPORARY_SUFFIX = ".tmp"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends well, and vanishes if not."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def check_writable(path: PathLike) -> None:
    """Refuse an output file now, and not after the work that was to fill it."""
    target = Path(path).absolute()
    if target.is_dir():
        raise OutputError(f"{path} is a folder. Name a file to write.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not takes_files(folder):
        raise OutputError(f"{path} cannot be written: {folder} is not a folder that you may write to.")


def takes_files(folder: Path) -> bool:
    """By trying, as Windows calls every folder writable."""
    try:
        (trial := folder / f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}").touch(exist_ok=False)
        trial.unlink(missing_ok=True)
    except OSError:
        return False
    return True


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make a run's folder, and keep other runs out of it."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def remove_leftovers(folder: Path, *, nested: bool) -> None:
    """What `atomic_path` was writing when its process was killed."""
    for leftover in folder.glob(f"{'**/' * nested}.{16 * '[0-9a-f]'}{TEMPORARY_SUFFIX}"):
        leftover.unlink()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        atomic_path(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
