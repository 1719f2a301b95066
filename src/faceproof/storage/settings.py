"""Settings files: TOML or JSON, checked against a pydantic model, with errors that name the key."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np
import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError

from faceproof.errors import ConfigError, FaceproofError, UsageError
from faceproof.storage.files import PathLike
from faceproof.storage.text import read_text

Model = TypeVar("Model", bound=BaseModel)

MAX_SETTINGS_BYTES = 2**20
_SHOWN_PROBLEMS = 5
_MAX_DEPTH = 8
_PROSE_KEYS = ("name", "description", "licence")
_BACKSLASH_ADVICE = "In double quotes a backslash starts an escape, so write a Windows path with / or with \\\\."


class Section(BaseModel):
    """The base of all settings: frozen, with finite numbers, and without unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)


def parse_text(text: str, origin: str, language: str, error: type[FaceproofError]) -> dict[str, Any]:
    """Parse "TOML" or "JSON" text. Any fault raises `error`, with `origin` as the name of the text."""
    try:
        settings = tomllib.loads(text) if language == "TOML" else json.loads(text, object_pairs_hook=_json_object)
    except RecursionError as cause:
        raise error(f"{origin} is nested too deeply.") from cause
    except ValueError as cause:
        raise error(f"{origin} is not valid {language}: {cause}.{_explanation(str(cause), text)}") from cause
    if not isinstance(settings, dict):
        raise error(f"{origin} holds no keys and values.")
    has_escapes = "\\" in text
    for key, value in _texts(settings):
        if has_escapes and key not in _PROSE_KEYS and _is_garbled_path(value):
            raise error(f"In {origin}, `{key}` is {value[:80]!r}, with a control character. {_BACKSLASH_ADVICE}")
    return settings


def _explanation(problem: str, text: str) -> str:
    """Add to a parser's message: the cause if it is a backslash, or else the line with its invisible characters."""
    if re.search("escape|hex value", problem, re.IGNORECASE):
        return f" {_BACKSLASH_ADVICE}"
    if (place := re.search(r"line (\d+),? column", problem)) and text.strip():
        line = "".join(text.split("\n")[int(place[1]) - 1 :][:1])
        return f" The line is {line.strip(' ')[:80]!r}."
    return ""


