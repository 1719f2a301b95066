"""The commands `demo` and `models`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from faceproof.cli.options import EngineName, Json, Spec
from faceproof.cli.output import note, say, say_json, say_table
from faceproof.recognition import model_list
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.catalog import DEFAULT_MODEL
from faceproof.storage.flags import Flag


def demo(
    out: Annotated[str, Flag("DIR", "Write the pictures and the report to this folder.")] = "faceproof-demo",
    as_json: Json = False,
) -> None:
    """Take a tour that needs no photos and no network.

    It generates people, enrols and identifies them, and audits the model.
    """
    from faceproof.demo import run_demo

    show = note if as_json else say
    for line in run_demo(out):
        show(line)
    if as_json:
        say_json({"out": out, "report": Path(out, "report.html")})


def models(
    model: Annotated[str | None, Argument(metavar="MODEL", help="Print this model's spec as TOML.")] = None,
    spec: Spec = None,
    engine: EngineName = "auto",
    as_json: Json = False,
) -> None:
    """List the models and their licences, or show a model's spec."""
    recognizer = Recognizer(model or DEFAULT_MODEL, spec=spec, engine=engine)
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
            status = "calibrated" if row.get("calibrated") else "run `calibrate`"
            thresholds = status if row["kind"] == "recognizer" else ""
            rows.append([row["name"], row["kind"], row["origin"], row["licence"], thresholds, figures])
        say_table(["Name", "Kind", "From", "Licence", "Thresholds", "Measured"], rows)
        say(
            "--complete uses the completer, and `aggregate` and --pool pifan use the aggregator. --robust uses both, "
            "with the spotter, dlib-robust and mtcnn-robust. All five learnt from research data. For "
            "other uses, make your own from your photos with `faceproof harden` and `faceproof train`."
        )
        say(f"Networks are run by {recognizer.device}.")
