"""Run one job over chunks of items on a Dask cluster that the user has started."""

import logging
import os
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from faceproof.errors import ClusterError, UsageError, require_extra, warn
from faceproof.parallel.ordered import map_in_order
from faceproof.parallel.pickling import pickle_visiting
from faceproof.parallel.requirements import Requirements
from faceproof.parallel.worker_state import Job

_SECONDS_TO_CONNECT = 5
_INSTALL_ADVICE = "Install the same version, with the same extras, on every machine."


class Cluster:
    """A connection to a Dask scheduler.

    `scheduler` is its address, its JSON file, or a `distributed.Client`, which stays the user's to close.
    """

    def __init__(self, scheduler: Any) -> None:
        require_extra("cluster", "distributed")
        from distributed import Client

        if isinstance(scheduler, Client):
            if scheduler.scheduler is None:
                raise ClusterError("The Dask client is closed. Pass an open one, or the scheduler's address.")
            self._client = scheduler
            self.address = str(scheduler.scheduler.address)
            return
        self.address = os.fspath(scheduler).strip() if isinstance(scheduler, str | os.PathLike) else ""
        if not self.address:
            raise UsageError("A cluster is a distributed.Client, or a scheduler's address such as tcp://host:8786.")
        is_file = self.address.endswith(".json")
        if is_file and not Path(self.address).is_file():  # Dask would wait for it for ever.
            raise ClusterError(f"The scheduler file {self.address} does not exist.")
        location = {"scheduler_file" if is_file else "address": self.address}
        try:
            self._client = Client(**location, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {self.address} ({error}). Start one with `dask scheduler`, and name "
                "the address that it prints."
            ) from error
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It would repeat our errors at length.
        weakref.finalize(self, self._client.close, timeout=_SECONDS_TO_CONNECT)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster, (self.address,)

    def workers(self) -> int:
        """Wait until the cluster has a worker, then return the number of workers."""
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
            threads = self._client.nthreads()
        except TimeoutError as error:
            raise ClusterError(
                f"The scheduler at {self.address} has no workers. "
                f"Start some with `dask worker {self.address} --nworkers N --nthreads 1`."
            ) from error
        except Exception as error:  # A closed client raises errors of several types.
            raise self._scheduler_gone() from error
        if max(threads.values(), default=1) > 1:
            warn("A worker does one task at a time, whatever its threads. Start one for each core: --nthreads 1.")
        return max(1, len(threads))

    def map_chunks(self, job: Job, chunks: Iterator[list[Any]]) -> Iterator[Any]:
        """Yield each chunk's results once and in order, though Dask repeats the tasks of a worker that dies."""
        import cloudpickle
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        from faceproof.parallel.dask_executor import DaskExecutor
        from faceproof.parallel.dask_plugins import run_on_worker

        first_chunk = next(chunks, None)
        if first_chunk is None:
            return
        # The worker unpickles each chunk itself, once it is in the client's folder.
        pickled_chunks = map(cloudpickle.dumps, chain([first_chunk], chunks))
        with self._job_on_workers(job, first_chunk) as plugin_name, DaskExecutor(self._client) as executor:
            try:
                yield from map_in_order(executor, partial(run_on_worker, plugin_name), pickled_chunks, self._count)
            except KilledWorker as error:
                raise ClusterError(
                    f"One task killed several workers, last {error.last_worker.address}, perhaps for lack of memory. "
                    "Raise their --memory-limit, and run the job again."
                ) from error
            except (CancelledError, CommClosedError) as error:
                raise self._scheduler_gone() from error

    @contextmanager
    def _job_on_workers(self, job: Job, first_chunk: list[Any]) -> Iterator[str]:
        """Check the workers and send them the job. The context's value is the name of the job's plugin."""
        from faceproof.parallel.dask_plugins import JobPlugin

        requirements = Requirements()
        try:
            pickled_job = pickle_visiting(job, requirements.visit)
            pickle_visiting(first_chunk, requirements.visit)
        except Exception as error:  # A user's object may raise anything.
            message = f'The model cannot be sent to a cluster ({error}). Name it as "module:function".'
            raise ClusterError(message) from error
        requirements.add(item for item in first_chunk if isinstance(item, str))
        self.workers()
        with requirements.with_output_markers() as marked:
            self._check_workers(marked)
        plugin = JobPlugin(self._client.id, pickled_job, requirements)
        try:
            self._register(plugin)
            yield plugin.name
        finally:
            if self._client.status == "running":
                with suppress(OSError, ValueError):  # The cluster may be what failed, or the job never reached it.
                    self._client.unregister_worker_plugin(plugin.name)

    def _check_workers(self, requirements: Requirements) -> None:
        try:
            problems = self._client.run(requirements.unmet, on_error="return")
        except OSError as error:
            raise self._scheduler_gone() from error
        for worker, problem in sorted(problems.items()):
            if isinstance(problem, str):
                raise ClusterError(f"The worker {worker} {problem}")
            if problem is not None and not isinstance(problem, OSError):  # An OSError means that the worker has died.
                raise ClusterError(f"The worker {worker} cannot run faceproof ({problem}). {_INSTALL_ADVICE}")

    def _register(self, job_plugin: Any) -> None:
        from faceproof.parallel.dask_plugins import AbandonedJobRemover

        try:
            self._client.register_plugin(AbandonedJobRemover())
            try:
                self._client.register_plugin(job_plugin)
            except OSError:  # A worker has died meanwhile, and the others may not have the plugin yet.
                self._client.register_plugin(job_plugin)
        except OSError as error:
            raise self._scheduler_gone() from error
        except (ImportError, AttributeError) as error:
            message = f"The scheduler at {self.address} cannot run faceproof ({error}). {_INSTALL_ADVICE}"
            raise ClusterError(message) from error

    def _count(self) -> int:
        try:
            count = len(self._client.nthreads())
        except Exception as error:
            raise self._scheduler_gone() from error
        if count == 0:
            warn(f"The cluster at {self.address} has lost all its workers. The job waits for new ones.")
        return count

    def _scheduler_gone(self) -> ClusterError:
        return ClusterError(f"The scheduler at {self.address} is gone. Start it again, and repeat the command.")
