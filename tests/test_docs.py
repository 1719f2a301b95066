"""The commands and Python examples of the README and the tutorial, in their order, and the rest of the manual."""

import inspect
import os
import re
import shlex
import shutil
import typing
from pathlib import Path

import pytest
import torch
import typer
from torch import nn

import faceproof as fp
from faceproof.cli import app
from faceproof.media.images import write_image
from tests.support.graphs import exported
from tests.support.photos import grace, variant
from tests.surface.record import MEMBERS
from tools.manual.pages import generated_pages

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"]
# Added to each command, so that it takes seconds.
SHORTER = {
    "audit": "--probes 4 --condition mask/0.8 --condition noise/50",
    "harden": "--steps 2 --precision float32 --set batch=4 --set augment.degraded=1",
}


@pytest.fixture(scope="module")
def made_once(tmp_path_factory, own_cache):
    folder = tmp_path_factory.mktemp("docs")
    for face in fp.GeneratedFaces(identities=14, per_identity=3, size=96):
        write_image(folder / "photos" / face.identity / f"{face.row['scene']}.png", face.image)
    for face in fp.GeneratedFaces(identities=14, per_identity=1, size=96, seed=1):
        for name in ("a.png", "b.jpg"):  # so alike that even this model knows them, until they are covered
            write_image(folder / "people" / face.identity / name, face.image)
    for number, name in enumerate(("passport.jpg", "lobby.jpg", "selfie.jpg", "ada.jpg")):
        write_image(folder / name, variant(grace(), number))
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
        for line in re.findall(r"^\$ faceproof (?!demo)(.*)", text, re.MULTILINE):  # test_install.py runs that.
            words = shlex.split(line, comments=True)
            cli(*words, *SHORTER.get(words[0], "").split())
            assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()
            ran += 1
    assert ran >= 4


def test_every_link_leads_to_a_file_and_a_heading():
    """The site checks its links too, but it spells anchors by other rules than a repository's browser does."""
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (page, anchor)


def test_the_sites_navigation_has_every_page():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert sorted(ROOT / name for name in listed) == sorted(PAGES)


@pytest.mark.slow
def test_the_generated_pages_are_up_to_date():
    stale = [path.name for path, text in generated_pages().items() if path.read_text("utf-8") != text]
    assert not stale, "Run `make docs`."


def test_the_readmes_figures_are_those_of_the_evidence():
    def figures(text):
        return set(re.findall(r"\d[\d.]*(?:%| ms)", text))

    section = (ROOT / "README.md").read_text("utf-8").split("## Figures")[1].split("\n## ")[0]
    pages = (ROOT / "docs/evidence" / name for name in ("accuracy.md", "speed.md"))
    assert figures(section)
    assert figures(section) <= figures("".join(page.read_text("utf-8") for page in pages))


def test_every_command_in_the_manual_is_one_that_faceproof_accepts():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    blocks = "".join(re.findall(r"```(?:console|sh)\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^(?:\$ |torchrun .* -m )?faceproof (.*)", blocks, re.MULTILINE)
    assert len(lines) > 60
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line.removesuffix(" &"), comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)  # It raises for an unknown flag, a missing argument or a value's wrong type.


def test_the_python_reference_has_every_public_name_and_what_a_release_documented():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    described = set(re.findall(r"^(?:#+|-) `([\w.]+)`", page, re.MULTILINE))
    assert set(fp.__all__) <= described
    members = {name.rpartition(".")[2] for name in described}
    assert {name for names in MEMBERS.values() for name in names.split() if not name.startswith("__")} <= members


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
