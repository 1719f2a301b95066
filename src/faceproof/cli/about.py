"""`demo` and `models`."""

from pathlib import Path
from typing import Annotated

import typer

from faceproof.cli.options import Engine, Json, Spec
from faceproof.cli.output import note, say, say_json, say_table
from faceproof.recognition import model_list
from faceproof.recognition.recognizer import Recognizer


def demo(
    out: Annotated[str, typer.Option(metavar="DIR", help="Where its pictures and its report go.")] = "faceproof-demo",
    as_json: Json = False,
) -> None:
    """A tour, offline: generate people, enrol and identify them, and audit the model."""
    from faceproof.demo import run_demo

    for line in run_demo(out):
        (note if as_json else say)(line)
    if as_json:
        say_json({"out": out, "report": Path(out, "report.html")})


def models(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Print this model's spec as TOML.")] = None,
    spec: Spec = None,
    engine: Engine = "auto",
    as_json: Json = False,
) -> None:
    """List the named models with licences and measured figures, or show one model's spec."""
    recognizer = Recognizer(model or "dlib", spec=spec, engine=engine)
    if as_json:
        shown = recognizer.spec.model_dump(mode="json") if model else {"models": model_list.models()}
        say_json(shown | {"device": recognizer.device})
    elif model:
        say(recognizer.spec.to_toml().rstrip())
        note(f"Run by {recognizer.device}.")
    else:
        rows = []
        for row in model_list.models():
            figures = ", ".join(f"{key.replace('_', ' ')} {value:.2%}" for key, value in row["figures"].items())
            thresholds = "" if row["kind"] != "recognizer" else "calibrated" if row["calibrated"] else "run `calibrate`"
            rows.append([row["name"], row["kind"], row["origin"], row["licence"], thresholds, figures])
        say_table(["Name", "Kind", "From", "Licence", "Thresholds", "Measured"], rows)
        say(
            "--complete uses the completer, `aggregate` and --pool pifan the aggregator, and --robust both of these, "
            "the spotter and the two -robust ones. All five learnt from research data. For "
            "other uses, make your own from your photos with `faceproof harden` and `faceproof train`."
        )
        say(f"Networks are run by {recognizer.device}.")
