"""A `concurrent.futures` executor on a Dask client."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any


class DaskExecutor(Executor):
    """Runs the calls in the order of their submission, as far as the workers allow.

    `Client.get_executor` would do, but if the scheduler dies while a result is fetched, it prints a traceback for each
    task and never completes the task's future.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._submitted = 0
        self._tasks: set[Any] = set()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        self._submitted += 1
        task = self._client.submit(function, *arguments, **keywords, pure=False, priority=-self._submitted)
        self._tasks.add(task)
        return asyncio.run_coroutine_threadsafe(self._fetch(task), self._client.loop.asyncio_loop)

    async def _fetch(self, task: Any) -> Any:
        try:
            return await self._client.gather(task, asynchronous=True)
        finally:
            self._tasks.discard(task)
            task.release()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel all that is unfinished, without waiting. The client stays open."""
        for task in self._tasks.copy():
            task.release()  # The cluster drops a task that no client wants.
