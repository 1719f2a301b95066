"""Write tests/stored/released-surface.json by running the released code.

    mkdir released && git archive 6275f77 src | tar -x -C released
    PYTHONPATH=released/src python -m tests.surface.record

The release's own dependencies must be installed: without pi-heif it reads no video. This is the only module here that
imports internal modules. They are the release's, whose paths cannot change.
"""

import contextlib
import json
import os
import tempfile
import typing
import warnings
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

import faceproof as fp
from tests.surface import interface, settings
from tests.surface.runs import SCENARIOS, Observer, key_paths

_FACE = "box landmarks score quality"
_SIDE = "path face faces_seen faces_pooled left_out"
_IDENTIFICATION = "name candidates fpir extrapolated face times"
_AGGREGATE = "image groups faces left_out"
_EMBEDDINGS = "paths embeddings boxes coherence failed save load"
_AUDIT = "rows findings notes failures unmet save"
_GENERATED = (
    "image person identity row landmarks visible named_landmarks mask depth normals albedo illumination correspondence"
)
# The members that the released docs/python.md gives for each object.
MEMBERS = {
    "Embeddings.load()": _EMBEDDINGS,
    "Gallery.add()": "added skipped failed",
    "Gallery.add().added[]": "quality warning",
    "Gallery.add_folders()": "added skipped failed",
    "Gallery.identify()[]": _IDENTIFICATION,
    "Gallery.identify()[].candidates[]": "name similarity threshold match",
    "Gallery.identify_many()[]": "path faces",
    "Gallery.people()[]": "name faces",
    "Gallery.search()[]": _IDENTIFICATION,
    "GeneratedFaces": "__len__ __getitem__ __iter__ render",
    "GeneratedFaces()[]": _GENERATED,
    "GeneratedFaces.render()": _GENERATED,
    "Recognizer": "spec device",
    "Recognizer.aggregate()": _AGGREGATE,
    "Recognizer.complete()": "image mask faces",
    "Recognizer.detect()[]": _FACE,
    "Recognizer.detect_many()[]": "path faces times",
    "Recognizer.embed_many()": _EMBEDDINGS,
    "Recognizer.embed_many().failed[]": "path error",
    "Recognizer.spec": " ".join([*fp.ModelSpec.model_fields, "to_toml", "save"]),
    "Recognizer.verify()": "match similarity threshold fmr extrapolated a b __bool__",
    "Recognizer.verify().a": _SIDE,
    "Recognizer.verify().b": _SIDE,
    "audit()": _AUDIT,
    "calibrate()": "calibration to_toml save",
    "group()": "faces sizes failed",
    "group().faces[]": "group crop path time x1 y1 x2 y2 quality",
    "harden()": "audit",
    "harden().audit": _AUDIT,
    "study()": "rows",
    "write_aggregate()": _AGGREGATE,
    "write_crops()[]": "path crops",
}
# The page says that these have the keys of a command's JSON as attributes.
WITH_JSON_KEYS = {
    "evaluate()": "evaluate",
    "evaluate_many()[]": "evaluate",
    "generate()": "generate",
    "harden()": "harden",
    "study()": "study",
    "train()": "train (recognition)",
    "write_completions()[]": "complete",
}
# The released results never had these keys as attributes. `error` belongs to a `Failure`.
ONLY_IN_JSON = {"complete": {"error"}, "evaluate": {"failed", "report"}}


def released(module):
    return import_module(f"faceproof.{module}")


