"""The progress bar of every command."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from tqdm import tqdm

from faceproof.parallel.worker_state import in_worker

Item = TypeVar("Item")


def progress(
    items: Iterable[Item],
    label: str,
    *,
    total: int | Callable[[], int] | None = None,
    unit: str = "file",
    done: int = 0,
    status: Mapping[str, str] | None = None,
) -> Iterator[Item]:
    """Pass `items` through, with a bar on standard error once the work proves long. TQDM_DISABLE=1 hides it.

    `done` counts the items of an earlier run. `status` is shown beside the bar, and the caller may change it while
    the work runs. A `total` that changes is given as a function.
    """
    if in_worker() or sys.stderr is None:
        yield from items
        return
    # A log file gets a line now and then, and not ten a second.
    delay, interval = (1.0, 0.1) if sys.stderr.isatty() else (5.0, 10.0)
    first_total = total() if callable(total) else total
    with tqdm(
        items, desc=label, total=first_total, unit=unit, initial=done, delay=delay, mininterval=interval, leave=False
    ) as bar:
        for item in bar:
            yield item
            if callable(total):
                bar.total = total()
            if status:
                bar.set_postfix(status, refresh=False)
