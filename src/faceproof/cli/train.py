"""`train` and `harden`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faceproof.cli.options import (
    Aligned,
    CropTemplate,
    Detector,
    Device,
    Json,
    MinFace,
    Precision,
    Spec,
    Steps,
    changes_option,
)
from faceproof.cli.output import counted, note, note_failures, only_results_on_stdout, say, say_json, say_table
from faceproof.errors import Failure, UsageError
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.storage.settings import parse_assignments

_DATA_HELP = 'A folder per person, a CSV file, a .rec pack, "synthetic", or a configuration of `generate`.'

Out = typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run.")
Workers = Annotated[int | None, typer.Option(help="Processes that align, render and augment faces.")]
CheckpointSeconds = Annotated[float, typer.Option(metavar="SECONDS", help="Time between checkpoints.")]
MinScore = Annotated[
    float | None, typer.Option(metavar="SCORE", help="Learn only from faces with this detection score, from 0 to 1.")
]
Seed = Annotated[int | None, typer.Option(metavar="S", help="Of weights, order and augmentation.")]


def train(
    recipe: Annotated[str | None, typer.Argument(metavar="RECIPE", help="A name from --list, or a TOML file.")] = None,
    data: Annotated[str | None, typer.Option(metavar="PATH", help=_DATA_HELP)] = None,
    out: Annotated[str | None, Out] = None,
    show: Annotated[bool, typer.Option("--list", help="Show the shipped recipes, or all keys of RECIPE.")] = False,
    steps: Steps = None,
    seed: Seed = None,
    changes: Annotated[list[str] | None, changes_option("optimiser.rate=0.01")] = None,
    validate: Annotated[
        str | None, typer.Option(metavar="PATH", help="Other people to validate on. Default: some of the data's.")
    ] = None,
    detector: Detector = "mtcnn",
    min_face: MinFace = DEFAULT_MIN_FACE,
    min_score: MinScore = None,
    aligned: Aligned = False,
    crop_template: CropTemplate = None,
    device: Device = "auto",
    precision: Precision = "auto",
    workers: Workers = None,
    checkpoint_seconds: CheckpointSeconds = 60,
    as_json: Json = False,
) -> None:
    """Train a network. After an interruption, the same command goes on."""
    from faceproof.storage.settings import settings_text, without_arguments
    from faceproof.training import train as workflow
    from faceproof.training.curves import figure_name
    from faceproof.training.recipe_files import INVALID, load_recipe, recipes

    settings = _settings(changes, steps, seed)
    if show and recipe is not None:
        whole = load_recipe(recipe, settings)
        if as_json:
            say_json(whole.model_dump(mode="json", exclude_none=True))
        else:
            say(settings_text(whole, "A recipe of your own lists only the keys that differ from its `base`.").rstrip())
        return
    if show:
        if as_json:
            say_json({"recipes": [{"name": name, "description": text} for name, text in recipes().items()]})
        else:
            say_table(("Recipe", "What it trains"), recipes().items())
        return
    if recipe is None or data is None or out is None:
        raise UsageError("Name a RECIPE, --data and --out. `faceproof train --list` shows the recipes.")

    with only_results_on_stdout():
        made = workflow.train(
            recipe,
            data=data,
            out=out,
            validate=validate,
            detector=detector,
            min_face=min_face,
            min_score=min_score,
            aligned=crop_template or aligned,
            device=device,
            precision=precision,
            workers=workers,
            checkpoint_seconds=checkpoint_seconds,
            announce=note,
            **without_arguments(type(load_recipe(recipe, {})), settings, INVALID),
        )
    if made is None:
        return
    if as_json:
        say_json(vars(made))
        return
    _say_failures(made.failed, out)
    rows = [(figure_name(key), f"{was:.1%}", f"{made.figures[key]:.1%}") for key, was in made.figures_before.items()]
    say_table(
        (f"On {made.held_out_people or 'the'} held-out {'people' if made.people else 'data'}", "Before", "After"), rows
    )
    say(f"Curves: {made.curves}\nModel: {made.model}")


def harden(
    data: Annotated[str, typer.Option(metavar="PATH", help="Photos of faces, without labels; or as for `train`.")],
    out: Annotated[str, Out],
    model: Annotated[
        str | None, typer.Option(metavar="M", help="An ONNX file, its spec, or a name from `models`. Default: dlib.")
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Conditions such as mask,word; or an audit's folder, to aim at its worst."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="For the whole run. Default: 30.")] = None,
    validate: Annotated[
        str | None, typer.Option(metavar="LABELLED", help="Audit on these people, with the original's references.")
    ] = None,
    recipe: Annotated[str, typer.Option(metavar="F.toml", help='A recipe whose base is "harden".')] = "harden",
    steps: Steps = None,
    seed: Seed = None,
    changes: Annotated[list[str] | None, changes_option("optimiser.rate=0.002")] = None,
    spec: Spec = None,
    detector: Detector = "mtcnn",
    min_face: MinFace = DEFAULT_MIN_FACE,
    min_score: MinScore = None,
    aligned: Aligned = False,
    crop_template: CropTemplate = None,
    device: Device = "auto",
    precision: Precision = "auto",
    workers: Workers = None,
    checkpoint_seconds: CheckpointSeconds = 60,
    as_json: Json = False,
) -> None:
    """Make a model fail less on covered, partial and poor faces. After an interruption, the same command goes on."""
    from faceproof.hardening import harden as workflow
    from faceproof.hardening.recipe import HardeningRecipe
    from faceproof.storage.settings import without_arguments
    from faceproof.training.recipe_files import INVALID

    settings: dict[str, Any] = {"model": model, "minutes": minutes, "spec": spec}
    settings |= without_arguments(HardeningRecipe, _settings(changes, steps, seed), INVALID)
    with only_results_on_stdout():
        made = workflow.harden(
            data=data,
            out=out,
            against=against,
            validate=validate,
            recipe=recipe,
            detector=detector,
            min_face=min_face,
            min_score=min_score,
            aligned=crop_template or aligned,
            device=device,
            precision=precision,
            workers=workers,
            checkpoint_seconds=checkpoint_seconds,
            announce=note,
            **settings,
        )
    if made is not None and as_json:
        say_json({key: value for key, value in vars(made).items() if key != "audit"})
    elif made is not None:
        _say_failures(made.failed, out)
        say("\n".join([*made.verdict, *made.audit.notes, f"Report: {made.report}", f"Model: {made.model}"]))


def _settings(changes: list[str] | None, steps: int | None, seed: int | None) -> dict[str, Any]:
    given = {key: value for key, value in (("steps", steps), ("seed", seed)) if value is not None}
    return parse_assignments(changes or ()) | given


def _say_failures(failed: list[Failure], out: str) -> None:
    note_failures(failed)
    if failed:
        say(f"Left out: {counted(len(failed), 'image')}, listed in {Path(out, 'failures.csv')}")
