"""What the routes share: the gallery, the recognisers, the threads that run them, and the long jobs."""

import asyncio
import base64
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import Depends, HTTPException, Request, UploadFile

from faceproof.errors import UsageError
from faceproof.gallery.gallery import Gallery
from faceproof.media.images import encode_image, is_image_file
from faceproof.media.inputs import NamedSource
from faceproof.parallel.workers import usable_cores
from faceproof.recognition.backend import command_line_flags
from faceproof.recognition.model_list import models
from faceproof.recognition.options import RecognizerOptions
from faceproof.recognition.recognizer import Recognizer, backend_of, build_recognizer
from faceproof.runtime.catalog import ROBUST_MODELS
from faceproof.server.guard import too_busy
from faceproof.server.jobs import Job
from faceproof.server.schemas import JobState
from faceproof.server.settings import ServerSettings

Result = TypeVar("Result")

_MAX_WAITING_SLOW = 8
_LONGEST_FILE_NAME = 100


class Service:
    """Videos and other slow work have a thread of their own, so that photos never wait behind them."""

    def __init__(self, recognizer: Recognizer, settings: ServerSettings) -> None:
        options = backend_of(recognizer).options
        # Requests run side by side, so a request that started worker processes would only take their cores.
        self.recognizer = recognizer if options.workers == 1 else build_recognizer(replace(options, workers=1))
        self.settings = settings
        self.gallery = Gallery(settings.database, self.recognizer, check=settings.check)
        self.jobs: dict[str, Job] = {}
        self._recognizers = {backend_of(recognizer).label: self.recognizer}
        self._lock = threading.Lock()
        self._photos = ThreadPoolExecutor(min(usable_cores(), 4) + 1, "photos")
        self._slow, self._waiting_slow = ThreadPoolExecutor(1, "slow"), 0

    def close(self) -> None:
        for job in self.jobs.values():
            job.cancel()
        for threads in (self._photos, self._slow):
            threads.shutdown(wait=False, cancel_futures=True)

    async def run(self, work: Callable[[], Result], *, is_slow: bool = False) -> Result:
        if is_slow and self._waiting_slow >= _MAX_WAITING_SLOW:
            raise too_busy()
        self._waiting_slow += is_slow
        try:
            return await asyncio.get_running_loop().run_in_executor(self._slow if is_slow else self._photos, work)
        finally:
            self._waiting_slow -= is_slow

    async def run_on(self, work: Callable[..., Result], *uploads: UploadFile, is_slow: bool = False) -> Result:
        """Call `work` with a source for each upload. A large one stays in its nameless temporary file until then."""
        is_slow = is_slow or not all([is_image_file(await _header(upload)) for upload in uploads])
        return await self.run(lambda: work(*map(_source, uploads)), is_slow=is_slow)

    def model_names(self) -> list[str]:
        """Return the gallery's model, and the named ones whose files are here. A client never starts a download."""
        present = [row["name"] for row in models() if row["kind"] == "recognizer" and row["present"]]
        own = backend_of(self.recognizer).label
        return [own, *(name for name in present if name != own)]

    def recognizer_named(self, name: str | None) -> Recognizer:
        if name is None:
            return self.recognizer
        with self._lock:
            if name not in self._recognizers:
                if name not in self.model_names():
                    raise UsageError(f"This server has no such model. Choose from {', '.join(self.model_names())}.")
                plain = {robust: model for model, robust in ROBUST_MODELS.items()}.get(name)
                engine = backend_of(self.recognizer).options.engine
                options = RecognizerOptions(plain or name, robust=bool(plain), engine=engine)
                self._recognizers[name] = build_recognizer(options)
            return self._recognizers[name]

    def start_job(self, kind: str, arguments: list[str]) -> JobState:
        """Run a command with this server's recogniser. One runs at a time, as each takes all cores."""
        with self._lock:
            if running := [name for name, job in self.jobs.items() if job.is_running]:
                raise HTTPException(409, f"The command `{running[0]}` is still running. Wait for it, or cancel it.")
            self.jobs[kind] = Job([kind, *arguments, *command_line_flags([backend_of(self.recognizer)])])
        return self.job_state(kind)

    def job_state(self, kind: str) -> JobState:
        return self.jobs[kind].state() if kind in self.jobs else JobState(state="idle")

    def cancel_job(self, kind: str) -> JobState:
        if kind in self.jobs:
            self.jobs[kind].cancel()
        return self.job_state(kind)


async def _service(request: Request) -> Any:
    return request.app.state.service


Served = Annotated[Service, Depends(_service)]


def data_url(picture: np.ndarray | bytes) -> str:
    jpeg = picture if isinstance(picture, bytes) else encode_image(picture, ".jpg", 88)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _source(upload: UploadFile) -> NamedSource:
    """The file's name is only a label, and never a path."""
    name = "".join(filter(str.isprintable, upload.filename or ""))[-_LONGEST_FILE_NAME:]
    return NamedSource(name or "The upload", upload.file.read(), b"")


async def _header(upload: UploadFile) -> bytes:
    header = await upload.read(2**20)
    await upload.seek(0)
    return header