def _texts(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield every text value at any depth, with its key."""
    stack = list(settings.items())
    while stack:
        key, value = stack.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            stack += value.items()
        elif isinstance(value, list):
            stack += [(key, item) for item in value]


def _is_garbled_path(value: str) -> bool:
    r"""Whether escapes such as those in "C:\new\table" became control characters. Prose may hold line breaks."""
    is_prose = " " in value and not re.match(r"[A-Za-z]:|\.{1,2}\s|\\", value)
    return bool(re.search(r"[\b\f]|\S[\r\t]\w" if is_prose else r"[\b\f\n\r\t]\w", value))


def find_settings(source: PathLike, folder: Path, shipped: Path, noun: str) -> Path:
    """Find a TOML file in the package's folder `shipped` by its name, or else a user's by its path from `folder`."""
    name = os.fspath(source).strip().lower()
    files = {file.stem: file for file in sorted(shipped.glob("*.toml"))}
    if name in files:
        return files[name]
    if os.path.isfile(folder / source):  # noqa: PTH113 (never raises)
        return folder / source
    near = difflib.get_close_matches(name, files, n=1)
    remedy = f'Did you mean "{near[0]}"?' if near else f"Name a TOML file, or one of {', '.join(files)}."
    raise ConfigError(f'There is no {noun} "{source}". {remedy}')


def read_settings(file: Path) -> dict[str, Any]:
    return parse_text(read_text(file, limit=MAX_SETTINGS_BYTES, error=ConfigError), str(file), "TOML", ConfigError)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn a command line's `section.key=value` into nested settings. A value is TOML, or else plain text."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise UsageError(f'"{assignment}" is not KEY=VALUE.')
        try:
            value = parse_text(f"value = {text}", f'"{assignment}"', "TOML", UsageError)["value"]
        except UsageError:
            if text.startswith(("[", "{")):
                raise
            value = text.removeprefix('"').removesuffix('"') if text.startswith('"') else text  # As in "C:\Users".
        for part in reversed(key.split(".", _MAX_DEPTH)):
            value = {part: value}
        settings = merged(settings, value, key.count("."))
    return settings


def merged(base: Mapping[str, Any], changes: Mapping[str, Any], depth: int) -> dict[str, Any]:
    """Merge tables key by key down to `depth` levels. Below that, a change replaces the whole value."""
    result = {**base, **changes}
    for key, value in changes.items():
        if depth and isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            result[key] = merged(base[key], value, depth - 1)
    return result


def validated(model: type[Model], settings: Mapping[str, Any], heading: str, error: type[FaceproofError]) -> Model:
    """Build the model from settings. Faults raise `error`, whose message starts with `heading` and names their keys."""
    try:
        return model.model_validate(_plain(settings, _MAX_DEPTH))
    except ValidationError as cause:
        problems: dict[str, str] = {}
        for problem in cause.errors():
            key, section = _locate(model, problem["loc"])
            if problem["type"] == "extra_forbidden":
                name = str(problem["loc"][-1])
                key = f"{key}.{name}".lstrip(".")
                problems[key] = f"unknown key `{key}`{_suggestion(name, section, model)}"
            else:
                message = problem["msg"].removeprefix("Value error, ").rstrip(".")
                problems[key] = f"`{key}`: {message}" if key else message
        raise error(f"{heading}: {'; '.join(list(problems.values())[:_SHOWN_PROBLEMS])}.") from cause


def _suggestion(name: str, section: type[BaseModel] | None, model: type[BaseModel]) -> str:
    """Suggest a similar key of the same section, or else the same key in another section."""
    candidates = difflib.get_close_matches(name.lower(), _keys(section), n=1)
    candidates += [f"{key}.{name}" for key, kind in _keys(model).items() if name in _keys(_section_in(kind))]
    return f" (did you mean `{candidates[0]}`?)" if candidates else ""


def refuse_unknown_keys(model: type[BaseModel], settings: dict[str, Any], heading: str) -> dict[str, Any]:
    """Refuse unknown keys in settings that become keyword arguments, where `out` would mean something else."""
    unknown = {key: value for key, value in settings.items() if key not in model.model_fields}
    validated(model, unknown, heading, UsageError)
    return settings


def settings_text(settings: BaseModel, comment: str) -> str:
    """Write settings as TOML, with a table for each section. Deeper tables are written inline."""
    document = tomlkit.document()
    document.add(tomlkit.comment(comment))
    for key, value in settings.model_dump(mode="json", exclude_none=True).items():
        document[key] = {name: _inline(item) for name, item in value.items()} if isinstance(value, dict) else value
    return tomlkit.dumps(document)


def _plain(value: Any, depth: int) -> Any:
    """Convert NumPy's numbers and arrays to Python's, as a setting that takes only whole numbers would refuse them."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if depth and isinstance(value, Mapping):
        return {key: _plain(item, depth - 1) for key, item in value.items()}
    return [_plain(item, depth - 1) for item in value] if depth and type(value) in (list, tuple) else value


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    return [_inline(item) for item in value] if isinstance(value, list) else value


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object. Refuse a key with two values, and drop the Basel generator's comment keys."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key.lstrip("_").lower().startswith("comment"):
            continue
        if key in table and table[key] != value:
            raise ValueError(f"the key `{key}` has two values")
        table[key] = value
    return table


def _keys(model: type[BaseModel] | None) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()} if model else {}


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _locate(model: type[BaseModel], location: tuple[int | str, ...]) -> tuple[str, type[BaseModel] | None]:
    """Return the dotted key of an error's location, without pydantic's own steps, and the section that it leads to."""
    keys: list[str] = []
    owner: type[BaseModel] | None = model
    for part in location:
        if part in _keys(owner):
            keys.append(str(part))
            owner = _section_in(_keys(owner)[str(part)])
    return ".".join(keys), owner
