"""Run one job over chunks of items, in this process, in worker processes, or on a cluster."""

import io
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from itertools import chain, islice
from numbers import Integral
from typing import Any, TypeVar

from tqdm import tqdm

from faceproof.errors import FaceproofError, FaceproofWarning, UsageError
from faceproof.parallel.cluster import IN_FLIGHT_PER_WORKER, Cluster
from faceproof.parallel.worker_state import Answer, Job, answer, results_of

Item = TypeVar("Item")
Result = TypeVar("Result")
Workers = int | Cluster | None

# Starting workers takes about a second, so by default they join only a job that has outlasted that.
_SECONDS_BEFORE_WORKERS = 1.5
_SECONDS_TO_LOAD = 2.0  # of the first chunk's time, which also loads the models
_MAX_COUNT = 1024  # of threads or workers that a user may ask for
_MAX_BEYOND_CORES = 64  # more are started only on a machine with as many cores
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")

_worker_job: Job | None = None


def chosen_workers(workers: int | None, cluster: Any = None) -> Workers:
    """From the two arguments that the public functions take."""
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
    """How many threads or processes to start when `count` are asked for."""
    return count if count <= _MAX_BEYOND_CORES else min(count, max(_MAX_BEYOND_CORES, usable_cores()))


def usable_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def default_threads() -> int:
    """Threads for one network: OMP_NUM_THREADS, which workers are started with, or else every core."""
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
    job: Callable[[list[Item]], list[Result]], chunks: Iterable[list[Item]], *, workers: Workers
) -> Iterator[Result]:
    """Yield the results of `job` on each chunk, in order, with a bounded number of chunks in flight.

    `workers=None` starts in this process, and goes on with one worker per core if the job proves long. A job that
    holds a model on a GPU stays in this process, as each worker would open a CUDA context and load the model there.
    The job is sent to each worker once, so a model that it holds loads once per worker.
    """
    chunks = iter(chunks)
    if isinstance(workers, Cluster):
        yield from workers.map_chunks(job, chunks)
        return
    is_automatic = workers is None
    if workers is None:
        busy = 0.0
        for index, chunk in enumerate(chunks):
            started = time.monotonic()
            results = job(chunk)
            busy += max(0, time.monotonic() - started - (0 if index else _SECONDS_TO_LOAD))
            yield from results
            if busy > _SECONDS_BEFORE_WORKERS:
                break
        else:
            return
        workers = usable_cores()

    head = list(islice(chunks, bounded(workers)))
    workers, chunks = len(head), chain(head, chunks)
    pickled_job = _pickled(job, allow_gpu=not is_automatic) if workers > 1 else None
    if pickled_job is None:
        for chunk in chunks:
            yield from job(chunk)
    else:
        yield from _map_in_processes(pickled_job, chunks, workers)


class _OnGpuError(Exception):
    """Ends the pickling of a job that holds a model on a GPU."""


def _pickled(job: object, *, allow_gpu: bool) -> bytes | None:
    """The job as workers receive it, or None if it must stay in this process."""
    import multiprocessing

    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            # Both our networks and PyTorch's tensors have this property.
            if not allow_gpu and hasattr(type(part), "is_cuda") and part.is_cuda is True:  # type: ignore[attr-defined]
                raise _OnGpuError
            return super().reducer_override(part)

    if multiprocessing.current_process().daemon:  # a pool's worker may not have children
        return None
    try:
        Pickler(file := io.BytesIO()).dump(job)
        return file.getvalue()
    except _OnGpuError:
        return None
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        warnings.warn(
            f"The model cannot be sent to other processes ({error}), so one worker does the job. "
            'Name it as "module:function" to use more.',
            FaceproofWarning,
            stacklevel=2,
        )
        return None


def _map_in_processes(pickled_job: bytes, chunks: Iterator[list[Item]], workers: int) -> Iterator[Any]:
    # loky starts fresh interpreters: safe beside threads, and a script needs no `__main__` guard.
    from loky import ProcessPoolExecutor

    threads = str(max(1, default_threads() // workers))
    executor = ProcessPoolExecutor(
        workers,
        initializer=_start_worker,
        initargs=(pickled_job, os.getpid()),
        env=dict.fromkeys(_THREAD_VARIABLES, threads),
    )
    pending: deque[Future] = deque()
    try:
        while True:
            room = workers * IN_FLIGHT_PER_WORKER - len(pending)
            pending.extend(executor.submit(_run_chunk, chunk) for chunk in islice(chunks, room))
            if not pending:
                return
            yield from results_of(pending.popleft().result())
    except BrokenExecutor as error:
        raise FaceproofError(
            "A worker process died, perhaps for lack of memory. Run the job again with fewer workers."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def _start_worker(pickled_job: bytes, parent: int) -> None:
    global _worker_job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    sys.stdout = sys.stderr  # what a user's model prints must not get among the results
    tqdm.set_lock(threading.RLock())  # a library's bar would make a semaphore, which a killed worker leaks
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    _worker_job = pickle.loads(pickled_job)


def _exit_with(parent: int) -> None:
    """Leave no orphan behind a parent that was killed."""
    if sys.platform == "win32":  # where an orphan keeps its parent's number
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
    os._exit(1)


def _run_chunk(chunk: list[Any]) -> Answer:
    assert _worker_job is not None
    return answer(_worker_job, chunk)
