"""Keep graphs that are slow to convert or to compile in the cache folder."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from faceproof.errors import OutputError, warn
from faceproof.storage.cache import cache_folder, cache_lock
from faceproof.storage.files import write_bytes

# Raise it when a converter's output changes, so that cached graphs are built again.
_CONVERTER_VERSION = 1


def _is_start_of(graph: bytes, path: Path) -> bool:
    return path.is_file() and 0 < path.stat().st_size <= len(graph) and graph.startswith(path.read_bytes())


def cached_graph(name: str, build: Callable[[], bytes], suffix: str = ".onnx") -> bytes:
    """Build a graph only once. Its file is named after its own hash, so that a damaged one is noticed and replaced."""
    folder, stem = cache_folder() / "graphs", f"{name}-v{_CONVERTER_VERSION}"
    pattern = f"{stem}-{16 * '[0-9a-f]'}{suffix}"

    def file_for(graph: bytes) -> Path:
        return folder / f"{stem}-{hashlib.sha256(graph).hexdigest()[:16]}{suffix}"

    def read_intact() -> bytes | None:
        for path in folder.glob(pattern):
            with suppress(OSError):
                if path == file_for(graph := path.read_bytes()):
                    return graph
        return None

    if graph := read_intact():
        return graph
    graph = build()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with cache_lock("graphs"):
            if read_intact() is None:
                cut_short = [path for path in folder.glob(".*.tmp") if _is_start_of(graph, path)]
                for leftover in [*folder.glob(pattern), *cut_short]:
                    leftover.unlink()
                write_bytes(file_for(graph), graph, private=False)
    except (OSError, OutputError):
        warn(f"The cache {folder} cannot be written, so every start is slower. Set FACEPROOF_CACHE to a folder.")
    return graph
