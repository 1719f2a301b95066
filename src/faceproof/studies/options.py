"""The options of one call of `study`, which travel whole to its plan."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from faceproof.errors import ConfigError
from faceproof.parallel.workers import Workers


@dataclass(frozen=True)
class RunConfig:
    """What a worker needs to know for a training run: the folder that keeps all runs, and how to compute."""

    folder: Path
    device: str
    precision: str


@dataclass(frozen=True)
class StudyOptions:
    """How a study is run, and where the user keeps its data.

    Attributes:
        data: Paths by the name of their data set. Under the empty name lies a path that is either the study's main
            data set, or a folder that holds the sets by name.
        study_folder: The folder from which the study's relative paths start.
    """

    preset: str
    data: Mapping[str, Path]
    runs: RunConfig
    workers: Workers
    study_folder: Path = Path()

    def find_data(self, name: str, *, is_main: bool = False) -> Path | None:
        """Look for a data set where the user said, then beside the study, and then in FACEPROOF_DATA."""
        if name in self.data:
            return self.data[name]
        unnamed = self.data.get("")
        if unnamed and (unnamed / name).exists():
            return unnamed / name
        if unnamed and is_main:
            return unnamed
        candidates = [self.study_folder / os.path.expanduser(name)]  # noqa: PTH111 (never raises)
        if root := os.environ.get("FACEPROOF_DATA"):
            candidates.append(Path(root, name))
        return next(filter(os.path.exists, candidates), None)

    def require_data(self, name: str, *, is_main: bool = False) -> Path:
        if (path := self.find_data(name, is_main=is_main)) is None:
            raise ConfigError(
                f'The study needs the data "{name}", which is neither in {self.study_folder.absolute()} nor in the '
                f"folder that FACEPROOF_DATA names. Pass --data {name}=PATH."
            )
        return path
