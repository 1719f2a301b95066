"""What the routes share: the gallery, the recognisers, the threads that run them, and the long jobs."""

import asyncio
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import methodcaller
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request, UploadFile

from faceproof.media.images import is_image_file
from faceproof.media.inputs import NamedSource
from faceproof.parallel.processes import WorkerPool, pickle_job
from faceproof.parallel.workers import bounded, default_threads, usable_cores
from faceproof.recognition.backend import command_line_flags
from faceproof.recognition.recognizer import Recognizer, backend_of, build_recognizer
from faceproof.server.answers import Answers
from faceproof.server.guard import too_busy
from faceproof.server.jobs import Job
from faceproof.server.schemas import JobState
from faceproof.server.settings import ServerSettings

Result = TypeVar("Result")

_MAX_SLOW_REQUESTS = 8
_MAX_WORKERS = 4  # Each holds the gallery's faces, so more are started only if they are asked for.
_LONGEST_FILE_NAME = 100


class Lane:
    """Threads for one kind of work, which is refused while too much of it is under way."""

    def __init__(self, threads: int, most_requests: float = math.inf) -> None:
        self._threads, self._most_requests = ThreadPoolExecutor(threads), most_requests
        self.requests = 0

    async def run(self, work: Callable[[], Result]) -> Result:
        if self.requests >= self._most_requests:
            raise too_busy()
        self.requests += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self.requests -= 1

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Service:
    """Photos go to worker processes. Videos and other slow work have threads here, so no kind waits for another."""

    def __init__(self, recognizer: Recognizer, settings: ServerSettings) -> None:
        options = backend_of(recognizer).options
        # Requests run side by side, so a request that started workers of its own would only take their cores.
        self.recognizer = recognizer if options.workers == 1 else build_recognizer(replace(options, workers=1))
        self.settings = settings
        self.answers = Answers(self.recognizer, settings.database.absolute(), settings.check)
        self.gallery = self.answers.gallery
        self.jobs: dict[str, Job] = {}
        self._lock = threading.Lock()
        is_counted = isinstance(options.workers, int)
        self._workers = (
            bounded(options.workers) if isinstance(options.workers, int) else min(usable_cores(), _MAX_WORKERS)
        )
        job = pickle_job(self.answers, allow_gpu=is_counted) if self._workers > 1 else None
        self._pool = job and WorkerPool(job, self._workers, max(1, default_threads() // self._workers))
        self.photos = Lane(2 * self._workers)  # Each worker has its next photo at hand.
        self.videos, self.slow = Lane(2, _MAX_SLOW_REQUESTS), Lane(1, _MAX_SLOW_REQUESTS)

    def warm_up(self) -> None:
        """Start the workers and load the networks, so that the first request is as fast as the others."""
        if self._pool:
            list(self._pool.map(iter([[Answers.warm_up]] * self._workers)))
        else:
            self.answers.warm_up()

    def close(self) -> None:
        for job in self.jobs.values():
            job.cancel()
        for lane in (self.photos, self.videos, self.slow):
            lane.close()
        if self._pool:
            self._pool.close()

    async def answer(
        self, method: Callable[..., Any], *uploads: UploadFile, is_slow: bool = False, **options: Any
    ) -> Any:
        """Call a method of `Answers` with a source for each upload, which is read only when its turn comes."""
        are_photos = all([is_image_file(await _header(upload)) for upload in uploads])
        lane = self.slow if is_slow else self.photos if are_photos else self.videos

        def work() -> Any:
            request = methodcaller(method.__name__, *map(_source, uploads), **options)
            if lane is not self.photos or not self._pool:
                return request(self.answers)
            (answer,) = self._pool.map(iter([[request]]))
            return answer

        return await lane.run(work)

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


def _source(upload: UploadFile) -> NamedSource:
    """The file's name is only a label, and never a path."""
    name = "".join(filter(str.isprintable, upload.filename or ""))[-_LONGEST_FILE_NAME:]
    return NamedSource(name or "The upload", upload.file.read(), b"")


async def _header(upload: UploadFile) -> bytes:
    header = await upload.read(2**20)
    await upload.seek(0)
    return header
