"""Let one stage of a stream work in a thread of its own, while the next stage uses what it gave."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Generator[Item, None, None], count: int) -> Generator[Item, None, None]:
    """Yield the items, none of which may be None, while a thread makes up to `count` more.

    An error comes at its own place in the stream. If the reader stops early, so does the thread.
    """
    next_item = partial(copy_context().run, next, items, None)  # The context tells whether this is a worker.
    with closing(items), ThreadPoolExecutor(1) as thread:
        pending = deque(thread.submit(next_item) for _ in range(count))
        try:
            while (item := pending.popleft().result()) is not None:
                pending.append(thread.submit(next_item))
                yield item
        finally:
            thread.shutdown(cancel_futures=True)
