"""Find what a list names among the files that there are, however the list spells them."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from faceproof.errors import DatasetError, FaceproofWarning

_FILE_NUMBER = re.compile(r"(?:^|\D)(\d{1,9})$")

Parts = tuple[str, ...]


def path_parts(path: str) -> Parts:
    """A path from any system, in one spelling."""
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _without_extension(parts: Parts) -> Parts:
    return (*parts[:-1], parts[-1].rpartition(".")[0] or parts[-1]) if parts else parts


def _ends(path: str, ending: Parts) -> bool:
    return _without_extension(path_parts(path))[-len(ending) :] == ending


class FileIndex:
    """Letter case, the kind of slash and the image format do not matter, unless they tell two files apart."""

    def __init__(self, paths: Iterable[str], where: object) -> None:
        self.paths, self.where = list(paths), where

    def named(self, name: str) -> str | None:
        """The file whose path ends as `name` does. Or the reverse, if `name` keeps an old location."""
        wanted, depth = _without_extension(path_parts(name)), len(path_parts(str(self.where)))
        near = self._by_ending.get(wanted[-2:], [])
        found = [path for path in near if _ends(path, wanted)]
        if not found:
            near = near or self._by_ending.get(wanted[-1:], [])
            found = [path for path in near if _ends(name, _without_extension(path_parts(path))[depth:])]
        exact = [path for path in found if f"/{path}".replace("\\", "/").endswith("/" + name.replace("\\", "/"))]
        if len(found := exact or found) > 1:
            raise DatasetError(
                f'"{name}" could be {found[0]} or {found[1]}. Name the folder that holds only the right ones.'
            )
        return found[0] if found else None

    def numbered(self, person: str, number: int) -> str | None:
        """LFW's `Name/Name_0001.jpg`."""
        found = self._by_number.get(("".join(path_parts(person)), number), [])
        return next((path for path in found if person in path), found[0] if found else None)

    def under(self, name: str) -> list[str]:
        """The frames in the folder `Name/1`, or the video `Name/1.mp4`."""
        wanted = path_parts(name)[-2:]
        return self._by_folder.get(wanted) or self._by_ending.get(wanted, [])[:1]

    def report_missing(self, missing: Sequence[str], total: int, origin: object) -> None:
        report_missing(missing, total, origin, self.where)

    @cached_property
    def _by_ending(self) -> dict[Parts, list[str]]:
        table = defaultdict(list)
        for path in self.paths:
            parts = _without_extension(path_parts(path))
            for ending in {parts[-1:], parts[-2:]}:
                table[ending].append(path)
        return table

    @cached_property
    def _by_folder(self) -> dict[Parts, list[str]]:
        table = defaultdict(list)
        for path in self.paths:
            table[path_parts(path)[-3:-1]].append(path)
        return table

    @cached_property
    def _by_number(self) -> dict[tuple[str, int], list[str]]:
        table = defaultdict(list)
        for path in self.paths:
            *folders, stem = _without_extension(path_parts(path)) or ("",)
            if match := _FILE_NUMBER.search(stem):
                for person in {*folders[-1:], stem[: match.start(1)].rstrip("_")}:
                    table[person, int(match[1])].append(path)
        return table


def report_missing(missing: Sequence[str], total: int, origin: object, where: object) -> None:
    """A few missing files are failures like any other. If most are missing, the folder is the wrong one."""
    if missing:
        summary = f"{len(missing)} of the {total} files that {origin} names are not in {where}, such as {missing[0]}."
        if 2 * len(missing) > total:
            raise DatasetError(f"{summary} Expected the folder that the list's paths start from.")
        warnings.warn(f"{summary} They count as failed.", FaceproofWarning, stacklevel=3)
