"""The command `generate`."""

from typing import Annotated

from typer import Argument

from faceproof.cli.options import Changes, Cluster, Json, Workers
from faceproof.cli.output import counted, note, say_result
from faceproof.storage.flags import Flag
from faceproof.storage.settings import parse_assignments, refuse_unknown_keys

_CONFIG_HELP = "Read the settings from this TOML file, or from a JSON file of the Basel generator."


def generate(
    out: Annotated[str, Flag("DIR", "Write to this folder, which is new or holds an interrupted run.")],
    config: Annotated[str | None, Argument(metavar="CONFIG", help=_CONFIG_HELP)] = None,
    identities: Annotated[int | None, Flag("N", "Generate N people. The default is 30.")] = None,
    per_identity: Annotated[int | None, Flag("N", "Render N images of each person. The default is 10.")] = None,
    seed: Annotated[int | None, Flag("N", "Another seed gives other people. The default is 0.")] = None,
    size: Annotated[int | None, Flag("PIXELS", "Render square images of this side. The default is 227.")] = None,
    layout: Annotated[str | None, Flag("NAME", "Lay the files out as folders (the default) or as basel.")] = None,
    changes: Changes = (),
    rows: Annotated[str | None, Flag("F.csv", "Render these rows of a metadata.csv again.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Render labelled faces of people who do not exist.

    Any setting can be changed, as in --set people.sex=female.

    After an interruption, the same command goes on from where it stopped.
    """
    from faceproof.synth.config import Config
    from faceproof.synth.config_files import INVALID
    from faceproof.synth.generate import generate

    flags = {"identities": identities, "per_identity": per_identity, "seed": seed, "size": size, "layout": layout}
    settings = parse_assignments(changes) | {key: value for key, value in flags.items() if value is not None}
    settings = refuse_unknown_keys(Config, settings, INVALID)
    run = generate(config, out=out, rows=rows, workers=workers, cluster=cluster, announce=note, **settings)
    text = f"Rendered {counted(run.rendered, 'image')}.\nLabels: {run.metadata}\nContact sheet: {run.contact_sheet}"
    say_result(vars(run), text, as_json)
