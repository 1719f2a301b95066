"""The state of a worker, whether it is a local process or part of a cluster."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from faceproof.errors import FaceproofWarning

Loaded = TypeVar("Loaded")
Job = Callable[[list[Any]], list[Any]]

_MAX_LOADED = 16  # One recogniser has up to six networks.

_is_worker = ContextVar("is_worker", default=False)  # A cluster's workers may be threads of the user's process.
_loaded: OrderedDict[str, Any] = OrderedDict()


class ChunkOutput(NamedTuple):
    results: list[Any]
    warnings: list[Warning]


def in_worker() -> bool:
    return _is_worker.get()


@contextmanager
def as_worker() -> Iterator[None]:
    token = _is_worker.set(True)
    try:
        yield
    finally:
        _is_worker.reset(token)


def run_chunk(job: Job, chunk: list[Any]) -> ChunkOutput:
    """Run the job, and collect its warnings, which the user would not see in a worker."""
    with as_worker(), warnings.catch_warnings(record=True) as caught:
        results = job(chunk)
    return ChunkOutput(results, [entry.message for entry in caught if isinstance(entry.message, FaceproofWarning)])


def once_per_worker(token: str, make: Callable[..., Loaded], *arguments: Any) -> Loaded:
    """Return `make(*arguments)`, which a worker computes only once for each `token`.

    An object that is slow to load returns this function from `__reduce__`, so that later jobs find it loaded.
    """
    if not in_worker():
        return make(*arguments)
    if token not in _loaded:
        _loaded[token] = make(*arguments)
    _loaded.move_to_end(token)
    while len(_loaded) > _MAX_LOADED:
        _loaded.popitem(last=False)
    return _loaded[token]
