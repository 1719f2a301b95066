"""Decorators that compile loops with numba, which is slow to import: import this module only where it is needed."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], *, inline: bool = False) -> Any:
    options = {"nogil": True, "fastmath": True, "error_model": "numpy", "inline": "always" if inline else "never"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder can be written to keep the compiled code.
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper for an inner loop, where a call would count references to every array that it is given."""
    return compiled(function, inline=True)
