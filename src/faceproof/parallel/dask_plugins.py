"""The code that runs on a Dask cluster's workers and on its scheduler."""

import pickle
import secrets
import sys
import threading
from contextlib import chdir, nullcontext
from functools import cached_property
from pathlib import Path

from distributed import Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from faceproof.errors import ClusterError
from faceproof.parallel import memory
from faceproof.parallel.requirements import Requirements
from faceproof.parallel.worker_state import ChunkOutput, Job, as_worker, run_chunk

# The current folder, the warning filters and PyTorch's seed belong to the whole process.
_one_task_at_a_time = threading.Lock()


class JobPlugin(WorkerPlugin):
    """Dask sends this to each worker once, and also to workers that join or restart later.

    It has no `setup`, which would block the worker's event loop, and whose errors would stop a worker from starting.
    """

    def __init__(self, client_id: str, pickled_job: bytes, requirements: Requirements) -> None:
        self.name = _name_prefix(client_id) + secrets.token_hex(8)
        self._pickled_job = pickled_job
        self._requirements = requirements
        self._client_folder = Path.cwd()

    @cached_property
    def _job(self) -> Job:
        # A worker that joined late was not checked at the start. Since then, a file may have grown.
        if problem := self._requirements.unmet(compare_sizes=False):
            raise ClusterError(f"The worker {get_worker().address} {problem}")
        return pickle.loads(self._pickled_job)

    def run(self, pickled_chunk: bytes) -> ChunkOutput:
        folder = self._client_folder
        with _one_task_at_a_time, chdir(folder) if folder.is_dir() else nullcontext():
            if str(folder) not in sys.path:  # A user's function is pickled by the name of its module.
                sys.path.append(str(folder))
            try:
                with as_worker():
                    job = self._job
                    chunk = pickle.loads(pickled_chunk)
            except (ImportError, AttributeError) as error:
                raise ClusterError(
                    f"The worker {get_worker().address} cannot load the job ({error}). Install the same packages there."
                ) from error
            with memory.keeping_freed_memory(memory.USUAL):
                return run_chunk(job, chunk)


def run_on_worker(plugin_name: str, pickled_chunk: bytes) -> ChunkOutput:
    plugin = get_worker().plugins[plugin_name]
    assert isinstance(plugin, JobPlugin)
    return plugin.run(pickled_chunk)


class AbandonedJobRemover(SchedulerPlugin):
    """Removes the jobs of a client that was killed. Dask would keep them, with their models, for ever."""

    name = "faceproof-abandoned-job-remover"
    idempotent = True

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for name in scheduler.worker_plugins:
            if name.startswith(_name_prefix(client)):
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)


def _name_prefix(client_id: str) -> str:
    return f"faceproof-{client_id}-"
