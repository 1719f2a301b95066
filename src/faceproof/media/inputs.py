"""The forms in which a photo or video can be passed, what each is called in messages, and how it is opened."""

import inspect
import io
import os
import re
import stat
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from PIL import Image

from faceproof.errors import MediaError
from faceproof.media.addresses import is_address, needs_watch, shown_address
from faceproof.storage.files import PathLike

MAX_OPEN_FILE_BYTES = 2 * 10**9

_BLOCK_BYTES = 2**20
_LONGEST_NAME = 1000  # characters; a longer string that names no file is abridged in messages
# This matches a data URI, or 256 characters of base64 that have neither the many slashes nor the dot of a path.
_BASE64 = re.compile(r"data:[\w/+.-]*[;,]|(?!(?:[^/]{0,16}/){12})[A-Za-z0-9+/_\r\n-]{256}[^.]*+$")


class LazyImage(ABC):
    """A picture that is rendered or decoded only when it is read."""

    @abstractmethod
    def pixels(self) -> np.ndarray:
        """Return the picture as an RGB uint8 array (H, W, 3)."""

    @abstractmethod
    def digest(self) -> bytes:
        """Return a cache key that changes whenever the pixels would."""


@dataclass(frozen=True, eq=False)
class NamedSource:
    """A source with the name to use for it in results and messages, such as an image inside a pack."""

    name: str
    source: PathLike | bytes | np.ndarray | LazyImage
    detail: bytes  # anything else that its results depend on, which is added to its cache key

    @property
    def shared_paths(self) -> list[str]:
        """The files that a cluster's workers must see."""
        return [self.source] if isinstance(self.source, str) else []


Source = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray | LazyImage | NamedSource


@dataclass(frozen=True)
class _Unreadable(LazyImage):
    """A placeholder that raises when it is read, so that an unreadable stream fails alone and not with its batch."""

    message: str

    def pixels(self) -> np.ndarray:
        raise MediaError(self.message)

    def digest(self) -> bytes:
        return self.message.encode(errors="replace")


def describe(source: object) -> str:
    """Return the name of a source for results and messages."""
    if isinstance(source, NamedSource):
        return source.name
    if isinstance(source, str | os.PathLike):
        text = os.fsdecode(source)
        if is_address(text):
            return shown_address(text)
        if _is_base64(text):
            return f"<text of {len(text):,} characters>"
        return f"{text[:40]!r}...{text[-40:]!r}" if _is_overlong(text) else text
    if is_open_file(source) and isinstance(name := getattr(source, "name", None), str) and name:
        return name
    return "<image>" if isinstance(source, Image.Image) else f"<{type(source).__name__}>"


def is_open_file(source: object) -> bool:
    return hasattr(source, "read") and not isinstance(source, os.PathLike)


def buffered(source: Source) -> Source:
    """Return the source in a form that can be read repeatedly and sent to a worker: an open file becomes its bytes.

    A file that can seek is read from its start, and is left open at the position that it had.
    """
    if isinstance(source, memoryview) and source.ndim > 1:
        return np.asarray(source)
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    if not is_open_file(source):
        return source
    name = describe(source)
    try:
        return NamedSource(name, _contents(source, name), b"")
    except MediaError as error:
        return NamedSource(name, _Unreadable(str(error)), b"")
    except Exception as error:  # A user's stream may raise any type.
        return NamedSource(name, _Unreadable(f"{name} cannot be read ({error})."), b"")


def open_binary(source: Source) -> BinaryIO:
    """Open a path, bytes or an open file as a seekable file that is not empty, and that the caller must close."""
    name = describe(source)
    source = buffered(source)
    if isinstance(source, NamedSource):
        source = source.source
    if isinstance(source, _Unreadable):
        raise MediaError(source.message)
    if isinstance(source, bytes):
        if not source:
            raise MediaError(f"{name} is empty.")
        if _BASE64.match(source[:256].decode("latin-1")):
            raise MediaError(f"{name} seems to be base64 or a data URI. Decode it first, with base64.b64decode.")
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        return _open_path(os.fsdecode(source), name)
    raise MediaError(
        f"{name} is not a photo. Pass a path, a file's bytes, an open binary file, a PIL image or an RGB array."
    )


def _open_path(path: str, name: str) -> BinaryIO:
    if is_address(path):
        raise MediaError(needs_watch(path))
    if _is_base64(path):
        raise MediaError(
            f"{name} seems to be base64 or a data URI, but a string is taken for a path. "
            "Pass the file's bytes instead: base64.b64decode(text.split(',')[-1])."
        )
    if _is_overlong(path):
        raise MediaError(f"{name} has {len(path):,} characters, too many for a path. Pass a file's content as bytes.")
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder, not a regular file" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise MediaError(f"{name} is {kind}.")
        if status.st_size == 0:
            raise MediaError(f"{name} is empty.")
        return Path(path).open("rb")
    except FileNotFoundError as error:
        raise MediaError(f"{name} does not exist.") from error
    except (OSError, ValueError) as error:
        raise MediaError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from error


def _is_base64(text: str) -> bool:
    return _BASE64.match(text) is not None and not os.path.lexists(text)


def _is_overlong(text: str) -> bool:
    return len(text) > _LONGEST_NAME and not os.path.lexists(text)


def _contents(file: Any, name: str) -> bytes:
    if inspect.iscoroutinefunction(file.read):
        raise MediaError(f"{name} is read asynchronously. Pass its bytes: await file.read().")
    if getattr(file, "closed", False):
        raise MediaError(f"{name} is closed. Keep it open until the results are in, or pass its bytes.")
    try:
        position = file.tell()
        file.seek(0)
    except (AttributeError, OSError):  # A pipe, a socket or an HTTP response cannot seek.
        position = None
    try:
        if isinstance(file, io.TextIOBase) or isinstance(file.read(0), str):
            raise MediaError(f'{name} is open in text mode. Open it with "rb".')
        contents = io.BytesIO()
        while block := file.read(_BLOCK_BYTES):
            contents.write(block)
            if contents.tell() > MAX_OPEN_FILE_BYTES:
                raise MediaError(
                    f"{name} has more than {MAX_OPEN_FILE_BYTES / 1e9:g} GB, the limit for an open file. Pass its path."
                )
        return contents.getvalue()
    except io.UnsupportedOperation as error:
        raise MediaError(f'{name} is not open for reading. Open it with "rb".') from error
    finally:
        if position is not None:
            file.seek(position)
