"""Names for the files that a batch writes, one or more for each of its inputs."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from faceproof.errors import OutputError
from faceproof.media.discovery import expand, is_folder
from faceproof.media.files import PathLike, check_writable


class OutputTree:
    """Mirrors the input folders under `out`. No two inputs share a name there, and no input is overwritten."""

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        out: PathLike,
        endings: tuple[str, ...] = (),
        skip: Callable[[Path], bool] = lambda _: False,
        *,
        numbered: bool = False,
    ) -> None:
        """No stem equals another input's with one of the `endings` or, if files are `numbered`, with `.2` and so on."""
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

    @property
    def inputs(self) -> list[str]:
        return list(self._stems)

    def stem(self, path: str) -> Path:
        return self._stems[path]

    def file(self, path: str, ending: str) -> Path:
        """The output for the input `path`: its name without the extension, then `ending`."""
        target = self._out / f"{self._stems[path]}{ending}"
        if target.resolve() in self._inputs:
            raise OutputError(f"{target} is one of the inputs. Choose another folder than {self._out}.")
        return target


def _names(stem: Path, *, endings: tuple[str, ...], numbered: bool) -> tuple[set[str], set[str]]:
    """Those that must be free, and those that it takes. Case may not count, and `NAME/` marks a `NAME.2`."""
    own, name = {f"{stem}{one}".casefold() for one in ("", *endings)}, str(stem).casefold()
    if not numbered:
        return own, own
    bare = re.findall(r"^(.*)\.[0-9]+$", name)
    return {*own, f"{name}/", *bare}, {*own, *(f"{one}/" for one in bare)}
