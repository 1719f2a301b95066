"""Run a long command, such as an audit, in a process of its own, so that it can be watched and cancelled."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from faceproof.server.schemas import JobState
from faceproof.server.settings import TOKEN_VARIABLE, VERIFY_TOKEN_VARIABLE

_PROGRESS = re.compile(r"(?P<step>.+?): +(?P<percent>\d+)%\|")


class Job:
    """The command resumes where it stopped, so cancelling it loses little."""

    def __init__(self, arguments: list[str]) -> None:
        secrets = (TOKEN_VARIABLE, VERIFY_TOKEN_VARIABLE, "TQDM_DISABLE")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "faceproof", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={name: value for name, value in os.environ.items() if name not in secrets},
            start_new_session=True,
        )
        self._started, self._is_cancelled = time.monotonic(), False
        self._state = JobState(state="running", step="Starting")
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self._state.state == "running"

    def state(self) -> JobState:
        return self._state.model_copy(update={"seconds": self._seconds()}) if self.is_running else self._state

    def cancel(self) -> None:
        """Stop the command and its workers, and wait until they are gone."""
        if self.is_running:
            self._is_cancelled = True
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM) if hasattr(os, "killpg") else self._process.terminate()
            self._reader.join(10)

    def _follow(self) -> None:
        error = None
        with self._process as process:
            for line in filter(None, map(str.strip, process.stderr or [])):
                if progress := _PROGRESS.match(line):
                    self._state = JobState(
                        state="running", step=progress["step"], fraction=int(progress["percent"]) / 100
                    )
                elif line.startswith("error: "):
                    error = line.removeprefix("error: ")
        if self._is_cancelled:
            self._state = JobState(state="cancelled", seconds=self._seconds())
        elif process.returncode:
            error = error or f"It ended with the status {process.returncode}."
            self._state = JobState(state="failed", error=error, seconds=self._seconds())
        else:
            self._state = JobState(state="done", seconds=self._seconds())

    def _seconds(self) -> float:
        return round(time.monotonic() - self._started, 1)
