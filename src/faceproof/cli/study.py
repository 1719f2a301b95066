"""`study`."""

from typing import Annotated, Any

import typer

from faceproof.cli.options import Cluster, Device, Json, Precision, Steps, changes_option
from faceproof.cli.output import note, note_failures, only_results_on_stdout, say, say_json, say_table
from faceproof.errors import ConfigError, UsageError
from faceproof.report.wording import percent
from faceproof.storage.settings import MAX_SETTINGS_BYTES, merged, parse_assignments, read_settings
from faceproof.storage.text import read_text


def study(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="A name from --list, or a TOML file.")] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="For report.html, results.csv and the plots.")] = None,
    show: Annotated[bool, typer.Option("--list", help="Show the shipped studies, or the file of NAME.")] = False,
    preset: Annotated[str, typer.Option(metavar="NAME", help="cpu, or paper, which needs a GPU.")] = "cpu",
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Train each network so many times.")] = None,
    architecture: Annotated[
        list[str] | None, typer.Option(metavar="A", help="alexnet, vgg16, resnet18 or file.py:Class; may be repeated.")
    ] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this case; may be repeated.")] = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]PATH", help="Where the study's photos lie; may be repeated.")
    ] = None,
    steps: Steps = None,
    changes: Annotated[list[str] | None, changes_option("data.backgrounds=5")] = None,
    runs: Annotated[str | None, typer.Option(metavar="DIR", help="Where runs are kept. Default: the cache.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the study, state its cost, and stop.")] = False,
    device: Device = "auto",
    precision: Precision = "auto",
    workers: Annotated[int | None, typer.Option(help="Runs at a time. Default: one per core, or one on a GPU.")] = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Run an experiment of the papers, or your own. After an interruption, the same command goes on."""
    from faceproof.studies.files import find_study, shipped_studies

    if show and name is not None:
        if as_json:
            say_json(read_settings(find_study(name)))
        else:
            say(read_text(find_study(name), limit=MAX_SETTINGS_BYTES, error=ConfigError).rstrip())
        return
    if show:
        if as_json:
            say_json({"studies": [{"name": name, "description": text} for name, text in shipped_studies().items()]})
        else:
            say_table(("Study", "What it asks"), shipped_studies().items())
        return
    if name is None or (out is None and not dry_run):
        raise UsageError("Name a study and --out. `faceproof study --list` shows ours.")
    from faceproof.studies import run

    architectures = [one.strip() for names in architecture or () for one in names.split(",")] or None
    given = {"seeds": seeds, "architectures": architectures, "training": None if steps is None else {"steps": steps}}
    with only_results_on_stdout():
        done = run.study(
            name,
            out=out or ".",
            preset=preset,
            data=_places(data or []),
            only=case or (),
            runs=runs,
            dry_run=dry_run,
            device=device,
            precision=precision,
            workers=workers,
            cluster=cluster,
            announce=note,
            settings=merged(parse_assignments(changes or ()), {k: v for k, v in given.items() if v is not None}, 1),
        )
    if as_json:
        say_json({key: value for key, value in vars(done).items() if key != "rows"})
    elif done.report:
        note_failures(done.failed)
        _say_totals(done.totals)
        say("\n".join([*done.notes, f"Report: {done.report}"]))


def _places(texts: list[str]) -> dict[str, str]:
    """A path without a name goes under the empty one."""
    places = {}
    for text in texts:
        name, equals, path = text.partition("=")
        name, path = (name, path) if equals and not {"/", "\\"} & set(name) else ("", text)
        if name in places:
            raise UsageError("Several data sets need their names, as in --data lfw=PATH --data vggface2=PATH.")
        places[name] = path
    return places


def _say_totals(totals: list[dict[str, Any]]) -> None:
    titles = {"accuracy": "Rate", "std": "±", "seen": "Seen", "unseen": "Unseen", "paper": "Paper"}
    rates = [key for key in titles if any(total.get(key) is not None for total in totals)]
    labels = list(totals[0])[:2] if totals else []
    rows = ([*(total[key] for key in labels), *(percent(total[key]) for key in rates)] for total in totals)
    say_table([*map(str.capitalize, labels), *map(titles.__getitem__, rates)], rows)
