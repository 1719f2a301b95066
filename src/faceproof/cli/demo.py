"""The command `demo`."""

from pathlib import Path
from typing import Annotated

from faceproof.cli.options import Json
from faceproof.cli.output import note, say, say_json
from faceproof.storage.flags import Flag


def demo(
    out: Annotated[str, Flag("DIR", "Write the pictures and the report to this folder.")] = "faceproof-demo",
    as_json: Json = False,
) -> None:
    """Take a tour that needs no photos and no network.

    It generates people, enrols and identifies them, and audits a model beside its hardened form.
    """
    from faceproof.demo import run_demo

    show = note if as_json else say
    for line in run_demo(out):
        show(line)
    if as_json:
        say_json({"out": out, "report": Path(out, "report.html")})