def schema_keys(annotation, path=""):
    """Every key of a pydantic model, written as `key_paths` does, with `*` for a name of the user's choice."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if annotation.__name__ not in ("Distribution", "Values"):  # forms of a value, which the examples also use
            for name, field in annotation.model_fields.items():
                yield (below := f"{path}.{name}".removeprefix("."))
                yield from schema_keys(field.annotation, below)
    else:
        for argument in arguments:
            yield from schema_keys(argument, path + {tuple: "[]", dict: ".*"}.get(origin, ""))


def described_settings(model, examples, defaults=None, also=()):
    keys = sorted({*schema_keys(model), *also})
    used = {path for example in examples for path in key_paths(settings.laid_over(defaults or {}, example))}
    used |= {".".join([parts[0], "*", *parts[2:]]) for parts in (path.split(".") for path in used)}
    unused = set(keys) - used - {"base"}  # the tiny recipes of the real runs use `base`
    assert not unused, f"The examples of {model.__name__} lack {sorted(unused)}."
    return {"keys": keys} | ({"defaults": defaults} if defaults else {})


def all_settings():
    studies, fields = released("studies.settings"), fp.ModelSpec.model_fields
    return {
        "generator": described_settings(
            released("synth.config").Config, settings.GENERATORS, settings.generator_defaults()
        ),
        "recipes": {
            task: described_settings(model, [settings.RECIPES[task]], settings.recipe_defaults(task))
            for task, model in released("training.recipe_files").TASKS.items()
        },
        "spec": described_settings(fp.ModelSpec, [settings.SPEC], settings.spec_defaults(fields)),
        "studies": {
            kind: described_settings(model, settings.STUDIES[kind], also=["presets.cpu", "presets.paper"])
            for kind, model in (("bias", studies.BiasStudy), ("ablation", studies.Ablation))
        },
    }


def conditions(kinds):
    return {name: {"levels": kind.limits, "regions": sorted(kind.all_regions)} for name, kind in kinds.items()}


def observed(scenario):
    see, members = Observer({}), {}
    scenario(see)
    for label, result in see.objects.items():
        names = set(MEMBERS.get(label, "").split())
        if command := WITH_JSON_KEYS.get(label):
            names |= {key for key in see.json[command] if "." not in key} - ONLY_IN_JSON.get(command, set())
        assert names, f"No members are listed for {label}."
        assert not (lacking := [name for name in names if not hasattr(result, name)]), f"{label} lacks {lacking}."
        members[label] = sorted(names)
    keys = {label: sorted(paths) for label, paths in see.json.items()}
    return {"calls": sorted(see.parameters), "csv": see.csv, "json": keys, "members": members}, see.parameters


@contextlib.contextmanager
def empty_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def surface():
    runs, signatures = {}, {"Failure": interface.parameters(fp.Failure)}
    for name, scenario in SCENARIOS.items():
        with empty_folder():
            runs[name], called = observed(scenario)
        signatures |= called
    with empty_folder():
        described = all_settings()
    classes = {name: one for name in fp.__all__ if isinstance(one := getattr(fp, name), type)}
    errors = {name: one for name, one in classes.items() if issubclass(one, Exception)}
    return {
        "commands": interface.commands(),
        "conditions": {
            "degradations": conditions(released("degrade.conditions").KINDS),
            "rendered": conditions(released("synth.stagings").RENDER_KINDS),
        },
        "errors": {name: sorted(base.__name__ for base in error.__bases__) for name, error in errors.items()},
        "exports": sorted(fp.__all__),
        "runs": runs,
        "settings": described,
        "shipped": interface.shipped_names(),
        "signatures": signatures,
    }


def as_text(value, indent=""):
    """JSON with sorted keys, in which whatever is short stands on one line."""
    line, deeper = json.dumps(value, sort_keys=True), indent + "  "
    if len(indent + line) <= 100 or not isinstance(value, dict | list):
        return line
    if isinstance(value, list):
        items, (opening, closing) = [as_text(item, deeper) for item in value], "[]"
    else:
        items, (opening, closing) = [f"{json.dumps(key)}: {as_text(value[key], deeper)}" for key in sorted(value)], "{}"
    return f"{opening}\n" + ",\n".join(deeper + item for item in items) + f"\n{indent}{closing}"


if __name__ == "__main__":
    if Path(fp.__file__).is_relative_to(Path(__file__).parents[2] / "src"):
        raise SystemExit("This would record the working tree. Put the released code on PYTHONPATH.")
    warnings.simplefilter("ignore", fp.FaceproofWarning)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FACEPROOF_CACHE"] = cache
        interface.RECORD.write_text(as_text(surface()) + "\n", encoding="utf-8")
