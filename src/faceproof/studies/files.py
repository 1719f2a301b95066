"""Find a study, apply its preset, and find the data sets that it names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faceproof.errors import ConfigError, FaceproofError, UsageError
from faceproof.storage.files import PathLike
from faceproof.storage.settings import find_settings, merged, read_settings, validated
from faceproof.studies.settings import Ablation, BiasStudy

PRESETS = ("cpu", "paper")
INVALID = "The study is not valid"
_SHIPPED = Path(__file__).with_name("shipped")
_DEPTH = 4  # down to the sections of a case's recipe


@dataclass(frozen=True)
class StudyFile:
    path: Path
    preset: str
    study: BiasStudy | Ablation

    @property
    def folder(self) -> Path:
        """Where its paths start. Ours name none, so any in them are the user's changes."""
        return Path() if self.path.parent == _SHIPPED else self.path.parent


def shipped_studies() -> dict[str, str]:
    """The shipped studies' names and titles."""
    return {file.stem: read_settings(file)["title"] for file in sorted(_SHIPPED.glob("*.toml"))}


def find_study(source: PathLike, folder: Path = Path()) -> Path:
    return find_settings(source, folder, _SHIPPED, "study")


def load_study(file: Path, preset: str, changes: Mapping[str, Any]) -> StudyFile:
    if preset not in PRESETS:
        raise UsageError(f'There is no preset "{preset}". Choose from {", ".join(PRESETS)}.')
    settings, heading = read_settings(file), f"{file} is not a valid study"
    presets = settings.pop("presets", {})
    if not isinstance(presets, dict) or not all(name in PRESETS and type(presets[name]) is dict for name in presets):
        raise ConfigError(f"{heading}: `presets` holds the tables {' and '.join(PRESETS)}.")
    settings = _laid_over({"title": file.stem} | settings, presets.get(preset, {}))
    try:
        return StudyFile(file, preset, _as_study(_laid_over(settings, changes), INVALID, UsageError))
    except UsageError:
        _as_study(settings, heading, ConfigError)  # is the fault the file's own?
        raise


def _laid_over(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A case or a test that is set to false is dropped."""
    settings = merged(settings, changes, _DEPTH)
    for key in ("cases", "tests"):
        if isinstance(settings.get(key), Mapping):
            settings[key] = {name: value for name, value in settings[key].items() if value is not False}
    return settings


def _as_study(settings: Mapping[str, Any], heading: str, error: type[FaceproofError]) -> BiasStudy | Ablation:
    if settings.get("kind") == "ablation":
        return validated(Ablation, settings, heading, error)
    return validated(BiasStudy, settings, heading, error)


@dataclass(frozen=True)
class DataLocations:
    """Where the user keeps data: by name, or one path that is the training set or holds the sets."""

    named: Mapping[str, Path]
    given: Path | None
    beside: Path  # the study's folder

    def find(self, name: str, *, is_main: bool = False) -> Path | None:
        if name in self.named:
            return self.named[name]
        if self.given and (self.given / name).exists():
            return self.given / name
        if self.given and is_main:
            return self.given
        root = os.environ.get("FACEPROOF_DATA")
        candidates = [self.beside / os.path.expanduser(name), *([Path(root, name)] if root else [])]  # noqa: PTH111
        return next((path for path in candidates if os.path.exists(path)), None)  # noqa: PTH110 (never raises)

    def need(self, name: str, *, is_main: bool = False) -> Path:
        if (path := self.find(name, is_main=is_main)) is None:
            raise ConfigError(
                f'The study needs the data "{name}", which is neither in {self.beside.absolute()} nor in the folder '
                f"that FACEPROOF_DATA names. Pass --data {name}=PATH."
            )
        return path
