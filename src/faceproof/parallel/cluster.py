"""Run one job over chunks of items on a Dask cluster that the user has started."""

import io
import logging
import os
import queue
import secrets
import warnings
import weakref
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path, PurePath
from time import monotonic
from typing import Any

from faceproof.errors import ClusterError, FaceproofWarning, UsageError, require_extra
from faceproof.parallel import remote
from faceproof.parallel.worker_state import Answer, Job, results_of

IN_FLIGHT_PER_WORKER = 3
_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_COUNTS = 5  # of the workers, which may come and go
_MOST_PATHS = 50  # that a job or its first chunk names, and each worker looks for


class Cluster:
    """A `distributed.Client`, which stays the user's to close; or a scheduler's address, or its JSON file."""

    def __init__(self, scheduler: Any) -> None:
        require_extra("cluster", "distributed")
        from distributed import Client

        if isinstance(scheduler, Client):
            if scheduler.scheduler is None:
                raise ClusterError("The Dask client is closed. Pass an open one, or the scheduler's address.")
            self._client, self.address = scheduler, str(scheduler.scheduler.address)
            return
        if not isinstance(scheduler, str | os.PathLike) or not (address := os.fspath(scheduler).strip()):
            raise UsageError("A cluster is a distributed.Client, or a scheduler's address such as tcp://host:8786.")
        self.address, key = address, "scheduler_file" if address.endswith(".json") else "address"
        if key == "scheduler_file" and not Path(address).is_file():  # Dask would wait for it for ever
            raise ClusterError(f"The scheduler file {address} does not exist.")
        try:
            self._client = Client(**{key: address}, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and name the "
                "address that it prints."
            ) from error
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it would repeat our errors at length
        weakref.finalize(self, self._client.close, timeout=_SECONDS_TO_CONNECT)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster, (self.address,)

    def workers(self) -> int:
        """Their number, once there is one."""
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
            threads = self._client.nthreads()
        except TimeoutError as error:
            raise ClusterError(
                f"The scheduler at {self.address} has no workers. "
                f"Start some with `dask worker {self.address} --nworkers N --nthreads 1`."
            ) from error
        except Exception as error:  # what a closed client raises is not of one kind
            raise self._lost() from error
        if max(threads.values(), default=1) > 1:
            message = "A worker does one task at a time, whatever its threads. Start one for each core: --nthreads 1."
            warnings.warn(message, FaceproofWarning, stacklevel=2)
        return max(1, len(threads))

    def map_chunks(self, job: Job, chunks: Iterator[list[Any]]) -> Iterator[Any]:
        """In order, and each chunk's results once, though Dask does a dead worker's tasks again."""
        if (first := next(chunks, None)) is None:
            return
        pickled, sights = _with_paths(job, relative=False)
        token, sights = secrets.token_hex(8), sights | _with_paths(first, relative=True)[1]
        terms = (token, pickled, str(Path.cwd()), sights, version("faceproof"))
        window = self.workers() * IN_FLIGHT_PER_WORKER
        try:
            self._install(terms, None)
            for answered in self._answers(terms, chain([first], chunks), window):
                yield from results_of(answered)
        finally:
            with suppress(Exception):  # the cluster may be what failed
                if self._client.status == "running":
                    self._client.run(remote.forget, token, wait=False, on_error="ignore")

    def _answers(self, terms: tuple[Any, ...], chunks: Iterator[list[Any]], window: int) -> Iterator[Answer]:
        import cloudpickle

        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running: dict[Any, tuple[int, bytes]] = {}  # a future that is dropped is cancelled
        ready: dict[int, Answer] = {}
        sent, given, counted = 0, 0, monotonic()

        def submit(place: int, chunk: bytes) -> None:
            key = f"faceproof-{secrets.token_hex(16)}"
            future = self._client.submit(remote.run, terms[0], chunk, key=key, priority=-place)
            running[future] = place, chunk
            future.add_done_callback(finished.put)

        try:
            while True:
                for chunk in islice(chunks, max(0, window - sent + given)):
                    submit(sent, cloudpickle.dumps(chunk))
                    sent += 1
                if given == sent:
                    return
                futures = []
                with suppress(queue.Empty):
                    futures.append(finished.get(timeout=_SECONDS_BETWEEN_COUNTS))
                    futures += [finished.get() for _ in range(finished.qsize())]
                for future, answered in zip(futures, self._gather(futures), strict=True):
                    place, pickled = running.pop(future)
                    if isinstance(answered, str):
                        self._install(terms, [answered])
                        submit(place, pickled)
                    else:
                        ready[place] = answered
                if monotonic() - counted > _SECONDS_BETWEEN_COUNTS:
                    if not (workers := self._count()):
                        message = f"The cluster at {self.address} has lost all its workers. The job waits for new ones."
                        warnings.warn(message, FaceproofWarning, stacklevel=2)
                    window, counted = max(1, workers) * IN_FLIGHT_PER_WORKER, monotonic()
                while given in ready:
                    yield ready.pop(given)
                    given += 1
        finally:
            for future in running:
                future.release()

    def _gather(self, futures: list[Any]) -> list[Answer | str]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            return self._client.gather(futures) if futures else []
        except KilledWorker as error:
            raise ClusterError(
                f"One task killed several workers, last {error.last_worker.address}, perhaps for lack of memory. "
                "Raise their --memory-limit, and run the job again."
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise self._lost() from error

    def _install(self, terms: tuple[Any, ...], workers: list[str] | None) -> None:
        """One that dies meanwhile is no fault."""
        try:
            objections = self._client.run(
                remote.install, *terms, is_late=bool(workers), workers=workers, on_error="return"
            )
        except OSError as error:
            raise self._lost() from error
        for worker, objection in sorted(objections.items()):
            if isinstance(objection, Exception) and not isinstance(objection, OSError):
                objection = f"cannot run faceproof ({objection}). Install it, with the same extras, on every machine."
            if isinstance(objection, str):
                raise ClusterError(f"The worker {worker} {objection}")

    def _count(self) -> int:
        try:
            return len(self._client.nthreads())
        except Exception as error:
            raise self._lost() from error

    def _lost(self) -> ClusterError:
        return ClusterError(f"The scheduler at {self.address} is gone. Start it again, and repeat the command.")


def _with_paths(thing: object, *, relative: bool) -> tuple[bytes, dict[str, int | None]]:
    """Its pickle, and the files and folders of this machine that it names.

    A folder comes with one of its entries, as a worker may have an empty one of the same name.
    """
    import cloudpickle

    names: dict[str, None] = {}

    class Noting(cloudpickle.Pickler):
        def persistent_id(self, part: object) -> None:
            is_path = isinstance(part, PurePath) or (type(part) is str and part and (relative or os.path.isabs(part)))  # noqa: PTH117
            if is_path and len(names) < _MOST_PATHS and remote.size_of(str(part)) != -1:
                names[os.path.join(Path.cwd(), str(part))] = None  # noqa: PTH118 (keeps `..` for the worker to follow)

    try:
        Noting(file := io.BytesIO()).dump(thing)
    except Exception as error:  # whatever a user's object raises
        raise ClusterError(f'The model cannot be sent to a cluster ({error}). Name it as "module:function".') from error
    for folder in filter(os.path.isdir, list(names)):
        with suppress(OSError), os.scandir(folder) as entries:
            lasting = (entry.path for entry in entries if entry.is_dir() and not entry.name.startswith((".", "_")))
            names |= dict.fromkeys(islice(lasting, 1))
    return file.getvalue(), {name: remote.size_of(name) for name in names}
