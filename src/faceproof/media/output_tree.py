"""Names for the files that a batch writes, one or more for each of its inputs."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from faceproof.errors import MediaError, OutputError
from faceproof.media.discovery import expand, has_video_name, is_folder
from faceproof.media.earlier_outputs import refuse_foreign
from faceproof.storage.files import PathLike, check_writable

_MAX_NAME_BYTES = 255
_FAULTS_OF_ONE_NAME = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EINVAL, errno.EILSEQ)


class OutputTree:
    """Mirrors the input folders under `out`. No two inputs share a name there, and no user's file is lost."""

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        out: PathLike,
        endings: tuple[str, ...] = (),
        skip: Callable[[Path], bool] = lambda _: False,
        *,
        numbered: bool = False,
        written: Callable[[str], Iterable[str]] = lambda path: [".mp4" if has_video_name(path) else ".jpg"],
    ) -> None:
        """No stem equals another input's with one of the `endings` or, if files are `numbered`, with `.2` and so on.

        `written` gives the endings of an input's outputs, by default a marked copy's. Their places are checked now.
        """
        self._out = Path(out)
        check_writable(self._out / "*")
        target = self._out.resolve()
        self._stems: dict[str, Path] = {}
        taken: set[str] = set()
        for root in [paths] if isinstance(paths, str | os.PathLike) else paths:
            base = Path(root) if is_folder(root) else Path(root).parent
            if base.resolve() == target or (is_folder(root) and base.resolve().is_relative_to(target)):
                raise OutputError(f"{out} holds the input {root}, which could be overwritten. Choose another folder.")
            for path in map(str, expand(root)):
                written_earlier = is_folder(root) and Path(path).resolve().is_relative_to(target)
                if path not in self._stems and not written_earlier and not skip(Path(path)):
                    relative = Path(path).relative_to(base)
                    first = stem = relative.parent / (relative.stem or "folder")
                    number, names = 1, partial(_names, endings=endings, numbered=numbered)
                    while taken & names(stem)[0]:
                        number += 1
                        stem = first.with_name(f"{first.name}~{number}")
                    taken |= names(stem)[1]
                    self._stems[path] = stem
        self._inputs = {Path(path).resolve() for path in self._stems}
        if self._out.exists():
            for path in self._stems:
                for ending in written(path):
                    self.file(path, ending)

    @property
    def inputs(self) -> list[str]:
        return list(self._stems)

    def file(self, path: str, ending: str) -> Path:
        """The output for the input `path`: its name without the extension, then `ending`."""
        target = self._out / self.name(path, ending)
        if os.path.exists(target) and target.resolve() in self._inputs:  # noqa: PTH110 (never raises)
            raise OutputError(f"{target} is one of the inputs. Choose another folder than {self._out}.")
        refuse_foreign(target)
        return target

    def name(self, path: str, ending: str) -> str:
        """The output's path within its folder. A name that would be too long is cut, and kept apart by a hash."""
        stem, own_ending = self._stems[path], ending.partition("/")[0]
        if len(os.fsencode(stem.name + own_ending)) <= _MAX_NAME_BYTES:
            return f"{stem}{ending}"
        start, tail = stem.name, "~" + hashlib.sha256(os.fsencode(stem.name)).hexdigest()[:8]
        while len(os.fsencode(start + tail + own_ending)) > _MAX_NAME_BYTES:
            start = start[:-1]
        return f"{stem.with_name(start + tail)}{ending}"


@contextmanager
def writing_for_one_input(target: Path) -> Iterator[None]:
    """A name that the file system refuses is the fault of one input. A full disk still ends the batch."""
    try:
        yield
    except OutputError as error:
        if getattr(error.__cause__, "errno", None) in _FAULTS_OF_ONE_NAME or os.path.isdir(target):  # noqa: PTH112
            raise MediaError(str(error)) from error
        raise


def _names(stem: Path, *, endings: tuple[str, ...], numbered: bool) -> tuple[set[str], set[str]]:
    """Those that must be free, and those that it takes. Case may not count, and `NAME/` marks a `NAME.2`."""
    own, name = {f"{stem}{one}".casefold() for one in ("", *endings)}, str(stem).casefold()
    if not numbered:
        return own, own
    bare = re.findall(r"^(.*)\.[0-9]+$", name)
    return {*own, f"{name}/", *bare}, {*own, *(f"{one}/" for one in bare)}
