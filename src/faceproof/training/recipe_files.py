"""Find a recipe, and lay it over its bases."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faceproof.errors import ConfigError, FaceproofError, UsageError
from faceproof.hardening.recipe import HardeningRecipe
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.runtime.user_code import is_reference
from faceproof.storage.files import PathLike
from faceproof.storage.settings import find_settings, merged, read_settings, validated
from faceproof.synth.config_files import with_paths_from
from faceproof.training.aggregation.recipe import AggregationRecipe
from faceproof.training.classification.recipe import ClassificationRecipe
from faceproof.training.completion.recipe import CompletionRecipe
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.recipe import Recipe
from faceproof.training.recognition.recipe import RecognitionRecipe
from faceproof.training.spotting.recipe import SpottingRecipe

_SHIPPED = Path(__file__).with_name("recipes")
_MAX_BASES = 16
INVALID = "The recipe is not valid"
# Each is a package here, whose module `task` has a function `prepare`.
TASKS: dict[str, type[Recipe]] = {
    "recognition": RecognitionRecipe,
    "hardening": HardeningRecipe,
    "detection": DetectionRecipe,
    "completion": CompletionRecipe,
    "spotting": SpottingRecipe,
    "aggregation": AggregationRecipe,
    "classification": ClassificationRecipe,
}


def recipes() -> dict[str, str]:
    """The shipped recipes' names and descriptions."""
    return {file.stem: load_recipe(file, {}).description for file in sorted(_SHIPPED.glob("*.toml"))}


def load_recipe(source: PathLike, changes: Mapping[str, Any], folder: Path = Path()) -> Recipe:
    """A shipped recipe's name or a TOML file, with `changes` laid over it. Their paths start from `folder`."""
    file = _find(source, folder)
    settings = _layers(file, ()) | {"name": _read(file).get("name", file.stem)}
    for key in changes.keys() & {"base", "task"}:
        raise UsageError(f"`{key}` is a key of a recipe's file. Name the recipe to start from as RECIPE.")
    try:
        return as_recipe(_laid_over(settings, _with_paths(folder, changes)), INVALID, UsageError)
    except UsageError:
        as_recipe(settings, f"{file} is not a valid recipe", ConfigError)  # is the fault the file's own?
        raise


def as_recipe(settings: Mapping[str, Any], heading: str, error: type[FaceproofError]) -> Recipe:
    if (task := str(settings.get("task", "recognition"))) not in TASKS:
        raise error(f'{heading}: there is no task "{task}". Choose from {", ".join(TASKS)}.')
    return validated(TASKS[task], settings, heading, error)


def _find(source: PathLike, folder: Path) -> Path:
    return find_settings(source, folder, _SHIPPED, "recipe")


def _read(file: Path) -> dict[str, Any]:
    if not (settings := read_settings(file)):
        raise ConfigError(f'{file} holds no keys. A recipe starts with a line such as base = "resnet18-cpu".')
    return settings


def _layers(file: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    if file.resolve() in heirs or len(heirs) > _MAX_BASES:
        raise ConfigError(f"{file} is its own base, or the last of more than {_MAX_BASES}.")
    settings = _with_paths(file.parent, _read(file))
    if (base := settings.pop("base", None)) is None:
        return settings
    if not isinstance(base, str):
        raise ConfigError(f"The `base` of {file} is not the name of one recipe.")
    return _laid_over(_layers(_find(base, file.parent), (*heirs, file.resolve())), settings)


def _laid_over(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new length replaces the base's, and another head its margin: those would undo or distort the change."""
    if changes.keys() & {"epochs", "steps"}:
        base = {key: value for key, value in base.items() if key not in ("steps", "minutes")}
    old, new = base.get("loss"), changes.get("loss")
    if isinstance(old, Mapping) and isinstance(new, Mapping) and new.get("head", old.get("head")) != old.get("head"):
        base = base | {"loss": {key: value for key, value in old.items() if key != "margin"}}
    settings = merged(base, changes, 1)
    if all(isinstance(layer.get("synthetic"), Mapping) for layer in (base, changes)):
        settings["synthetic"] = merged(base["synthetic"], changes["synthetic"], 1)
    return settings


def _with_paths(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(settings)
    for key in ("init", "model", "teacher", "spec", "backgrounds"):
        value = settings.get(key)
        if isinstance(value, str | os.PathLike) and not (
            key in ("model", "teacher") and (value in RECOGNIZERS or is_reference(value))
        ):
            settings[key] = os.path.abspath(folder / os.path.expanduser(value))  # noqa: PTH100, PTH111
    if isinstance(settings.get("synthetic"), Mapping):
        settings["synthetic"] = with_paths_from(folder, settings["synthetic"])
    network = settings.get("network")
    if isinstance(network, Mapping) and isinstance(network.get("backbone"), str):
        module, _, name = network["backbone"].rpartition(":")
        if os.path.isfile(file := folder / f"{module.removesuffix('.py')}.py"):  # noqa: PTH113
            settings["network"] = {**network, "backbone": f"{file.resolve()}:{name}"}
    return settings
