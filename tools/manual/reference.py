"""Collect what the reference pages show of the Python API, the command line, the recipes and the HTTP API."""

import inspect
import json
import re
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperOption

import faceproof as fp
from faceproof.cli import app
from faceproof.server.app import create_app
from faceproof.server.settings import ServerSettings
from faceproof.training.recipe import Recipe
from faceproof.training.registry import TASKS

# Other packages of faceproof use these members. They are left out, as what the manual names must stay.
_INTERNAL = {
    "Calibration": {"curve_digest", "score_at", "fmr_at_score"},
    "Degradation": {"with_occlusion_masks"},
    "Evaluation": {"label", "rate_tables", "to_row"},
    "GeneratedFace": {"over", "setup"},
    "GeneratedFaces": {"scene", "face_of", "inputs_digest", "fingerprint"},
    "ModelSpec": {
        "alignment",
        "fingerprint",
        "space",
        "preprocessing",
        "default_file",
        "stored_in",
        "check_may_replace",
    },
    "Normalisation": {"mixture"},
}
_CONSTRUCTED = ("Recognizer", "Gallery", "SortedFolder", "Degradation", "GeneratedFaces")
_SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Warns|Example):\n((?:    .*\n|\n)+)", re.MULTILINE)
_ITEM = re.compile(r"^([*\w.]+): ", re.MULTILINE)
_SIGNATURE_WIDTH = 90
_SHARED_BY = 8


@dataclass(frozen=True)
class PublicName:
    name: str
    kind: str  # "class", "function", "result" or "error"
    signature: str  # It is empty for what users do not call.
    docstring: str
    members: list["PublicName"]


def public_names() -> list[PublicName]:
    names = dict.fromkeys([*_CONSTRUCTED, *sorted(fp.__all__, key=str.lower)])
    return [_described(name, getattr(fp, name)) for name in names]


def _described(name: str, target: Any) -> PublicName:
    docstring = inspect.getdoc(target) or ""
    if not isinstance(target, type):
        return PublicName(name, "function", _signature(name, target) if callable(target) else "", docstring, [])
    if issubclass(target, Exception):
        return PublicName(name, "error", "", docstring, [])
    members = [_described(f"{name}.{key}", getattr(target, key)) for key in _members(target)]
    if name in _CONSTRUCTED:
        return PublicName(name, "class", _signature(name, target), docstring, members)
    return PublicName(name, "result", "", docstring, members)


def _members(owner: type) -> Iterator[str]:
    for key, member in vars(owner).items():
        is_member = inspect.isfunction(member) or isinstance(member, property | cached_property | classmethod)
        if is_member and not key.startswith("_") and key not in _INTERNAL.get(owner.__name__, ()):
            yield key


def _signature(name: str, function: Any) -> str:
    """Leave out the parameters' types, which are long unions, and which the docstring gives in words."""
    signature = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    text = f"{name}{inspect.Signature(parameters)}".replace("'", '"')  # ruff checks the manual's code too.
    if signature.return_annotation not in (signature.empty, None):
        result = inspect.formatannotation(signature.return_annotation).strip("'")
        text += " -> " + re.sub(r"\b(\w+\.)+", "", result)
    return textwrap.fill(text, _SIGNATURE_WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def markdown(docstring: str) -> str:
    """Turn a docstring in Google's style into Markdown."""
    return _SECTION.sub(_section, docstring + "\n").strip()


def _section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2]).strip()
    if title == "Example":
        return f"```pycon\n{body}\n```\n\n"
    if title in ("Returns", "Yields"):
        return f"**{title}:** {body}\n\n"
    items = _ITEM.sub(r"- `\1`: ", re.sub(r"\n +", " ", body))
    return f"**{'Arguments' if title == 'Args' else title}:**\n\n{items}\n\n"


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    description: str
    parameters: list[tuple[str, str]]  # Each is spelled and described as in `--help`.


def commands(command: Any = None, path: str = "faceproof") -> Iterator[Command]:
    command = command or typer.main.get_command(app)
    if hasattr(command, "commands"):
        for name, subcommand in command.commands.items():
            yield from commands(subcommand, f"{path} {name}")
        return
    context = command.context_class(command, info_name=path)
    records = ((one, one.get_help_record(context)) for one in command.params)
    parameters = [
        (record[0] if isinstance(one, TyperOption) else one.metavar, record[1]) for one, record in records if record
    ]
    arguments = [
        (one.metavar if one.required else f"[{one.metavar}]") + ("..." if one.nargs < 0 else "")
        for one in command.params
        if not isinstance(one, TyperOption)
    ]
    yield Command(path, " ".join([path, *arguments, "[OPTIONS]"]), inspect.cleandoc(command.help), parameters)


def shared_parameters() -> list[tuple[str, str]]:
    """Return the options that so many commands have, with one meaning, that the page describes them only once."""
    counts = Counter(one for command in commands() for one in command.parameters if one[0].startswith("--"))
    return [parameter for parameter, count in counts.items() if count >= _SHARED_BY]


def recipe_keys(task: str | None = None) -> dict[str, str]:
    """Return the keys that all recipes have, or those that a task adds, each with its default in TOML."""
    common = dict(_keys(Recipe().model_dump(mode="json")))
    if task is None:
        return common
    entry = TASKS[task]
    recipe = getattr(import_module(f"faceproof.{entry.package}.recipe"), entry.recipe_class)
    return {key: default for key, default in _keys(recipe().model_dump(mode="json")) if key not in common}


def _keys(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, default in section.items():
        if isinstance(default, dict) and default:
            yield from _keys(default, f"{prefix}{name}.")
        else:
            yield prefix + name, "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"


def openapi() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        server = create_app(fp.Recognizer(), ServerSettings(Path(folder, "gallery.db"), "token", out=Path(folder)))
        try:
            return server.openapi()
        finally:
            server.state.service.close()
