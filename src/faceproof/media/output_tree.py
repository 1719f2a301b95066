"""Choose the paths of the files that a batch writes, one or more for each of its inputs."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from faceproof.errors import MediaError, OutputError
from faceproof.media.discovery import expand, has_video_name, is_folder
from faceproof.media.earlier_outputs import refuse_users_file
from faceproof.storage.files import PathLike, check_writable

_MAX_NAME_BYTES = 255
_ERRNOS_OF_A_BAD_NAME = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EINVAL, errno.EILSEQ)


class OutputTree:
    """Mirrors the input folders under `out`. No two inputs share an output, and no user's file is overwritten."""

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
        """Give each input a stem of its own, and check the outputs before any is written.

        Args:
            paths: The input files and folders.
            out: The output folder.
            endings: What the caller adds to a stem for further outputs, such as `.mask`.
            skip: Says which input files to leave out.
            numbered: Whether the caller adds `.2`, `.3` and so on to a stem.
            written: Gives the endings of the outputs to check for an input. The default suits an annotated copy.
        """
        self._out = Path(out)
        check_writable(self._out / "*")
        self._stems: dict[str, Path] = {}
        names = _StemAllocator(endings, numbered)
        target = self._out.resolve()
        for root in [paths] if isinstance(paths, str | os.PathLike) else paths:
            base = Path(root) if is_folder(root) else Path(root).parent
            if base.resolve() == target or (is_folder(root) and base.resolve().is_relative_to(target)):
                raise OutputError(f"{out} holds the input {root}, which could be overwritten. Choose another folder.")
            for path in map(str, expand(root)):
                written_earlier = is_folder(root) and Path(path).resolve().is_relative_to(target)
                if path not in self._stems and not written_earlier and not skip(Path(path)):
                    relative = Path(path).relative_to(base)
                    self._stems[path] = names.allocate(relative.parent / (relative.stem or "folder"))
        self.inputs = list(self._stems)
        self._resolved_inputs = {Path(path).resolve() for path in self.inputs}
        if self._out.exists():
            for path in self._stems:
                for ending in written(path):
                    self.file(path, ending)

    def file(self, path: str, ending: str) -> Path:
        """Return the output path for the input `path`, which is its stem and then `ending`, if it is safe to write."""
        target = self._out / self.name(path, ending)
        if os.path.exists(target) and target.resolve() in self._resolved_inputs:  # noqa: PTH110 (never raises)
            raise OutputError(f"{target} is one of the inputs. Choose another folder than {self._out}.")
        refuse_users_file(target)
        return target

    def name(self, path: str, ending: str) -> str:
        """Return the output's path relative to `out`. A name that would be too long is cut, and ends in a hash."""
        stem, name_ending = self._stems[path], ending.partition("/")[0]
        if len(os.fsencode(stem.name + name_ending)) <= _MAX_NAME_BYTES:
            return f"{stem}{ending}"
        start, hash_suffix = stem.name, "~" + hashlib.sha256(os.fsencode(stem.name)).hexdigest()[:8]
        while len(os.fsencode(start + hash_suffix + name_ending)) > _MAX_NAME_BYTES:
            start = start[:-1]
        return f"{stem.with_name(start + hash_suffix)}{ending}"

    @property
    def output_folder(self) -> Path:
        """The folder that a cluster's workers must share."""
        return self._out


@contextmanager
def writing_for_one_input(target: Path) -> Iterator[None]:
    """Turn a name that the file system refuses into the failure of one input. A full disk still ends the batch."""
    try:
        yield
    except OutputError as error:
        if getattr(error.__cause__, "errno", None) in _ERRNOS_OF_A_BAD_NAME or os.path.isdir(target):  # noqa: PTH112
            raise MediaError(str(error)) from error
        raise


class _StemAllocator:
    """Hands out stems whose files cannot collide, even on a file system that ignores letter case."""

    def __init__(self, endings: tuple[str, ...], numbered: bool) -> None:
        self._endings, self._numbered = endings, numbered
        self._taken: set[str] = set()
        self._bases_of_numbered: set[str] = set()  # holds `a` once an input has the stem `a.2`

    def allocate(self, wanted: Path) -> Path:
        """Return `wanted`, or else the first free one of `wanted~2`, `wanted~3` and so on."""
        stem, number = wanted, 1
        while not self._claim(str(stem).casefold()):
            number += 1
            stem = wanted.with_name(f"{wanted.name}~{number}")
        return stem

    def _claim(self, stem: str) -> bool:
        names = {stem + ending.casefold() for ending in ("", *self._endings)}
        bases = set(re.findall(r"^(.*)\.[0-9]+$", stem)) if self._numbered else set()
        if self._taken & (names | bases) or stem in self._bases_of_numbered:
            return False
        self._taken |= names
        self._bases_of_numbered |= bases
        return True
