"""Run one job over chunks of items, and choose where: in this process, in worker processes, or on a cluster."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from numbers import Integral
from typing import Any, TypeVar

from faceproof.errors import UsageError
from faceproof.parallel.cluster import Cluster
from faceproof.parallel.processes import map_in_processes, pickle_job
from faceproof.parallel.worker_state import Job

Item = TypeVar("Item")
Result = TypeVar("Result")
Workers = int | Cluster | None

# Workers take a few seconds to start and load the models, so by default they join only a job that repays that.
_SECONDS_BEFORE_WORKERS = 1.5
_SECONDS_LEFT_FOR_WORKERS = 8.0
_SECONDS_TO_LOAD = 2.0  # The first chunk also loads the models, so this much of its time is not counted.
_MAX_COUNT = 1024  # A user may ask for this many threads or workers.
_MAX_BEYOND_CORES = 64  # More than these are started only on a machine with as many cores.


def chosen_workers(workers: int | None, cluster: Any = None) -> Workers:
    """Turn the `workers` and `cluster` arguments of a public function into the `workers` of `map_chunks`."""
    check_count(workers, "workers")
    if cluster is None:
        return workers
    if workers not in (None, 1):
        raise UsageError("A cluster has its own workers. Leave out --workers.")
    return cluster if isinstance(cluster, Cluster) else Cluster(cluster)


def check_count(count: int | None, what: str) -> None:
    """Refuse a number of threads or workers that cannot be meant."""
    if count is None:
        return
    if not isinstance(count, Integral):
        raise UsageError(f"The number of {what} must be a whole number, not {count!r}.")
    if count < 1:
        raise UsageError(f"The number of {what} must be at least 1, not {count}.")
    if count > _MAX_COUNT:
        raise UsageError(f"The number of {what} must be at most {_MAX_COUNT}. Leave it out to use every core.")


def bounded(count: int) -> int:
    """Return how many threads or processes to start when `count` are asked for."""
    return count if count <= _MAX_BEYOND_CORES else min(count, max(_MAX_BEYOND_CORES, usable_cores()))


def usable_cores() -> int:
    """Return the number of cores that this process may use, within its affinity and its container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def default_threads() -> int:
    """Return the threads for one network: OMP_NUM_THREADS, which workers are started with, or else every core."""
    try:
        asked = int(os.environ.get("OMP_NUM_THREADS", ""))
    except ValueError:
        return usable_cores()
    return bounded(asked) if 1 <= asked <= _MAX_COUNT else usable_cores()


def chunked(items: Iterable[Item], limit: float, weight: Callable[[Item], float] = lambda _: 1) -> Iterator[list[Item]]:
    """Group items in order. A chunk ends as soon as its weight reaches `limit`."""
    chunk: list[Item] = []
    total = 0.0
    for item in items:
        chunk.append(item)
        total += weight(item)
        if total >= limit:
            yield chunk
            chunk, total = [], 0.0
    if chunk:
        yield chunk


def map_chunks(
    job: Callable[[list[Item]], list[Result]],
    chunks: Iterable[list[Item]],
    *,
    workers: Workers,
    total: int | None = None,
) -> Iterator[Result]:
    """Yield the results of `job` on each chunk, in order, with a bounded number of chunks in flight.

    `workers=None` starts in this process, and goes on with one worker per core if the job proves long. Given the
    `total` number of items, a job that is nearly done stays here. So does one that holds a model on a GPU, as each
    worker would open a CUDA context and load the model there. The job is sent to each worker once, so a model that it
    holds loads once per worker.

    A cluster's workers must see the files that the job and its first chunk name: every `Path` in them, every item
    that is a string, and the `shared_paths` and `output_folder` of any object in them that has such a property.
    """
    chunks = iter(chunks)
    if isinstance(workers, Cluster):
        yield from workers.map_chunks(job, chunks)
        return
    if workers is None:
        yield from _map_until_long(job, chunks, math.inf if total is None else total)
    first_chunks = list(islice(chunks, bounded(usable_cores() if workers is None else workers)))
    chunks = chain(first_chunks, chunks)
    processes = len(first_chunks)
    pickled_job = pickle_job(job, allow_gpu=workers is not None) if processes > 1 else None
    if pickled_job is None:
        for chunk in chunks:
            yield from job(chunk)
    else:
        yield from map_in_processes(pickled_job, chunks, processes, max(1, default_threads() // processes))


def _map_until_long(job: Job, chunks: Iterator[list[Any]], items_left: float) -> Iterator[Any]:
    """Run the job in this process until it has taken long enough, and has enough left, for workers to pay off."""
    busy_seconds = 0.0
    for index, chunk in enumerate(chunks):
        started = time.monotonic()
        results = job(chunk)
        seconds = time.monotonic() - started
        busy_seconds += max(0, seconds - _SECONDS_TO_LOAD) if index == 0 else seconds
        items_left -= len(chunk)
        yield from results
        if busy_seconds > _SECONDS_BEFORE_WORKERS and items_left * seconds > _SECONDS_LEFT_FOR_WORKERS * len(chunk):
            return
