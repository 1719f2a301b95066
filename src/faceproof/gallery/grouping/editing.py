"""Name, merge and split the groups of a result, as a user would in a file manager."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from faceproof.errors import OutputError, UsageError
from faceproof.gallery.grouping.naming import folder_names
from faceproof.gallery.names import name_key
from faceproof.media.discovery import find_media, is_folder, labelled_media, list_folder
from faceproof.storage.files import PathLike, claimed


class SortedFolder:
    """The output folder of `group`. Its `groups.csv` follows these changes at the next update.

    Args:
        path: The folder. It need not exist yet.

    Example:
        >>> faceproof.SortedFolder("sorted").rename("person-001", "Ada Lovelace")
    """

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path)

    def groups(self) -> dict[str, list[Path]]:
        """Return each group's name with the files of its crops, the largest group first."""
        crops = defaultdict(list)
        for name, file in labelled_media(self._path)[0] if self._path.is_dir() else []:
            crops[name].append(Path(file))
        return dict(sorted(crops.items(), key=lambda group: -len(group[1])))

    def crops(self, group: str) -> list[Path]:
        """Return the files of one group's crops.

        Args:
            group: Its name.

        Raises:
            UsageError: There is no such group.
        """
        entries = list_folder(self._path) if self._path.is_dir() else []
        if not any(entry.name == group and is_folder(entry) for entry in entries):
            raise UsageError(f'There is no group "{group:.80}".')
        return list(map(Path, find_media(self._path / group)))

    def rename(self, group: str, name: str) -> str:
        """Give a group a name. If another group has that name, the two are merged.

        Args:
            group: The group's present name.
            name: The new one.

        Returns:
            The name that the folder got, in which `_` stands for what a folder's name cannot hold.
        """
        return self.move(group, [crop.name for crop in self.crops(group)], name)

    def move(self, group: str, crops: Iterable[str], name: str) -> str:
        """Move some crops into another group, which may be new. A group that is left empty is removed.

        Args:
            group: The group that holds them.
            crops: Their file names.
            name: The group that gets them.

        Returns:
            The name of that group's folder, as in `rename`.

        Raises:
            UsageError: There is no such group, or it lacks one of the crops.
            OutputError: `group` is running on this folder, or a crop would replace another.
        """
        wanted, key = set(crops), name_key(name)
        files = [crop for crop in self.crops(group) if crop.name in wanted]
        if missing := wanted - {file.name for file in files}:
            raise UsageError(f'The group "{group}" has no crop "{min(missing):.80}".')
        target = self._path / folder_names([key])[key]
        with claimed(self._path):
            moves = {target / file.name: file for file in files if file.parent != target}
            if any(map(os.path.lexists, moves)) or len(wanted) != len(files):
                raise OutputError(f'"{target.name}" would get two crops of one name. Rename one of the files.')
            target.mkdir(exist_ok=True)
            for new, old in moves.items():
                old.rename(new)
            for folder in (self._path / group, target):
                with suppress(OSError):  # It is not empty.
                    folder.rmdir()
        return target.name
