"""The folder of one run of the generator: whose it is, and how far that run has come."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from faceproof.errors import FaceproofError, OutputError
from faceproof.media.discovery import list_folder
from faceproof.storage.files import (
    PathLike,
    check_writable,
    claimed,
    remove_leftovers,
    touch_private,
    write_bytes,
    write_csv,
)
from faceproof.synth.config import Config
from faceproof.synth.config_files import RUN_CONFIG, config_text, load_config


class RunFolder:
    """Rows are appended to a scratch file as their pictures are done, and become `metadata.csv` at the end."""

    def __init__(self, path: PathLike, config: Config) -> None:
        self.path, self._config = Path(path), config
        self.metadata, self._rows = self.path / "metadata.csv", self.path / "metadata.partial"
        check_writable(self.metadata)
        self._check_owner()

    def rows_done(self, total: int) -> int:
        return total if self.metadata.exists() else sum(1 for _ in self._whole_lines())

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with claimed(self.path):
            self._check_owner()
            if (self.path / RUN_CONFIG).exists():
                remove_leftovers(self.path)
            else:
                write_bytes(self.path / RUN_CONFIG, config_text(self._config).encode(), private=False)
            yield

    def record(self, rows: Iterator[dict[str, Any]]) -> None:
        touch_private(self._rows)
        with self._rows.open("ab", buffering=0) as file:
            os.truncate(self._rows, sum(map(len, self._whole_lines())))
            for row in rows:
                file.write(json.dumps(row).encode() + b"\n")

    def finish(self) -> None:
        if not self.metadata.exists():
            header = list(json.loads(next(self._whole_lines())))
            rows = (list(json.loads(line).values()) for line in self._whole_lines())
            write_csv(self.metadata, header, rows, private=False)
        self._rows.unlink(missing_ok=True)

    def _whole_lines(self) -> Iterator[bytes]:
        """Up to the first that a kill or a power cut spoilt."""
        with suppress(FileNotFoundError), self._rows.open("rb") as file:
            for line in file:
                if not line.endswith(b"}\n") or b"\0" in line:
                    return
                yield line

    def _check_owner(self) -> None:
        if not self.path.exists() or not list_folder(self.path):
            return
        try:
            theirs = load_config(self.path, {})
        except FaceproofError as error:
            raise OutputError(f"{self.path} holds other files. Choose a new or an empty folder.") from error
        if keys := [f"`{key}`" for key, value in theirs if value != getattr(self._config, key)]:
            cause = "other input files" if keys == ["`made_with`"] else f"other settings ({', '.join(keys)})"
            raise OutputError(
                f"{self.path} holds a run with {cause}, which is never overwritten. Choose another folder."
            )
