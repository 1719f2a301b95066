"""Run one job over chunks of items in worker processes on this machine."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing
from typing import Any

from tqdm import tqdm

from faceproof.errors import FaceproofError, warn
from faceproof.parallel.ordered import map_in_order
from faceproof.parallel.pickling import pickle_visiting
from faceproof.parallel.worker_state import ChunkOutput, Job, run_chunk

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")

_worker_job: Job | None = None


class _OnGpuError(Exception):
    """Ends the pickling of a job that holds a model on a GPU."""


def pickle_job(job: Job, *, allow_gpu: bool) -> bytes | None:
    """Return the job as worker processes receive it, or None if it must stay in this process."""
    import multiprocessing

    def refuse_gpu(part: Any) -> None:
        # Both our networks and PyTorch's tensors have this property.
        if not allow_gpu and hasattr(type(part), "is_cuda") and part.is_cuda is True:
            raise _OnGpuError

    if multiprocessing.current_process().daemon:  # A pool's worker may not have children.
        return None
    try:
        return pickle_visiting(job, refuse_gpu)
    except _OnGpuError:
        return None
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        warn(
            f"The model cannot be sent to other processes ({error}), so one worker does the job. "
            'Name it as "module:function" to use more.'
        )
        return None


def map_in_processes(pickled_job: bytes, chunks: Iterator[list[Any]], workers: int, threads: int) -> Iterator[Any]:
    """Yield the job's results in order, from `workers` new processes that have `threads` threads each."""
    with closing(WorkerPool(pickled_job, workers, threads)) as pool:
        yield from pool.map(chunks)


class WorkerPool:
    """Processes that hold one job until they are closed. Threads may share them."""

    def __init__(self, pickled_job: bytes, workers: int, threads: int) -> None:
        self._pickled_job, self._workers, self._threads = pickled_job, workers, threads
        self._executor: Any = None
        self._lock = threading.Lock()

    def map(self, chunks: Iterator[list[Any]]) -> Iterator[Any]:
        """Yield the job's results in order. If a worker dies, this fails, and the next call starts new ones."""
        # loky starts fresh interpreters, which is safe beside threads and needs no `__main__` guard in a script.
        from loky import ProcessPoolExecutor

        with self._lock:
            executor = self._executor = self._executor or ProcessPoolExecutor(
                self._workers,
                initializer=_start_worker,
                initargs=(self._pickled_job, os.getpid()),
                env=dict.fromkeys(_THREAD_VARIABLES, str(self._threads)),
            )
        try:
            yield from map_in_order(executor, _run_worker_job, chunks, lambda: self._workers)
        except BrokenExecutor as error:
            if executor is self._executor:
                self.close()
            raise FaceproofError(
                "A worker process died, perhaps for lack of memory. Run the job again with fewer workers."
            ) from error

    def close(self) -> None:
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)


def _start_worker(pickled_job: bytes, parent_pid: int) -> None:
    global _worker_job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    sys.stdout = sys.stderr  # What a user's model prints must not get among the results.
    tqdm.set_lock(threading.RLock())  # A library's progress bar would make a semaphore, which a killed worker leaks.
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    _worker_job = pickle.loads(pickled_job)


def _exit_with_parent(parent_pid: int) -> None:
    """Wait for the parent to end, then end this process, so that a killed parent leaves no orphans."""
    if sys.platform == "win32":  # On Windows, an orphan keeps its parent's process ID.
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid), _winapi.INFINITE)
    else:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
    os._exit(1)


def _run_worker_job(chunk: list[Any]) -> ChunkOutput:
    assert _worker_job is not None
    return run_chunk(_worker_job, chunk)
