"""How much freed memory glibc keeps for the next array. What it returns to the system must be faulted in again."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_OPTIONS = (-1, -3)  # mallopt's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_TRIM_VARIABLE = "MALLOC_TRIM_THRESHOLD_"

ALL = (2**31 - 1, 2**31 - 1)
USUAL = (2**26, 2**25)  # where glibc's own tuning ends

# Dask starts its workers with that variable, which turns the tuning off.
_asked = os.environ.get(_TRIM_VARIABLE, "")
_limits = [(int(_asked), 2**17) if _asked.isdecimal() else USUAL]


@contextmanager
def keeping_freed_memory(limits: tuple[int, int]) -> Iterator[None]:
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)

    def apply() -> None:
        for option, limit in zip(_OPTIONS, _limits[-1], strict=True):
            libc.mallopt(option, limit)

    _limits.append(limits)
    apply()
    try:
        yield
    finally:
        _limits.pop()
        apply()
        if limits == ALL:
            libc.malloc_trim(0)
