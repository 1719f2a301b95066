"""Let glibc keep freed memory for the next array. Memory that it returns to the system is slow to get back."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# Limits are pairs of byte counts for these options of mallopt: M_TRIM_THRESHOLD and M_MMAP_THRESHOLD.
_OPTIONS = (-1, -3)
ALL = (2**31 - 1, 2**31 - 1)
USUAL = (2**26, 2**25)  # These are the highest limits that glibc would choose by itself.

# Dask starts its workers with this variable, which stops glibc from choosing.
_trim_threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
_limit_stack = [(int(_trim_threshold), 2**17) if _trim_threshold.isdecimal() else USUAL]


@contextmanager
def keeping_freed_memory(limits: tuple[int, int]) -> Iterator[None]:
    """Apply `ALL` or `USUAL` within the context. With another C library than glibc, it does nothing."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)

    def apply() -> None:
        for option, limit in zip(_OPTIONS, _limit_stack[-1], strict=True):
            libc.mallopt(option, limit)

    _limit_stack.append(limits)
    apply()
    try:
        yield
    finally:
        _limit_stack.pop()
        apply()
        if limits == ALL:
            libc.malloc_trim(0)
