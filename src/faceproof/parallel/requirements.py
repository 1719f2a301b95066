"""What a cluster's worker must share with its client: the version of faceproof, and the job's files and folders."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from faceproof.errors import OutputError

_MAX_PATHS = 100


@dataclass
class Requirements:
    """The client collects them, and each worker checks them."""

    version: str = field(default_factory=lambda: version("faceproof"))
    sizes: dict[str, int | None] = field(default_factory=dict)  # by absolute path; a folder's is None
    output_folders: list[Path] = field(default_factory=list)

    def visit(self, part: Any) -> None:
        """Require a part of a job if it is a `Path`, and the paths that it lists in a `shared_paths` property.

        An object that holds its paths as strings needs that property. Otherwise nobody looks for them. An object that
        writes files names their folder, which need not exist yet, in an `output_folder` property.
        """
        if isinstance(part, PurePath):
            self.add([part])
        if hasattr(type(part), "output_folder"):
            self.output_folders.append(Path(part.output_folder).absolute())
        if hasattr(type(part), "shared_paths"):
            self.add(part.shared_paths)

    def add(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        """Require those of the paths that exist on this machine."""
        for path in paths:
            if len(self.sizes) >= _MAX_PATHS:
                return
            with suppress(OSError, ValueError):
                absolute = Path(path).absolute()
                for required in (absolute, *_first_subfolder(absolute)):
                    self.sizes[str(required)] = _size(required)

    @contextmanager
    def with_output_markers(self) -> Iterator["Requirements"]:
        """Create the output folders, and for a while also require a new folder in each, which no other disk has."""
        markers: dict[str, int | None] = {}
        with ExitStack() as cleanup:
            for folder in self.output_folders:
                try:
                    folder.mkdir(parents=True, exist_ok=True)
                    markers[cleanup.enter_context(TemporaryDirectory(prefix=".faceproof-", dir=folder))] = None
                except OSError as error:
                    raise OutputError(f"{folder} cannot be written ({error.strerror}). Choose another.") from error
                self.sizes[str(folder)] = None
            yield replace(self, sizes=self.sizes | markers)

    def unmet(self, *, compare_sizes: bool = True) -> str | None:
        """Return what this machine lacks, as the rest of a sentence about its worker, or None."""
        installed = version("faceproof")
        if installed != self.version:
            return f"has faceproof {installed}, and this is {self.version}. Install the same on every machine."
        advice = "Every worker needs the data, the model and the output under the same paths as this machine."
        for path, expected in self.sizes.items():
            try:
                size = _size(Path(path))
            except OSError:
                return f"cannot see {path}. {advice}"
            if compare_sizes and size != expected:
                return f"sees another file at {path}. {advice}"
        return None


def _size(path: Path) -> int | None:
    return None if path.is_dir() else path.stat().st_size


def _first_subfolder(path: Path) -> list[Path]:
    """A worker may have an empty folder of the same name, such as a mount point. Files may be temporary ones."""
    with suppress(OSError), os.scandir(path) as entries:
        folders = (Path(entry) for entry in entries if entry.is_dir() and not entry.name.startswith((".", "_")))
        return list(islice(folders, 1))
    return []
