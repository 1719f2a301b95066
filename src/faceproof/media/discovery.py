"""Find the photos and videos under folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from faceproof.errors import MediaError
from faceproof.media.images import is_image_file
from faceproof.media.inputs import NamedSource, Source, buffered, is_open_file
from faceproof.storage.files import PathLike

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
_VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".hevc", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})

Sources = Source | Iterable[Source]


def is_folder(source: object) -> bool:
    if isinstance(source, os.DirEntry) and not source.is_symlink():
        return source.is_dir()  # The listing knows this without a system call, even if the path is too long to open.
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 (Path("") is a folder)


def has_video_name(source: object) -> bool:
    source = source.source if isinstance(source, NamedSource) else source
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _VIDEO_SUFFIXES


def as_sources(sources: Sources) -> Iterable[Source]:
    """Wrap a single source in a list. Strings, bytes, arrays and open files are iterable, but are single sources."""
    is_text_or_bytes = isinstance(sources, str | bytes | bytearray | memoryview)
    if is_text_or_bytes or hasattr(sources, "__array__") or is_open_file(sources) or not isinstance(sources, Iterable):
        return [sources]  # type: ignore[list-item]
    return sources  # type: ignore[return-value]


def expand(sources: Sources) -> Iterator[Source]:
    """Replace each folder by the media under it. An unusable source is kept, so that its reader reports it."""
    for source in as_sources(sources):
        if isinstance(source, str | os.PathLike) and is_folder(source):
            yield from list(find_media(source)) or [os.fspath(source)]
        else:
            yield buffered(source)


def find_media(folder: PathLike) -> Iterator[str]:
    """Yield the paths of the photos and videos under a folder, in a fixed order.

    Links are followed, but never to a folder that was visited or that holds `folder`. A sub-folder that cannot be
    listed is yielded itself, so that it is reported and not silently skipped.
    """
    root = Path(folder).resolve()
    visited = set(root.parents)
    stack = [(os.fspath(folder), root)]
    while stack:
        current, resolved = stack.pop()
        if resolved in visited:
            continue
        visited.add(resolved)
        try:
            entries = list_folder(current)
        except MediaError:
            yield current
            continue
        yield from (entry.path for entry in entries if not is_folder(entry) and is_media(entry.path))
        for entry in filter(is_folder, reversed(entries)):
            # Resolving takes time in proportion to the depth. Windows has junctions, which do not count as links.
            may_be_link = entry.is_symlink() or os.name == "nt"
            stack.append((entry.path, Path(entry).resolve() if may_be_link else resolved / entry.name))


def list_folder(folder: PathLike) -> list[os.DirEntry[str]]:
    """List a folder in order of name, without hidden files and the folders that operating systems leave behind."""
    try:
        with os.scandir(os.fspath(folder)) as entries:
            kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS]
    except OSError as error:
        raise MediaError(f"{folder} cannot be listed: {error.strerror}.") from error
    return sorted(kept, key=lambda entry: entry.name)


def is_media(path: str) -> bool:
    """Return whether a file has the extension of a photo or video or, failing that, the header of an image."""
    suffix = os.path.splitext(path)[1].lower()  # noqa: PTH122 (many times faster)
    return suffix in IMAGE_SUFFIXES or suffix in _VIDEO_SUFFIXES or is_image_file(path)


def labelled_media(folder: PathLike) -> tuple[list[tuple[str, str]], list[str]]:
    """List a folder that has a sub-folder for each person.

    Returns:
        A (sub-folder name, path) pair for each file in a sub-folder, and the paths of the files that lie in none.
    """
    labelled, loose = [], []
    for entry in list_folder(folder):
        if is_folder(entry):
            if not Path(folder).resolve().is_relative_to(Path(entry).resolve()):
                labelled += [(entry.name, path) for path in find_media(entry.path)]
        elif is_media(entry.path):
            loose.append(entry.path)
    return labelled, loose
