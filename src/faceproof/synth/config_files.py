"""Read a configuration from TOML or from the original generator's JSON, and write it as TOML."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from faceproof.errors import ConfigError, UsageError
from faceproof.media.files import PathLike, read_text
from faceproof.media.settings import MAX_SETTINGS_BYTES, merged, parse_text, validated
from faceproof.synth.basel.config_file import settings_from_basel
from faceproof.synth.config import BUILT_IN, Config

RUN_CONFIG = "generator.toml"
_INVALID = "The generator's settings are not valid"


def load_config(source: PathLike | None, changes: Mapping[str, Any]) -> Config:
    """A file, or a run's folder, with `changes` laid over it. Paths in the result are absolute."""
    settings: dict[str, Any] = {}
    if source is not None:
        file = Path(source, RUN_CONFIG) if Path(source).is_dir() else Path(source)
        text = read_text(file, limit=MAX_SETTINGS_BYTES, error=ConfigError)
        if file.suffix.lower() == ".json":
            settings = settings_from_basel(parse_text(text, str(file), "JSON", ConfigError), file)
        else:
            settings = _with_paths_from(file.parent, parse_text(text, str(file), "TOML", ConfigError))
        validated(Config, settings, f"{file} is not a valid configuration", ConfigError)
    settings = merged(settings, _with_paths_from(Path(), changes), 1)
    return validated(Config, settings, _INVALID, UsageError)


def check_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """For settings that go on as keyword arguments, where `out` or `workers` would be taken for something else."""
    unknown = {key: value for key, value in settings.items() if key not in Config.model_fields}
    validated(Config, unknown, _INVALID, UsageError)
    return settings


def config_text(config: Config) -> str:
    document = tomlkit.document()
    document.add(tomlkit.comment("The settings of this run. Pass this file to `faceproof generate` to vary them."))
    for key, value in config.model_dump(mode="json", exclude_none=True).items():
        document[key] = {name: _inline(own) for name, own in value.items()} if isinstance(value, dict) else value
    return tomlkit.dumps(document)


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(own) for key, own in value.items()})
        return table
    return [_inline(own) for own in value] if isinstance(value, list) else value


def _with_paths_from(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    def resolved(table: Any, key: str) -> Any:
        if not isinstance(table, Mapping) or not isinstance(table.get(key), str | os.PathLike):
            return table
        path = os.path.abspath(folder / os.path.expanduser(table[key]))  # noqa: PTH100, PTH111 (these never raise)
        return table if table[key] == BUILT_IN else {**table, key: path}

    sections = {name: resolved(settings[name], "folder") for name in ("light", "background") if name in settings}
    return dict(resolved(settings, "model")) | sections
