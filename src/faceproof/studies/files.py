"""Find a study's file, and read it with its preset and the user's changes applied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faceproof.errors import ConfigError, FaceproofError, UsageError
from faceproof.storage.files import PathLike
from faceproof.storage.settings import find_settings, merged, read_settings, validated
from faceproof.studies.settings import Ablation, BiasStudy, Design

# Each preset applies these tables of a study's `presets`, in order.
PRESETS = {"cpu": ("cpu",), "converged": ("cpu", "converged"), "paper": ("paper",)}
_SHIPPED = Path(__file__).with_name("shipped")
_DEPTH = 4  # Changes are merged down to the sections of a case's recipe.


def shipped_studies() -> dict[str, str]:
    """List the studies that come with faceproof.

    Returns:
        Each study's title, by the name that `study` takes.

    Example:
        >>> faceproof.shipped_studies()["exp-1"]
        'EXP-1: a limited range of yaw'
    """
    return {file.stem: read_settings(file)["title"] for file in sorted(_SHIPPED.glob("*.toml"))}


def find_study(source: PathLike, folder: Path = Path()) -> Path:
    """Return the file of a shipped study's name, or of a path that starts from `folder`."""
    return find_settings(source, folder, _SHIPPED, "study")


def study_folder(file: Path) -> Path:
    """Return the folder from which a study's paths start. Any path in a shipped study comes from the user's changes."""
    return Path() if file.parent == _SHIPPED else file.parent


def load_study(file: Path, preset: str, changes: Mapping[str, Any]) -> Design:
    """Read a study. A fault in its file raises `ConfigError`, and one in `changes` raises `UsageError`."""
    if preset not in PRESETS:
        raise UsageError(f'There is no preset "{preset}". Choose from {", ".join(PRESETS)}.')
    settings, heading = read_settings(file), f"{file} is not a valid study"
    presets = settings.pop("presets", {})
    if not isinstance(presets, dict) or not all(name in PRESETS and type(presets[name]) is dict for name in presets):
        raise ConfigError(f"{heading}: `presets` holds the tables {', '.join(PRESETS)}.")
    settings = {"title": file.stem} | settings
    for table in PRESETS[preset]:
        settings = _with_changes(settings, presets.get(table, {}))
    try:
        return _as_study(_with_changes(settings, changes), "The study is not valid", UsageError)
    except UsageError:
        _as_study(settings, heading, ConfigError)  # raises if the file is wrong even without the changes
        raise


def _with_changes(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge changes into settings. A case or a test that is set to false is dropped."""
    settings = merged(settings, changes, _DEPTH)
    for key in ("cases", "tests"):
        if isinstance(settings.get(key), Mapping):
            settings[key] = {name: value for name, value in settings[key].items() if value is not False}
    return settings


def _as_study(settings: Mapping[str, Any], heading: str, error: type[FaceproofError]) -> Design:
    kind: type[Design] = Ablation if settings.get("kind") == "ablation" else BiasStudy
    return validated(kind, settings, heading, error)
