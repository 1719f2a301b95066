"""What a Dask worker runs for a client."""

import os
import pickle
import sys
import threading
from collections.abc import Mapping
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from faceproof.errors import ClusterError
from faceproof.parallel import memory
from faceproof.parallel.worker_state import Answer, Job, answer, as_worker

_MOST_JOBS = 8  # a killed client cannot take its job back

Sights = Mapping[str, int | None]  # absolute paths, with each file's size


@dataclass
class _Installed:
    pickled: bytes
    folder: str  # the client's current one
    job: Job | None = None


_jobs: dict[str, _Installed] = {}
_one_at_a_time = threading.Lock()  # the current folder, the warnings and PyTorch's seed belong to the whole process


def install(token: str, pickled: bytes, folder: str, sights: Sights, release: str, *, is_late: bool) -> str | None:
    """Returns why this worker cannot do the job. It runs in the worker's event loop, so it loads nothing."""
    if (own := version("faceproof")) != release:
        return f"has faceproof {own}, and this is {release}. Install the same on every machine."
    for path, size in sights.items():
        if size_of(path) == -1 if is_late else size_of(path) != size:  # by then, a file may have grown
            return (
                f"{'sees another file at' if os.path.exists(path) else 'cannot see'} {path}. "  # noqa: PTH110
                "Every worker needs the data, the model and the output under the same paths as this machine."
            )
    _jobs.setdefault(token, _Installed(pickled, folder))
    while len(_jobs) > _MOST_JOBS:
        del _jobs[next(iter(_jobs))]
    return None


async def forget(token: str) -> None:
    _jobs.pop(token, None)


def run(token: str, pickled_chunk: bytes) -> Answer | str:
    """A worker that lacks the job, as it joined or restarted since, answers with its address."""
    from distributed import get_worker

    if (installed := _jobs.get(token)) is None:
        return str(get_worker().address)
    with _one_at_a_time, chdir(installed.folder) if os.path.isdir(installed.folder) else nullcontext():  # noqa: PTH112
        if installed.folder not in sys.path:  # a function of the user's is pickled by its module's name
            sys.path.append(installed.folder)
        try:
            with as_worker():
                installed.job = installed.job or pickle.loads(installed.pickled)
                chunk: list[Any] = pickle.loads(pickled_chunk)
        except (ImportError, AttributeError) as error:
            raise ClusterError(
                f"The worker {get_worker().address} cannot load the job ({error}). Install the same packages there."
            ) from error
        with memory.keeping_freed_memory(memory.USUAL):
            return answer(installed.job, chunk)


def size_of(path: str) -> int | None:
    """None for a folder, and -1 for what is not there."""
    try:
        return None if os.path.isdir(path) else os.path.getsize(path)  # noqa: PTH112, PTH202
    except (OSError, ValueError):
        return -1
