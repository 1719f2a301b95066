"""Find the files that a list names, however the list spells their paths."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from faceproof.errors import DatasetError, warn
from faceproof.storage.files import PathLike

_FILE_NUMBER = re.compile(r"(?:^|\D)(\d{1,9})$")

Parts = tuple[str, ...]


def path_parts(path: str) -> Parts:
    """Split a path from any operating system into its names, in one letter case and Unicode form."""
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _without_extension(parts: Parts) -> Parts:
    return (*parts[:-1], parts[-1].rpartition(".")[0] or parts[-1]) if parts else parts


def _ends_with(path: str, ending: Parts) -> bool:
    return _without_extension(path_parts(path))[-len(ending) :] == ending


class FileIndex:
    """The files under `root`. Letter case, the kind of slash and the extension matter only to tell two files apart."""

    def __init__(self, paths: Iterable[str], root: PathLike) -> None:
        self.paths, self.root = list(paths), root

    def named(self, name: str) -> str | None:
        """Find the file whose path ends with `name` or, if the list has an old location, the end of `name`."""
        wanted = _without_extension(path_parts(name))
        candidates = self._by_ending.get(wanted[-2:], [])
        found = [path for path in candidates if _ends_with(path, wanted)]
        if not found:
            candidates = candidates or self._by_ending.get(wanted[-1:], [])
            depth = len(path_parts(str(self.root)))
            found = [path for path in candidates if _ends_with(name, _without_extension(path_parts(path))[depth:])]
        exact = [path for path in found if f"/{path}".replace("\\", "/").endswith("/" + name.replace("\\", "/"))]
        found = exact or found
        refuse_ambiguous(name, found)
        return found[0] if found else None

    def numbered(self, person: str, number: int) -> str | None:
        """Find a person's photo by its number, as in LFW's `Name/Name_0001.jpg`."""
        found = self._by_number.get(("".join(path_parts(person)), number), [])
        return next((path for path in found if person in path), found[0] if found else None)

    def under(self, name: str) -> list[str]:
        """Find the frames in the folder `Name/1`, or else the video `Name/1.mp4`."""
        wanted = path_parts(name)[-2:]
        return self._by_folder.get(wanted) or self._by_ending.get(wanted, [])[:1]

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


def refuse_ambiguous(name: str, found: list[str]) -> None:
    if len(found) > 1:
        raise DatasetError(
            f'"{name}" could be {found[0]} or {found[1]}. Name the folder that holds only the right ones.'
        )


def report_missing(missing: Sequence[str], total: int, origin: object, where: object) -> None:
    """Warn that the list `origin` names files that are not in `where`. If most are missing, the folder is wrong."""
    if missing:
        summary = f"{len(missing)} of the {total} files that {origin} names are not in {where}, such as {missing[0]}."
        if 2 * len(missing) > total:
            raise DatasetError(f"{summary} Expected the folder that the list's paths start from.")
        warn(f"{summary} They count as failed.")
