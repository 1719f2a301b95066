"""The command `study`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument

from faceproof.cli.options import Changes, Cluster, Device, Json, Precision, Steps
from faceproof.cli.output import note, note_failures, say, say_json, say_listing, say_table
from faceproof.errors import ConfigError, UsageError
from faceproof.report.wording import percent
from faceproof.storage.flags import Flag
from faceproof.storage.settings import MAX_SETTINGS_BYTES, merged, parse_assignments, read_settings
from faceproof.storage.text import read_text

_ARCHITECTURE_HELP = "Train this network: alexnet, vgg16, resnet18 or file.py:Class. It may be repeated."


@dataclass(frozen=True)
class _RunFlags:
    """The fields are keywords of `faceproof.study`."""

    help_title = "Computing"

    runs: Annotated[str | None, Flag("DIR", "Keep finished runs in this folder. The default is the cache.")] = None
    device: Device = "auto"
    precision: Precision = "auto"
    workers: Annotated[int | None, Flag("N", "Do N runs at once. The default is one a core, or one on a GPU.")] = None
    cluster: Cluster = None


def study(
    computing: _RunFlags,
    name: Annotated[str | None, Argument(metavar="NAME", help="Run this study of --list, or this TOML file.")] = None,
    out: Annotated[str | None, Flag("DIR", "Write report.html, results.csv and the plots to this folder.")] = None,
    show: Annotated[bool, Flag("", "Show the shipped studies, or the file of NAME.", "--list")] = False,
    preset: Annotated[str, Flag("NAME", "Run at this scale: cpu, converged, or paper, which needs a GPU.")] = "cpu",
    seeds: Annotated[int | None, Flag("N", "Train each network N times.")] = None,
    architecture: Annotated[Sequence[str], Flag("NAME", _ARCHITECTURE_HELP)] = (),
    case: Annotated[Sequence[str], Flag("NAME", "Run only this case. It may be repeated.")] = (),
    data: Annotated[Sequence[str], Flag("[NAME=]PATH", "Read the study's photos from here. It may be repeated.")] = (),
    steps: Steps = None,
    changes: Changes = (),
    dry_run: Annotated[bool, Flag("", "Check the study, state its cost, and stop.")] = False,
    as_json: Json = False,
) -> None:
    """Run an experiment of the papers, or your own.

    Any key of its file can be changed, as in --set data.backgrounds=5.

    After an interruption, the same command goes on from where it stopped.
    """
    from faceproof.studies.files import find_study, shipped_studies

    if show and name is not None:
        if as_json:
            say_json(read_settings(find_study(name)))
        else:
            say(read_text(find_study(name), limit=MAX_SETTINGS_BYTES, error=ConfigError).rstrip())
        return
    if show:
        say_listing("studies", ("Study", "What it asks"), shipped_studies(), as_json)
        return
    if name is None or (out is None and not dry_run):
        raise UsageError("Name a study and --out. `faceproof study --list` shows the shipped studies.")
    from faceproof.studies import run

    overrides: dict[str, Any] = {} if seeds is None else {"seeds": seeds}
    if architecture:
        overrides["architectures"] = [part.strip() for part in ",".join(architecture).split(",")]
    if steps is not None:
        overrides["training"] = {"steps": steps}
    settings = merged(parse_assignments(changes), overrides, 1)
    keywords: dict[str, Any] = vars(computing) | {"preset": preset, "only": case, "dry_run": dry_run}
    result = run.study(name, out=out or ".", data=_paths_by_name(data), settings=settings, announce=note, **keywords)
    if as_json:
        say_json({key: value for key, value in vars(result).items() if key != "rows"})
    elif result.report:
        note_failures(result.failed)
        _say_totals(result.totals)
        say("\n".join([*result.notes, f"Report: {result.report}"]))


def _paths_by_name(texts: Sequence[str]) -> dict[str, str]:
    """Parse the values of `--data`. A path that is given without a name gets the name ""."""
    paths = {}
    for text in texts:
        name, equals, path = text.partition("=")
        if not equals or "/" in name or "\\" in name:
            name, path = "", text
        if name in paths:
            raise UsageError("Several data sets need their names, as in --data lfw=PATH --data vggface2=PATH.")
        paths[name] = path
    return paths


def _say_totals(totals: list[dict[str, Any]]) -> None:
    titles = {"accuracy": "Rate", "std": "±", "seen": "Seen", "unseen": "Unseen", "paper": "Paper"}
    rates = [key for key in titles if any(total.get(key) is not None for total in totals)]
    labels = list(totals[0])[:2] if totals else []
    rows = ([*(total[key] for key in labels), *(percent(total[key]) for key in rates)] for total in totals)
    say_table([*map(str.capitalize, labels), *(titles[key] for key in rates)], rows)
