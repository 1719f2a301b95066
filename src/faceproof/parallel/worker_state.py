"""What code can ask and share while it runs in a worker, be that a local process or one of a cluster."""

import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from faceproof.errors import FaceproofWarning

Made = TypeVar("Made")
Job = Callable[[list[Any]], list[Any]]
Answer = tuple[list[Any], list[Warning]]

_MOST_KEPT = 16  # a recogniser is up to six networks

_thread = threading.local()  # as a cluster's workers may be threads of the user's process
_kept: OrderedDict[str, Any] = OrderedDict()


def in_worker() -> bool:
    return getattr(_thread, "is_worker", False)


@contextmanager
def as_worker() -> Iterator[None]:
    before, _thread.is_worker = in_worker(), True
    try:
        yield
    finally:
        _thread.is_worker = before


def answer(job: Job, chunk: list[Any]) -> Answer:
    """The results, and the warnings that the user would not see here."""
    with as_worker(), warnings.catch_warnings(record=True) as caught:
        results = job(chunk)
    return results, [entry.message for entry in caught if isinstance(entry.message, FaceproofWarning)]


def results_of(answered: Answer) -> list[Any]:
    for message in answered[1]:
        warnings.warn(message, stacklevel=2)
    return answered[0]


def once_per_worker(token: str, make: Callable[..., Made], *arguments: Any) -> Made:
    """For `__reduce__`: what is slow to load outlives its job, as the next one may well bring it again."""
    if not in_worker():
        return make(*arguments)
    _kept[token] = _kept.pop(token) if token in _kept else make(*arguments)
    while len(_kept) > _MOST_KEPT:
        _kept.popitem(last=False)
    return _kept[token]
