"""`train`."""

from pathlib import Path
from typing import Annotated

import typer

from faceproof.cli.options import Aligned, CropTemplate, Detector, Json, MinFace, changes_option
from faceproof.cli.output import counted, note, note_failures, only_results_on_stdout, say, say_json, say_table
from faceproof.errors import UsageError
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE

_DATA_HELP = 'A folder per person, a CSV file, a .rec pack, "synthetic", or a configuration of `generate`.'


def train(
    recipe: Annotated[str | None, typer.Argument(metavar="RECIPE", help="A name from --list, or a TOML file.")] = None,
    data: Annotated[str | None, typer.Option(metavar="PATH", help=_DATA_HELP)] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run.")] = None,
    show: Annotated[bool, typer.Option("--list", help="Show the shipped recipes, or all keys of RECIPE.")] = False,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Fit the schedule into so many steps.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", help="Of weights, order and augmentation.")] = None,
    changes: Annotated[list[str] | None, changes_option("optimiser.rate=0.01")] = None,
    validate: Annotated[
        str | None, typer.Option(metavar="PATH", help="Other people to validate on. Default: some of the data's.")
    ] = None,
    detector: Detector = "mtcnn",
    min_face: MinFace = DEFAULT_MIN_FACE,
    aligned: Aligned = False,
    crop_template: CropTemplate = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto (a GPU, if there is one), cpu or cuda.")] = "auto",
    precision: Annotated[
        str, typer.Option(metavar="NAME", help="auto (the fastest), float32, bf16 or float16.")
    ] = "auto",
    workers: Annotated[int | None, typer.Option(help="Processes that align, render and augment faces.")] = None,
    checkpoint_seconds: Annotated[float, typer.Option(metavar="SECONDS", help="Time between checkpoints.")] = 60,
    as_json: Json = False,
) -> None:
    """Train a recogniser. After an interruption, the same command goes on."""
    from faceproof.media.settings import parse_assignments, settings_text, without_arguments
    from faceproof.training.recipe import Recipe
    from faceproof.training.recipe_files import INVALID, load_recipe, recipes
    from faceproof.workflows import train as workflow

    settings = parse_assignments(changes or ())
    settings |= {key: value for key, value in (("steps", steps), ("seed", seed)) if value is not None}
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
            aligned=crop_template or aligned,
            device=device,
            precision=precision,
            workers=workers,
            checkpoint_seconds=checkpoint_seconds,
            announce=note,
            **without_arguments(Recipe, settings, INVALID),
        )
    if made is None:
        return
    if as_json:
        plain = {key: str(value) if isinstance(value, Path) else value for key, value in vars(made).items()}
        say_json(plain | {"failed": [failure.to_dict() for failure in made.failed]})
        return
    note_failures(made.failed)
    say(
        f"Accuracy on {counted(made.held_out_people, 'held-out person', 'held-out people')}: {made.accuracy:.1%}, "
        f"from {made.accuracy_before:.1%} before training. Equal error rate: {made.eer:.1%}."
    )
    if made.failed:
        say(f"Left out: {counted(len(made.failed), 'image')}, listed in {Path(out, 'failures.csv')}")
    say(f"Curves: {made.curves}\nModel: {made.model}")
