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
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)


def parse_text(text: str, origin: str, language: str, error: type[FaceproofError]) -> dict[str, Any]:
    try:
        settings = tomllib.loads(text) if language == "TOML" else json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError as cause:
        raise error(f"{origin} is nested too deeply.") from cause
    except ValueError as cause:
        raise error(f"{origin} is not valid {language}: {cause}.{_explained(str(cause), text)}") from cause
    if not isinstance(settings, dict):
        raise error(f"{origin} holds no keys and values.")
    for key, value in _texts(settings) if "\\" in text else ():
        if key not in _PROSE_KEYS and _is_garbled_path(value):
            raise error(f"In {origin}, `{key}` is {value[:80]!r}, with a control character. {_BACKSLASH_ADVICE}")
    return settings


def _explained(problem: str, text: str) -> str:
    """What to add to a parser's message: the cause if it is a backslash, or else the line with what is unseen in it."""
    if re.search("escape|hex value", problem, re.IGNORECASE):
        return f" {_BACKSLASH_ADVICE}"
    if (place := re.search(r"line (\d+),? column", problem)) and text.strip():
        line = "".join(text.split("\n")[int(place[1]) - 1 :][:1])
        return f" The line is {line.strip(' ')[:80]!r}."
    return ""


def _texts(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Every text value at any depth, with its key."""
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
    """A TOML file of the package by its name, or else the user's by its path from `folder`."""
    name, files = os.fspath(source).strip().lower(), {file.stem: file for file in sorted(shipped.glob("*.toml"))}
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
    """`section.key=value`, as on a command line. The value is TOML, or else plain text."""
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
            value = text.removeprefix('"').removesuffix('"') if text.startswith('"') else text  # "C:\Users"
        for part in reversed(key.split(".", _MAX_DEPTH)):
            value = {part: value}
        settings = merged(settings, value, key.count("."))
    return settings


def merged(base: Mapping[str, Any], changes: Mapping[str, Any], depth: int) -> dict[str, Any]:
    """Tables are merged key by key down to `depth` levels; below that, a change replaces the whole value."""
    both = {
        key: merged(base[key], value, depth - 1)
        for key, value in changes.items()
        if depth and isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
    }
    return {**base, **changes, **both}


def validated(model: type[Model], settings: Mapping[str, Any], heading: str, error: type[FaceproofError]) -> Model:
    try:
        return model.model_validate(_plain(settings, _MAX_DEPTH))
    except ValidationError as cause:
        problems: dict[str, str] = {}
        for problem in cause.errors():
            key, owner = _locate(model, problem["loc"])
            if problem["type"] == "extra_forbidden":
                wrong = str(problem["loc"][-1])
                near = difflib.get_close_matches(wrong.lower(), _keys(owner), n=1)
                near = near or [path for path in _all_keys(model) if path.endswith(f".{wrong}")] or [""]
                key = f"{key}.{wrong}".lstrip(".")
                problems[key] = f"unknown key `{key}`" + f" (did you mean `{near[0]}`?)" * bool(near[0])
            else:
                problems[key] = f"`{key}`: " * bool(key) + problem["msg"].removeprefix("Value error, ").rstrip(".")
        raise error(f"{heading}: {'; '.join(list(problems.values())[:_SHOWN_PROBLEMS])}.") from cause


def without_arguments(model: type[BaseModel], settings: dict[str, Any], heading: str) -> dict[str, Any]:
    """For settings that go on as keyword arguments, where `out` or `workers` would be taken for something else."""
    validated(
        model, {key: value for key, value in settings.items() if key not in model.model_fields}, heading, UsageError
    )
    return settings


def settings_text(settings: BaseModel, comment: str) -> str:
    """TOML with a table for each section, and what lies deeper on one line."""
    document = tomlkit.document()
    document.add(tomlkit.comment(comment))
    for key, value in settings.model_dump(mode="json", exclude_none=True).items():
        document[key] = {name: _inline(own) for name, own in value.items()} if isinstance(value, dict) else value
    return tomlkit.dumps(document)


def _plain(value: Any, depth: int) -> Any:
    """NumPy's numbers and arrays as Python's, which a setting that takes only whole numbers would refuse."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if depth and isinstance(value, Mapping):
        return {key: _plain(own, depth - 1) for key, own in value.items()}
    return [_plain(own, depth - 1) for own in value] if depth and type(value) in (list, tuple) else value


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(own) for key, own in value.items()})
        return table
    return [_inline(own) for own in value] if isinstance(value, list) else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Without comments too, which the Basel generator's files hold as keys."""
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
    """The known keys along the way, without pydantic's own steps, and the section that they lead to."""
    keys: list[str] = []
    owner: type[BaseModel] | None = model
    for part in location:
        if part in _keys(owner):
            keys, owner = [*keys, str(part)], _section_in(_keys(owner)[str(part)])
    return ".".join(keys), owner


def _all_keys(model: type[BaseModel]) -> Iterator[str]:
    """Those of its sections: where a key may belong that was put in the wrong one."""
    for section, annotation in _keys(model).items():
        yield from (f"{section}.{key}" for key in _keys(_section_in(annotation)))
