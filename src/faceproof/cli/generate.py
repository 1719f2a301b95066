"""`generate`."""

from typing import Annotated

import typer

from faceproof.cli.options import Cluster, Json, Workers, changes_option
from faceproof.cli.output import counted, note, say, say_json


def generate(
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run.")],
    config: Annotated[
        str | None, typer.Argument(metavar="[CONFIG]", help="TOML, or a JSON file of the Basel generator.")
    ] = None,
    identities: Annotated[int | None, typer.Option(metavar="N", help="People. Default: 30.")] = None,
    per_identity: Annotated[int | None, typer.Option(metavar="M", help="Images of each. Default: 10.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", help="Another seed gives other people. Default: 0.")] = None,
    size: Annotated[int | None, typer.Option(metavar="PIXELS", help="Of a square image. Default: 227.")] = None,
    layout: Annotated[str | None, typer.Option(metavar="NAME", help="folders (the default) or basel.")] = None,
    changes: Annotated[list[str] | None, changes_option("people.sex=female")] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="F.csv", help="Render these rows of a metadata.csv again.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Render labelled faces. After an interruption, the same command goes on."""
    from faceproof.storage.settings import parse_assignments, without_arguments
    from faceproof.synth import generate as workflow
    from faceproof.synth.config import Config
    from faceproof.synth.config_files import INVALID

    flags = {"identities": identities, "per_identity": per_identity, "seed": seed, "size": size, "layout": layout}
    settings = parse_assignments(changes or ()) | {key: value for key, value in flags.items() if value is not None}
    settings = without_arguments(Config, settings, INVALID)
    made = workflow.generate(config, out=out, rows=rows, workers=workers, cluster=cluster, announce=note, **settings)
    if as_json:
        say_json(vars(made))
    else:
        say(
            f"Rendered {counted(made.rendered, 'image')}.\nLabels: {made.metadata}\nContact sheet: {made.contact_sheet}"
        )
