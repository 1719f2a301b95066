"""The output folder of `group`, which changes only by moving finished files into it from a scratch folder."""

import os
import re
from pathlib import Path

from faceproof.errors import OutputError
from faceproof.gallery.grouping.record import RECORD, TABLE
from faceproof.storage.files import files_under, make_folder
from faceproof.storage.temporary import TEMPORARY_NAME

_OWN_SCRATCH = re.compile(r"faces\.sqlite(-\w+)?|crops/(groups\.csv|\.groups\.npz|[^/]+/[^/]+-\d+\.jpg)")


class GroupFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / ".unfinished"
        self.journal = self.scratch / "faces.sqlite"
        self.staged = self.scratch / "crops"  # The table is written here last, and says that all else is ready.

    def check_scratch(self, inputs: list[str]) -> None:
        """The scratch folder is deleted in the end, so it must hold only what an earlier call left there."""
        scratch = self.scratch
        files = (Path(file).relative_to(scratch) for file in files_under(scratch))
        is_ours = all(_OWN_SCRATCH.fullmatch(file.as_posix()) or TEMPORARY_NAME.fullmatch(file.name) for file in files)
        if scratch.is_symlink() or scratch.is_file() or not is_ours or any(_lie_in(inputs, scratch)):
            raise OutputError(f"{scratch} holds files of yours, and `group` needs that name. Choose a new folder.")

    def check_usable(self, *, update: bool) -> None:
        is_empty = all(entry.name.startswith(".") and entry.name != RECORD for entry in self.path.iterdir())
        is_result = (self.path / TABLE).exists() or (self.path / RECORD).exists()
        if not is_empty and not (update and is_result):
            remedy = "Add to it with --update, or choose a new folder" if is_result else "Choose a new folder"
            raise OutputError(f"{self.path} is not empty, and its folders may hold your sorting. {remedy}.")

    def outside(self, files: list[str]) -> list[str]:
        """Leave out this folder's own crops, as it may lie in the album."""
        return [file for file, is_own in zip(files, _lie_in(files, self.path), strict=True) if not is_own]

    def move_in(self) -> bool:
        """Move a staged result into place, or the rest of it after an interruption. Return whether there was one."""
        if not (self.staged / TABLE).exists():
            return False
        crops = [Path(file).relative_to(self.staged) for file in files_under(self.staged) if file.endswith(".jpg")]
        for name in [*crops, Path(RECORD), Path(TABLE)]:
            if (self.staged / name).exists():
                make_folder((self.path / name).parent)
                (self.staged / name).replace(self.path / name)
        return True


def _lie_in(files: list[str], folder: Path) -> list[bool]:
    start = os.path.realpath(folder) + os.sep
    return [os.path.realpath(file).startswith(start) for file in files]
