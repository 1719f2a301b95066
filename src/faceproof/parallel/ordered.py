"""The loop that feeds chunks to an executor, whether its workers are local processes or those of a cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from itertools import islice
from time import monotonic
from typing import Any

from faceproof.parallel.worker_state import ChunkOutput

_CHUNKS_PER_WORKER = 3
_SECONDS_BETWEEN_COUNTS = 5


def map_in_order(
    executor: Executor, run: Callable[[Any], ChunkOutput], chunks: Iterator[Any], count_workers: Callable[[], int]
) -> Iterator[Any]:
    """Yield the results of `run` on each chunk in order, and repeat the workers' warnings in this process.

    Unlike `Executor.map`, it reads only a few chunks ahead for each worker. A cluster's workers come and go, so
    `count_workers` is called every few seconds. It may raise an error to end the wait.
    """
    pending: deque[Future[ChunkOutput]] = deque()
    workers = count_workers()
    counted_at = monotonic()
    while True:
        room = max(1, workers) * _CHUNKS_PER_WORKER - len(pending)
        pending.extend(executor.submit(run, chunk) for chunk in islice(chunks, max(0, room)))
        if not pending:
            return
        if wait([pending[0]], timeout=_SECONDS_BETWEEN_COUNTS).done:
            output = pending.popleft().result()
            for warning in output.warnings:
                warnings.warn(warning, stacklevel=2)
            yield from output.results
        if monotonic() - counted_at > _SECONDS_BETWEEN_COUNTS:
            workers = count_workers()
            counted_at = monotonic()
