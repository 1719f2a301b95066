"""The folder for what can be made again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from faceproof.errors import OutputError


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("FACEPROOF_CACHE") or user_cache_path("faceproof")).absolute()


@contextmanager
def filling_cache(lock: Path, what: str) -> Iterator[None]:
    """Other processes wait meanwhile."""
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            yield
    except OSError as error:
        raise OutputError(
            f"The {what} cannot be kept in {lock.parent}: {error.strerror}. Set FACEPROOF_CACHE to another folder."
        ) from error
