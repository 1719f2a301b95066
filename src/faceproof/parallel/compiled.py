"""Loops compiled by numba. Importing it takes a while, so modules that every command loads import this late."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], *, inline: bool = False) -> Any:
    options = {"nogil": True, "fastmath": True, "error_model": "numpy", "inline": "always" if inline else "never"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to keep the compiled code
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """For a helper in an inner loop, where a call would count references to every array that it is given."""
    return compiled(function, inline=True)
