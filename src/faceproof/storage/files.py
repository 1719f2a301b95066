"""Write files atomically, for their owner alone, and never over a gallery or a model."""

import csv
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from faceproof.errors import OutputError
from faceproof.storage.temporary import TEMPORARY_NAME, remove_abandoned, temporary_file

PathLike = str | os.PathLike[str]

SQLITE_HEADER = b"SQLite format 3\0"
_ONNX_HEADER = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]")  # `ir_version` and the next tag
_OWNER_ONLY, _EVERYONE = 0o600, 0o666
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: PathLike, *, private: bool = True) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block ends well, and vanishes if not.

    Only its owner can read a `private` file. A file that holds nothing of people need not be private, and then
    follows the umask. In both cases the file gets no permission that the replaced one lacked.
    """
    try:
        target = Path(os.path.realpath(path))
        replaced = _check_replaceable(Path(path))
        make_folder(target.parent)
        remove_abandoned(target.parent)
        with temporary_file(target.parent, _OWNER_ONLY if private else _EVERYONE) as temporary:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if replaced is not None:
                is_same_group = replaced.st_gid == temporary.stat().st_gid
                _narrow_mode(temporary, replaced.st_mode if is_same_group else replaced.st_mode & ~stat.S_IRWXG)
            temporary.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error


def write_bytes(path: PathLike, content: bytes, *, private: bool = True) -> None:
    """Write a file atomically. `private` is explained at `atomic_path`."""
    with atomic_path(path, private=private) as temporary:
        temporary.write_bytes(content)


def touch_private(path: Path) -> None:
    """Create a file that will grow in place, or close an existing one to other users."""
    if path.is_symlink():
        raise OutputError(f"{path} is a link, where faceproof keeps a file of its own. Move it away.")
    try:
        path.touch(_OWNER_ONLY, exist_ok=False)
    except FileExistsError:
        _narrow_mode(path, _OWNER_ONLY)


def _narrow_mode(path: Path, allowed: int) -> None:
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(stat.S_IMODE(path.stat().st_mode) & allowed)


def make_folder(folder: Path) -> None:
    """Make a folder and its parents. `mkdir(parents=True)` recurses, and so fails at a thousand levels."""
    if not folder.is_dir():
        missing = takewhile(lambda parent: not parent.exists(), folder.parents)
        for level in reversed([folder, *missing]):
            level.mkdir(exist_ok=True)


def absolute_path(path: PathLike) -> str:
    """Return a path that holds from any folder. Links are kept, as their names may say whose photo it is."""
    return os.path.abspath(path)  # noqa: PTH100


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def is_open_database(path: Path) -> bool:
    """Whether SQLite has a write-ahead log for this file.

    Such a file must not even be read, as closing it would drop the locks that SQLite holds for this process.
    """
    return os.path.lexists(f"{path}-wal")


def _check_replaceable(path: Path) -> os.stat_result | None:
    """Refuse a path that holds something other than an earlier output. Return the status of its file, if any."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
        raise OutputError(f"{path} is {kind}. Name a file to write.")
    target = path.resolve() if path.is_symlink() else path
    if status.st_size and target.suffix.lower() != path.suffix.lower():
        raise OutputError(f"{path} is a link to {target}, a file of another kind, which would be lost. Name another.")
    header = SQLITE_HEADER if is_open_database(target) else first_bytes(target, len(SQLITE_HEADER))
    if header == SQLITE_HEADER:
        raise OutputError(f"{path} is a gallery or another database, which is never overwritten. Name another file.")
    if _ONNX_HEADER.match(header) and path.suffix.lower() != ".onnx":
        raise OutputError(f"{path} is a model, which is never overwritten. Name another file.")
    return status


def _unwritable(path: PathLike, error: OSError) -> OutputError:
    return OutputError(f"{path} cannot be written: {error.strerror or error}.")


def check_writable(path: PathLike) -> None:
    """Raise `OutputError` for an output file that cannot be written, before the work that would fill it."""
    try:
        _check_replaceable(Path(path))
        folder = next(parent for parent in Path(path).absolute().parents if parent.exists())
    except OSError as error:
        raise _unwritable(path, error) from error
    if not folder.is_dir() or not is_writable_folder(folder):
        raise OutputError(f"{path} cannot be written: {folder} is not a folder that you may write to.")


def is_writable_folder(folder: Path) -> bool:
    """Whether a file can be created in the folder. It is tried, as Windows calls every folder writable."""
    try:
        with temporary_file(folder, _OWNER_ONLY):
            return True
    except OSError:
        return False


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make a run's folder, and keep other runs out of it."""
    lock = FileLock(folder / ".faceproof.lock", timeout=0)
    try:
        make_folder(folder)
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def files_under(folder: PathLike) -> Iterator[str]:
    """Yield all files at any depth, hidden ones too, without following links to folders. `os.walk` would recurse."""
    stack = [os.fspath(folder)]
    while stack:
        with suppress(OSError), os.scandir(stack.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    stack.append(entry.path)
                elif not (entry.is_symlink() and os.path.isdir(entry)):  # noqa: PTH112 (never raises)
                    yield entry.path


def remove_leftovers(folder: Path) -> None:
    """Remove all temporary files under a run's own folder, which the caller has `claimed`."""
    for file in map(Path, files_under(folder)):
        if TEMPORARY_NAME.fullmatch(file.name):
            file.unlink(missing_ok=True)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]], *, private: bool = True) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        atomic_path(path, private=private) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, header))
        writer.writerows(map(_escape_formula, row) for row in rows)


def unescaped_cell(cell: str) -> str:
    """Return the text that `write_csv` was given for this cell."""
    return cell[1:] if cell == _escape_formula(cell[1:]) else cell


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
