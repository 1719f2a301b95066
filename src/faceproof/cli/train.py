"""The commands `train` and `harden`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from faceproof.cli.options import Changes, DetectionFlags, Device, Json, Precision, Spec, Steps
from faceproof.cli.output import counted, note, note_failures, say, say_json, say_listing, say_result, say_table
from faceproof.errors import Failure, UsageError
from faceproof.recognition.default_model import default_model
from faceproof.storage.flags import Flag
from faceproof.storage.settings import parse_assignments, refuse_unknown_keys, settings_text

_DATA_HELP = 'Train on a folder per person, a CSV file, a .rec pack, "synthetic", or a configuration of `generate`.'
_MODEL_HELP = (
    "Harden this model: an ONNX file, its spec, or a name from `models`. The default is the recipe's, or else that of "
    "the other commands."
)
_AGAINST_HELP = "Aim at conditions such as mask,word, or at the worst ones in an audit's folder. It may be repeated."
_OUT = Flag("DIR", "Write to this folder, which is new or holds an interrupted run.")


@dataclass(frozen=True)
class _RecipeFlags:
    help_title = "Changes to the recipe"

    steps: Steps = None
    seed: Annotated[int | None, Flag("N", "Draw the weights, the order and the augmentation with this seed.")] = None
    changes: Changes = ()

    def settings(self) -> dict[str, Any]:
        named = {"steps": self.steps, "seed": self.seed}
        return parse_assignments(self.changes) | {key: value for key, value in named.items() if value is not None}


@dataclass(frozen=True)
class _RunFlags:
    """The fields are keywords of `faceproof.train` and `faceproof.harden`."""

    help_title = "Computing"

    device: Device = "auto"
    precision: Precision = "auto"
    workers: Annotated[int | None, Flag("N", "Use N processes to align, render and augment faces.")] = None
    checkpoint_seconds: Annotated[float, Flag("SECONDS", "Write a checkpoint this often.")] = 60


def train(
    changes: _RecipeFlags,
    detection: DetectionFlags,
    run: _RunFlags,
    recipe: Annotated[str | None, Argument(metavar="RECIPE", help="Follow this recipe of --list, or a file.")] = None,
    data: Annotated[str | None, Flag("PATH", _DATA_HELP)] = None,
    out: Annotated[str | None, _OUT] = None,
    show: Annotated[bool, Flag("", "Show the shipped recipes, or all keys of RECIPE.", "--list")] = False,
    validate: Annotated[str | None, Flag("PATH", "Validate on these other people, and hold none out.")] = None,
    as_json: Json = False,
) -> None:
    """Train a network.

    Any key of the recipe can be changed, as in --set optimiser.rate=0.01.

    After an interruption, the same command goes on from where it stopped.
    """
    from faceproof import train
    from faceproof.training.curves import figure_name
    from faceproof.training.recipe_files import INVALID, load_recipe, recipes

    settings = changes.settings()
    if show and recipe is not None:
        loaded = load_recipe(recipe, settings)
        text = settings_text(loaded, "A recipe of your own lists only the keys that differ from its `base`.")
        say_result(loaded.model_dump(mode="json", exclude_none=True), text.rstrip(), as_json)
        return
    if show:
        say_listing("recipes", ("Recipe", "What it trains"), recipes(), as_json)
        return
    if recipe is None or data is None or out is None:
        raise UsageError("Name a RECIPE, --data and --out. `faceproof train --list` shows the recipes.")

    settings = refuse_unknown_keys(type(load_recipe(recipe, {})), settings, INVALID)
    keywords = vars(detection.options()) | vars(run) | settings
    result = train(recipe, data=data, out=out, validate=validate, announce=note, **keywords)
    if result is None:  # Under torchrun, only the first process reports.
        return
    if as_json:
        say_json(vars(result))
        return
    _say_failures(result.failed, out)
    heading = f"On {result.held_out_people or 'the'} held-out {'people' if result.people else 'data'}"
    before, after = result.figures_before, result.figures
    rows = [(figure_name(key), f"{before[key]:.1%}", f"{after[key]:.1%}") for key in before]
    say_table((heading, "Before", "After"), rows)
    say(f"Curves: {result.curves}\nModel: {result.model}")


def harden(
    changes: _RecipeFlags,
    detection: DetectionFlags,
    run: _RunFlags,
    data: Annotated[str, Flag("PATH", "Learn from these unlabelled photos, or from any data that `train` takes.")],
    out: Annotated[str, _OUT],
    model: Annotated[str | None, Flag("MODEL", _MODEL_HELP)] = None,
    spec: Spec = None,
    against: Annotated[Sequence[str], Flag("WHAT", _AGAINST_HELP)] = (),
    minutes: Annotated[float | None, Flag("N", "Fit the whole run into N minutes. The default is 30.")] = None,
    validate: Annotated[str | None, Flag("PATH", "Run the closing audit on these labelled photos.")] = None,
    recipe: Annotated[str, Flag("F.toml", 'Follow this recipe, whose base must be "harden".')] = "harden",
    as_json: Json = False,
) -> None:
    """Make a model fail less on occluded, partial and poor faces.

    Any key of the recipe can be changed, as in --set optimiser.rate=0.002.

    After an interruption, the same command goes on from where it stopped.
    """
    from faceproof import harden
    from faceproof.hardening.recipe import HardeningRecipe
    from faceproof.training.recipe_files import INVALID, load_recipe

    if model is None and "model" not in load_recipe(recipe, {}).model_fields_set | changes.settings().keys():
        model = default_model()
    keywords = {"model": model, "minutes": minutes, "spec": spec, **vars(detection.options()), **vars(run)}
    keywords |= refuse_unknown_keys(HardeningRecipe, changes.settings(), INVALID)
    result = harden(data=data, out=out, against=against, validate=validate, recipe=recipe, announce=note, **keywords)
    if result is None:  # Under torchrun, only the first process reports.
        return
    if as_json:
        say_json({key: value for key, value in vars(result).items() if key != "audit"})
    else:
        _say_failures(result.failed, out)
        say("\n".join([*result.verdict, *result.audit.notes, f"Report: {result.report}", f"Model: {result.model}"]))


def _say_failures(failed: list[Failure], out: str) -> None:
    note_failures(failed)
    if failed:
        say(f"Left out: {counted(len(failed), 'image')}, listed in {Path(out, 'failures.csv')}")
