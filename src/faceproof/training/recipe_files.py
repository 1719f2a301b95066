"""Find a recipe's file, and merge it with the recipes that it is based on."""

import os
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from faceproof.errors import ConfigError, FaceproofError, UsageError
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.runtime.user_code import is_reference
from faceproof.storage.files import PathLike
from faceproof.storage.settings import find_settings, merged, read_settings, validated
from faceproof.synth.config_files import with_paths_from
from faceproof.training.recipe import Recipe
from faceproof.training.registry import TASKS

_SHIPPED = Path(__file__).with_name("recipes")
_EARLIER = _SHIPPED / "earlier"
_MAX_BASES = 16
INVALID = "The recipe is not valid"


def recipes() -> dict[str, str]:
    """List the recipes that come with faceproof. This needs no PyTorch.

    Returns:
        A one-line description of each recipe by its name, in alphabetical order. `train` takes these names, and so
        does the `base` key of a recipe file.

    Example:
        >>> faceproof.recipes()["resnet18-cpu"]
        'A slim ResNet-18 with CosFace, for two cores'
    """
    return {file.stem: load_recipe(file, {}).description for file in sorted(_SHIPPED.glob("*.toml"))}


def load_recipe(
    source: PathLike, changes: Mapping[str, Any], folder: Path = Path(), *, earlier: bool = False
) -> Recipe:
    """Read a shipped recipe or a TOML file, and apply `changes`. Relative paths in both start at `folder`.

    With `earlier`, the shipped recipes are as version 0.1.0 had them.
    """
    file = find_settings(source, folder, _SHIPPED, "recipe")
    settings = _with_bases(file, (), earlier) | {"name": _read(file).get("name", file.stem)}
    for key in changes.keys() & {"base", "task"}:
        raise UsageError(f"`{key}` is a key of a recipe's file. Name the recipe to start from as RECIPE.")
    try:
        return as_recipe(_with_changes(settings, _with_absolute_paths(folder, changes)), INVALID, UsageError)
    except UsageError:
        as_recipe(settings, f"{file} is not a valid recipe", ConfigError)  # Blame the file if it is at fault.
        raise


def as_recipe(settings: Mapping[str, Any], heading: str, error: type[FaceproofError]) -> Recipe:
    """Validate settings as a recipe of the task that they name. A fault raises `error`, starting with `heading`."""
    if (task := str(settings.get("task", "recognition"))) not in TASKS:
        raise error(f'{heading}: there is no task "{task}". Choose from {", ".join(TASKS)}.')
    recipe_class = resolve_name(f"faceproof.{TASKS[task].package}.recipe:{TASKS[task].recipe_class}")
    return validated(recipe_class, settings, heading, error)


def _read(file: Path) -> dict[str, Any]:
    if not (settings := read_settings(file)):
        raise ConfigError(f'{file} holds no keys. A recipe starts with a line such as base = "resnet18-cpu".')
    return settings


def _with_bases(file: Path, descendants: tuple[Path, ...], earlier: bool) -> dict[str, Any]:
    if earlier and file.parent == _SHIPPED and (_EARLIER / file.name).exists():
        file = _EARLIER / file.name
    if file.resolve() in descendants or len(descendants) > _MAX_BASES:
        raise ConfigError(f"{file} is its own base, or the last of more than {_MAX_BASES}.")
    settings = _with_absolute_paths(file.parent, _read(file))
    if (base := settings.pop("base", None)) is None:
        return settings
    if not isinstance(base, str):
        raise ConfigError(f"The `base` of {file} is not the name of one recipe.")
    base_file = find_settings(base, file.parent, _SHIPPED, "recipe")
    return _with_changes(_with_bases(base_file, (*descendants, file.resolve()), earlier), settings)


def _with_changes(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `base`, but drop those keys of the base that would undo or distort them.

    A new length drops the base's `steps` and `minutes`, and another `loss.head` drops its `loss.margin`.
    """
    if changes.keys() & {"epochs", "steps"}:
        base = {key: value for key, value in base.items() if key not in ("steps", "minutes")}
    old, new = base.get("loss"), changes.get("loss")
    if isinstance(old, Mapping) and isinstance(new, Mapping) and new.get("head", old.get("head")) != old.get("head"):
        base = base | {"loss": {key: value for key, value in old.items() if key != "margin"}}
    settings = merged(base, changes, 1)
    if all(isinstance(layer.get("synthetic"), Mapping) for layer in (base, changes)):
        settings["synthetic"] = merged(base["synthetic"], changes["synthetic"], 1)
    return settings


def _with_absolute_paths(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Make every path in the settings absolute, starting at `folder`."""
    settings = dict(settings)
    for key in ("init", "model", "teacher", "spec", "backgrounds"):
        if not isinstance(value := settings.get(key), str | os.PathLike):
            continue
        is_model_name = key in ("model", "teacher") and (value in RECOGNIZERS or is_reference(value))
        if not is_model_name:
            settings[key] = os.path.abspath(folder / os.path.expanduser(value))  # noqa: PTH100, PTH111
    if isinstance(settings.get("synthetic"), Mapping):
        settings["synthetic"] = with_paths_from(folder, settings["synthetic"])
    network = settings.get("network")
    if isinstance(network, Mapping) and isinstance(network.get("backbone"), str):
        module, _, name = network["backbone"].rpartition(":")
        if os.path.isfile(file := folder / f"{module.removesuffix('.py')}.py"):  # noqa: PTH113
            settings["network"] = {**network, "backbone": f"{file.resolve()}:{name}"}
    return settings
