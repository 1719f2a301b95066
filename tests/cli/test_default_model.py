"""`models --set-default` chooses the model of every command, and never that of the Python API."""

import shutil
import tomllib
from pathlib import Path

import pytest

import faceproof as fp
from tests.support.models import write_onnx

STORED = Path(__file__).parents[1] / "stored"
VERIFY = ("verify", "grace.png", "grace.png", "--aligned", "--threshold", 0.5, "--engine", "onnxruntime", "--json")


@pytest.fixture
def config(here, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(here / "config"))
    write_onnx(here / "mine.onnx", metadata="size = 112")
    (here / "config" / "faceproof").mkdir(parents=True)
    return here / "config" / "faceproof" / "default-model.toml"


@pytest.mark.slow
def test_a_stored_file_is_the_default_of_commands_in_any_folder(config, here, cli, monkeypatch):
    answer = cli("models", "mine.onnx", "--set-default", "--json").json
    assert answer == {"model": "mine.onnx", "default": str(here / "mine.onnx"), "config": str(config)}
    assert tomllib.loads(config.read_text()) == {"format": 1, "model": str(here / "mine.onnx")}
    for person in ("a", "b"):
        Path("elsewhere", "people", person).mkdir(parents=True)
        for name in ("grace.png", "eileen.png"):
            shutil.copy(name, Path("elsewhere", "people", person))
    shutil.copy("grace.png", "elsewhere")
    monkeypatch.chdir("elsewhere")
    assert cli(*VERIFY).json["model"] == "mine"
    assert cli("evaluate", "people", "--aligned", "--json").json["model"] == "mine"
    assert cli(*VERIFY, "--model", "dlib").json["model"] == fp.Recognizer().spec.name == "dlib"
    assert cli("models", "--json").json["default"] == str(here / "mine.onnx")

    cli("models", "dlib", "--set-default")
    assert cli(*VERIFY).json["model"] == "dlib"
    assert "dlib (default)" in cli("models").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "passed"),
    [
        ((), "dlib-robust"),
        (("--model", "dlib"), "dlib"),
        (("--set", "model=dlib"), "dlib"),
        (("--recipe", "r.toml"), None),
    ],
)
def test_harden_takes_the_default_unless_a_flag_or_its_recipe_names_a_model(flags, passed, config, cli, monkeypatch):
    shutil.copy(STORED / "default-model-1.toml", config)
    Path("r.toml").write_text('base = "harden"\nmodel = "dlib"')
    calls = []
    monkeypatch.setattr(fp, "harden", lambda model, **_: calls.append(model))
    cli("harden", "--data", "photos", "--out", "out", *flags)
    assert calls == [passed]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model = ", "not valid TOML"),
        ("", "model"),
        ('modle = "dlib"', "modle"),
        ('format = 2\nmodel = "dlib"', "Upgrade"),
        ('model = "mine.onnx"', "nor an absolute path"),
        ('model = "numpy:ravel"', "nor an absolute path"),
        ('model = "~/no such folder/mine.onnx"', "does not exist"),
    ],
)
def test_an_unusable_default_names_its_file_and_the_way_out(text, cause, config, cli):
    config.write_text(text)
    message = cli(*VERIFY, status=1).err
    assert all(part in message for part in (str(config), cause, "--set-default"))
    assert cli(*VERIFY, "--model", "mine.onnx").json["model"] == "mine"
    assert cli("models", "--json").json["default"] is None


def test_a_damaged_default_can_be_replaced_but_only_by_a_model_that_loads(config, here, cli):
    config.write_bytes(b"\0\1")
    cli("models", "mine.onnx", "--set-default")
    Path("broken.onnx").write_text("broken")
    for model, status in [("broken.onnx", 1), ("mobileface", 1), ("yunet", 2), ("numpy:ravel", 2)]:
        cli("models", model, "--set-default", status=status)
    assert fp.default_model() == str(here / "mine.onnx")
    Path("mine.onnx").write_text("broken")
    assert str(config) in cli(*VERIFY, status=1).err


def test_code_is_stored_by_its_file(config, here, cli):
    Path("stored_system.py").write_text("def embed(photo):\n    return photo.mean(axis=(0, 1))")
    fp.set_default_model("stored_system.py:embed")
    assert fp.default_model() == f"{here / 'stored_system.py'}:embed"
    assert cli(*VERIFY).json["match"]
