"""The folder of one run of the generator: which settings it belongs to, and how far that run has come."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faceproof.errors import FaceproofError, OutputError
from faceproof.media.discovery import list_folder
from faceproof.storage import files
from faceproof.storage.records import RecordStore, is_store
from faceproof.storage.settings import settings_text
from faceproof.synth.config import Config
from faceproof.synth.config_files import RUN_CONFIG, load_config

_COMMENT = "The settings of this run. Pass this file to `faceproof generate` to vary them."


@dataclass(frozen=True)
class _MetadataRow:
    as_json: bytes


class RunFolder:
    """Rows go into the store `metadata.partial` as their pictures are done, and become `metadata.csv` at the end."""

    def __init__(self, path: files.PathLike, config: Config) -> None:
        self.path = Path(path)
        self.metadata = self.path / "metadata.csv"
        self._config = config
        self._store = RecordStore(self.path / "metadata.partial")
        files.check_writable(self.metadata)
        self._check_settings()

    def rows_done(self, total: int) -> int:
        if self.metadata.exists():
            return total
        return len(self._store.entries()) if is_store(self._store.path) else 0

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out of the folder, and clear what an interrupted run left in it."""
        with files.claimed(self.path):
            self._check_settings()
            if (self.path / RUN_CONFIG).exists():
                files.remove_leftovers(self.path)
                _remove_released_rows(self._store.path)
            else:
                files.write_bytes(self.path / RUN_CONFIG, settings_text(self._config, _COMMENT).encode(), private=False)
            try:
                yield
            except sqlite3.Error as error:
                raise OutputError(
                    f"{self._store.path} cannot be used: {error}. Free some space, or delete it."
                ) from error

    def record(self, chunks: Iterable[list[dict[str, Any]]]) -> None:
        """Store rows of `metadata.csv`, and commit after each chunk."""
        for rows in chunks:
            for row in rows:
                self._store.add(b"", _MetadataRow(json.dumps(row).encode()))
            self._store.commit()

    def finish(self, total: int) -> None:
        if not self.metadata.exists():
            rows = (list(self._row(number).values()) for number in range(1, total + 1))
            files.write_csv(self.metadata, list(self._row(1)), rows, private=False)
        self._store.remove()

    def _row(self, number: int) -> dict[str, Any]:
        return json.loads(self._store.read(number, _MetadataRow).as_json)

    def _check_settings(self) -> None:
        if not self.path.exists() or not list_folder(self.path):
            return
        try:
            stored = load_config(self.path, {})
        except FaceproofError as error:
            raise OutputError(f"{self.path} holds other files. Choose a new or an empty folder.") from error
        if keys := [f"`{key}`" for key, value in stored if value != getattr(self._config, key)]:
            cause = "other input files" if keys == ["`made_with`"] else f"other settings ({', '.join(keys)})"
            raise OutputError(
                f"{self.path} holds a run with {cause}, which is never overwritten. Choose another folder."
            )


def _remove_released_rows(file: Path) -> None:
    """Version 0.1.0 kept its rows as lines of JSON, which a power cut may have zeroed. They are rendered again."""
    if file.is_file() and not file.is_symlink() and files.first_bytes(file, 1) in (b"{", b"\0"):
        file.unlink()
