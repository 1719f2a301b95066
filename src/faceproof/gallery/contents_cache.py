"""Keep what was read from the gallery in memory, for as long as the file has not changed."""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from faceproof.gallery.database import Database, FileState

Value = TypeVar("Value")

# The longest time in which two changes can get the same timestamp, with and without fractions of a second.
_FINE_TICK_SECONDS = 0.1
_COARSE_TICK_SECONDS = 2.1


@dataclass(frozen=True)
class _Entry(Generic[Value]):
    value: Value
    revision: object
    state: FileState
    loaded_at: float
    is_settled: bool = False  # whether any further change is sure to alter `state`


class Cache(Generic[Value]):
    """`load` reads the value. `revision` reads something small that changes with it.

    Asking for the revision costs a connection. That is saved once the file's timestamp is too old to be given again.
    """

    def __init__(
        self,
        database: Database,
        load: Callable[[sqlite3.Connection], Value],
        revision: Callable[[sqlite3.Connection], object],
    ) -> None:
        self._database, self._load, self._revision = database, load, revision
        self._entry: _Entry[Value] | None = None

    def clear(self) -> None:
        self._entry = None

    def get(self) -> Value:
        if self._database.in_transaction:  # whose changes the file does not show yet
            return self._database.read(self._current).value
        asked_at, state = time.monotonic(), self._database.file_state()
        if (entry := self._entry) and entry.is_settled and entry.state == state:
            return entry.value
        del entry  # so that the old value is freed before a new one is read
        entry = self._database.read(self._current)
        tick = _FINE_TICK_SECONDS if state.modified_ns % 10**9 else _COARSE_TICK_SECONDS
        if entry.state == state and state.log is None and asked_at - entry.loaded_at > tick:
            self._entry = replace(entry, is_settled=True)
        return entry.value

    def _current(self, db: sqlite3.Connection) -> _Entry[Value]:
        state, started = self._database.state_at_start, time.monotonic()
        revision = self._revision(db), db.total_changes, self._database.discarded_views
        if (entry := self._entry) is None or (entry.revision, entry.state) != (revision, state):
            entry = self._entry = None
            entry = self._entry = _Entry(self._load(db), revision, state, started)
        return entry
