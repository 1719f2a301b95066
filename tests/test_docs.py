"""The commands and Python examples of the README and the tutorial, in their order, and the manual's links."""

import ast
import inspect
import os
import re
import shlex
import shutil
import typing
from pathlib import Path

import pytest
import torch
from torch import nn

import faceproof as fp
from faceproof.media.images import write_image
from tests.support.graphs import exported
from tests.support.photos import grace, variant, write_clip

ROOT = Path(__file__).parents[1]
# Added to each command, so that it takes seconds.
SHORTER = {
    "audit": "--probes 4 --condition mask/0.8 --condition noise/50",
    "generate": "--identities 2 --per-identity 2",
    "harden": "--steps 2 --precision float32 --set batch=4 --set augment.degraded=1",
    "study": "--steps 1 --architecture alexnet --set data.generator.identities=2 --set data.test_backgrounds=1"
    " --workers 1",
}


@pytest.fixture(scope="module")
def made_once(tmp_path_factory, own_cache):
    folder = tmp_path_factory.mktemp("docs")
    for face in fp.GeneratedFaces(identities=14, per_identity=3, size=96):
        write_image(folder / "photos" / face.identity / f"{face.row['scene']}.png", face.image)
    for face in fp.GeneratedFaces(identities=14, per_identity=1, size=96, seed=1):
        for name in ("a.png", "b.jpg"):  # so alike that even this model knows them, until they are covered
            write_image(folder / "people" / face.identity / name, face.image)
    for number, name in enumerate(("passport.jpg", "lobby.jpg", "masked.jpg", "ada.jpg")):
        write_image(folder / name, variant(grace(), number))
    write_clip(folder / "doorbell.mp4", [variant(grace(), 2 * number) for number in range(3)])
    torch.manual_seed(0)
    exported(nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(512, 24)), folder / "mine.onnx")
    return folder


@pytest.mark.slow
@pytest.mark.xdist_group("docs")
@pytest.mark.filterwarnings("ignore::faceproof.errors.FaceproofWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_examples_run(page, made_once, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(made_once, tmp_path / "work"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))  # An example stores a default model.
    manual = (ROOT / page).read_text("utf-8")
    if data := os.environ.get("FACEPROOF_DATA"):
        monkeypatch.setenv("FACEPROOF_MODELS", str(Path(data, "models")))
    else:  # Tests download nothing.
        manual = manual.replace("mobileface", "dlib")
    blocks, ran = re.findall(r"```(console|python)\n(.*?)```", manual, re.DOTALL), 0
    for language, text in blocks:
        if language == "python":
            exec(text, {})
        for line in re.findall(r"^\$ faceproof (.*)", text, re.MULTILINE):
            words = shlex.split(line, comments=True)
            cli(*words, *SHORTER.get(words[0], "").split())
            assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()
            ran += 1
    assert ran >= 7


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (page, anchor)


def manual_sections():
    """Return the text of each section of docs/python.md by its heading, without the examples."""
    manual = re.sub(r"```.*?```", "", (ROOT / "docs/python.md").read_text("utf-8"), flags=re.DOTALL)
    return dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", manual, re.MULTILINE | re.DOTALL))


def signature_text(function):
    """Write a function's parameters as the manual does, without `self` and the types."""
    parameters = [one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([one for one in parameters if one.name != "self"]))


def normalised(parameters):
    return ast.unparse(ast.parse(f"def _{parameters}: ...").body[0].args)


def test_the_manual_gives_the_real_signature_of_each_public_function_and_method():
    public = {name: getattr(fp, name) for name in fp.__all__}
    expected = {name: one for name, one in public.items() if inspect.isfunction(one)}
    expected |= {
        name: public[name] for name in ("Recognizer", "Gallery", "Degradation", "GeneratedFaces", "SortedFolder")
    }
    for owner in (fp.Recognizer, fp.Gallery, fp.Audit):
        methods = inspect.getmembers(owner, inspect.isfunction)
        expected |= {f"{owner.__name__}.{name}": method for name, method in methods if not name.startswith("_")}
    documented = {}
    for heading, text in manual_sections().items():
        for name, parameters in re.findall(r"`([\w.]+)(\([^`]*\))`", text):
            documented[f"{heading}.{name}" if f"{heading}.{name}" in expected else name] = parameters
    assert {name: normalised(documented.get(name, "(undocumented)")) for name in expected} == {
        name: normalised(signature_text(function)) for name, function in expected.items()
    }


def test_the_manual_lists_exactly_the_exported_types_and_errors():
    sections = manual_sections()
    listed = set(re.findall(r"`([A-Z]\w+)`", sections["Result types"] + sections["Errors"]))
    classes = {name for name in fp.__all__ if isinstance(getattr(fp, name), type)}
    assert listed - {"ImportError", "ValueError"} == classes - {
        "Recognizer",
        "Gallery",
        "Degradation",
        "GeneratedFaces",
        "SortedFolder",
    }


def classes_in(annotation):
    if isinstance(annotation, type) and annotation.__module__.startswith("faceproof"):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from classes_in(argument)


def results_of(public):
    """Yield the types that a function returns, or that a class's public fields, properties and methods give."""
    if inspect.isfunction(public):
        yield typing.get_type_hints(public).get("return")
        return
    for owner in public.__mro__:
        if owner.__module__.startswith("faceproof"):
            yield from (kind for name, kind in inspect.get_annotations(owner, eval_str=True).items() if name[0] != "_")
            for name, member in vars(owner).items():
                # A property, a cached property and a class method each keep their function under another name.
                wrapped = [getattr(member, key) for key in ("fget", "func", "__func__") if hasattr(member, key)]
                function = wrapped[0] if wrapped else member
                if inspect.isfunction(function) and (name == "__getitem__" or not name.startswith("_")):
                    yield from results_of(function)


def test_every_type_that_the_public_functions_and_classes_give_is_exported():
    exported = {name: getattr(fp, name) for name in fp.__all__}
    given = {kind for public in exported.values() for result in results_of(public) for kind in classes_in(result)}
    assert {fp.Audit, fp.Side, fp.Trained, fp.Candidate, fp.GeneratedFace} <= given
    # Only members that the manual leaves out give these, such as `ModelSpec.alignment` and an `Evaluation`'s curves.
    internal = {"Mixture", "ErrorCurve", "Scene", "SceneSetup", "Template"}
    assert {kind.__name__ for kind in given if kind not in exported.values()} - internal == set()
