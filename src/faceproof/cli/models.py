"""The command `models`."""

from typing import Annotated, Any

from typer import Argument

from faceproof.cli.options import EngineName, Json, Spec
from faceproof.cli.output import note, results_go_to_terminal, say, say_json, say_result, say_table
from faceproof.errors import ConfigError, UsageError
from faceproof.recognition import model_list
from faceproof.recognition.default_model import default_model, set_default_model
from faceproof.runtime.catalog import DEFAULT_MODEL, RECOGNIZERS
from faceproof.runtime.engines import Engine
from faceproof.runtime.export import export_model
from faceproof.storage.flags import Flag


def models(
    model: Annotated[str | None, Argument(metavar="MODEL", help="Print this model's spec, or act on it.")] = None,
    download: Annotated[bool, Flag("", "Fetch its weights and its detector's now, for later use offline.")] = False,
    export: Annotated[str | None, Flag("FILE.onnx", "Write its graph and its spec to this new file.")] = None,
    set_default: Annotated[bool, Flag("", "Use it in every command that is given no --model.")] = False,
    spec: Spec = None,
    engine: EngineName = "auto",
    as_json: Json = False,
) -> None:
    """List the models and their licences, or show, download, export or choose one."""
    acts = download or set_default or export is not None
    if not model:
        if acts:
            raise UsageError("Name a MODEL, as in `faceproof models mobileface --download`.")
        _list(model_list.spec_and_device(DEFAULT_MODEL, spec, Engine(engine))[1], as_json)
        return
    if model in model_list.named_networks() and model not in RECOGNIZERS:
        (row,) = (row for row in model_list.models() if row["name"] == model)
        if set_default or export is not None:
            raise UsageError(f'"{model}" is no recogniser. Name one of {", ".join(RECOGNIZERS)}, or your own.')
        if not download:
            say_result(row, "\n".join(f"{key}: {value}" for key, value in row.items() if value), as_json)
            return
    if not acts:
        shown, device = model_list.spec_and_device(model, spec, Engine(engine))
        text = shown.to_toml().rstrip()
        if results_go_to_terminal() and shown.calibration and (normalisation := shown.calibration.normalisation):
            text = text.replace(normalisation.summary, "(This is long, and is printed only into a file or a pipe.)")
        say_result(shown.model_dump(mode="json") | {"device": device}, text, as_json)
        if not as_json:
            note(f"Run by {device}.")
        return
    if spec is not None and (download or set_default):
        raise UsageError(f"--download and --set-default take no --spec. Give {spec} a `source`, and name it as MODEL.")

    facts: dict[str, Any] = {"model": model}
    lines = []
    if download:
        facts["files"] = model_list.download_model(model)
        lines.append(
            f'All that "{model}" needs is on this machine' + (":" if facts["files"] else ". There is nothing to fetch.")
        )
        lines += [f"  {file}" for file in facts["files"]]
    if export is not None:
        facts["out"] = export_model(model, export, spec=spec)
        lines.append(f"Wrote {export}, which holds its spec.")
    if set_default:
        facts |= {"config": set_default_model(model), "default": default_model()}
        lines.append(f'Commands now use "{facts["default"]}" unless --model names another. {facts["config"]} says so.')
    say_result(facts, "\n".join(lines), as_json)


def _list(device: str, as_json: bool) -> None:
    try:
        default = default_model()
    except ConfigError as error:  # The list is where a user looks for another model.
        default = None
        note(f"note: {error}")
    if as_json:
        say_json({"models": model_list.models(), "default": default, "device": device})
        return
    rows = []
    for row in model_list.models():
        name = f"{row['name']} (default)" if row["name"] == default else row["name"]
        figures = ", ".join(f"{key.replace('_', ' ')} {value:.2%}" for key, value in row["figures"].items())
        status = "calibrated" if row["calibrated"] else "run `calibrate`"
        thresholds = status if row["kind"] == "recognizer" else ""
        present = "yes" if row["present"] else "no"
        origin = "built-in + download" if row["origin"] == "built-in" and row["url"] else row["origin"]
        rows.append([name, row["kind"], origin, present, row["licence"], thresholds, figures])
    say_table(["Name", "Kind", "From", "Here", "Licence", "Thresholds", "Measured"], rows)
    if default and default not in RECOGNIZERS:
        say(f"The default is {default}.")
    say("A model that is not here is downloaded at its first use. `faceproof models NAME --set-default` chooses one.")
    say(
        "--complete uses the completer, and `aggregate` and --pool pifan use the aggregator. --robust uses both, "
        "with the spotter and the robust forms of the model and its detector."
    )
    say(f"Networks are run by {device}.")
