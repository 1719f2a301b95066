"""Pickle a job for its workers, and look at the objects in it on the way."""

import io
from collections.abc import Callable
from typing import Any


def pickle_visiting(value: object, visit: Callable[[Any], None]) -> bytes:
    """Pickle `value`, and call `visit` on each object in it except for built-in numbers, strings and containers."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            visit(part)
            return super().reducer_override(part)

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()
