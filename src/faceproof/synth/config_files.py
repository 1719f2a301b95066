"""Read a configuration from TOML or from the original generator's JSON, and write it as TOML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faceproof.errors import ConfigError, UsageError
from faceproof.storage.files import PathLike
from faceproof.storage.settings import MAX_SETTINGS_BYTES, merged, parse_text, validated
from faceproof.storage.text import read_text
from faceproof.synth.basel.json_config import settings_from_basel
from faceproof.synth.config import BUILT_IN, Config

RUN_CONFIG = "generator.toml"
INVALID = "The generator's settings are not valid"


def load_config(source: PathLike | None, changes: Mapping[str, Any]) -> Config:
    """Read the settings of a file or of a run's folder, and apply `changes`. Paths in the result are absolute."""
    settings: dict[str, Any] = {}
    if source is not None:
        file = Path(source, RUN_CONFIG) if Path(source).is_dir() else Path(source)
        text = read_text(file, limit=MAX_SETTINGS_BYTES, error=ConfigError)
        if file.suffix.lower() == ".json":
            settings = settings_from_basel(parse_text(text, str(file), "JSON", ConfigError), file)
        else:
            settings = with_paths_from(file.parent, parse_text(text, str(file), "TOML", ConfigError))
        validated(Config, settings, f"{file} is not a valid configuration", ConfigError)
    settings = merged(settings, with_paths_from(Path(), changes), 1)
    return validated(Config, settings, INVALID, UsageError)


def with_paths_from(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with the paths of model, lights and backgrounds made absolute, starting from `folder`."""

    def with_absolute_path(table: Any, key: str) -> Any:
        if not isinstance(table, Mapping) or not isinstance(table.get(key), str | os.PathLike):
            return table
        path = os.path.abspath(folder / os.path.expanduser(table[key]))  # noqa: PTH100, PTH111 (these never raise)
        return table if table[key] == BUILT_IN else {**table, key: path}

    resolved = dict(with_absolute_path(settings, "model"))
    for name in resolved.keys() & {"light", "background"}:
        resolved[name] = with_absolute_path(resolved[name], "folder")
    return resolved
