"""The commands and Python examples of the README and the tutorial, in their order, and the manual's links."""

import re
import shlex
import shutil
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


@pytest.mark.xdist_group("docs")
@pytest.mark.filterwarnings("ignore::faceproof.errors.FaceproofWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_examples_run(page, made_once, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(made_once, tmp_path / "work"))
    blocks, ran = re.findall(r"```(console|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL), 0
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
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (page, anchor)


def test_the_manual_names_all_that_is_public():
    manual = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in fp.__all__ if not re.search(rf"\b{name}\b", manual)] == []
