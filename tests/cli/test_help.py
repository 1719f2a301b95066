import re

import pytest

from tests.surface.interface import commands

COMMANDS = [name.removeprefix("faceproof").strip() for name in commands()]
EMBEDDING = {"--pool", "--complete", "--completer", "--spotter", "--precision", "--flat-threshold"}
READING_PHOTOS = EMBEDDING - {"--flat-threshold"} | {"--min-face", "--min-score", "--aligned", "--crop-template"}
READING_PHOTOS |= {"--engine", "--workers", "--cluster", "--threads"}
HIDDEN = {
    "detect": EMBEDDING | {"--spec", "--aligned", "--crop-template"},
    "align": EMBEDDING,
    "aggregate": {"--complete", "--flat-threshold"},
    **{command: {"--flat-threshold"} for command in ("embed", "calibrate", "evaluate", "gallery migrate")},
    "watch": {"--workers", "--cluster"},
    "serve": {"--cluster"},
    "gallery check": READING_PHOTOS,
    "gallery import": READING_PHOTOS | {"--flat-threshold"},
}


@pytest.fixture
def help_of(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return lambda command: cli(*command.split(), "--help").out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_hides_only_the_flags_that_do_not_act_and_fits_80_columns(command, help_of):
    text = help_of(command)
    accepted = set(commands()[f"faceproof {command}".strip()]["flags"]) - {"-h", "--help"}
    assert accepted - set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) == HIDDEN.get(command, set())
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"[a-z]\.\.\.$", text, re.MULTILINE), "A command's first sentence is cut short."


def test_flags_stand_under_the_titles_of_their_groups(help_of):
    sections = dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", help_of("audit"), re.MULTILINE))
    flags = {"Options": "--out", "What is measured": "--fmr", "Model": "--robust", "Computing": "--workers"}
    for title, flag in flags.items():
        assert f"\n  {flag} " in "\n" + sections[title]


def test_hidden_flags_are_still_accepted_and_checked(here, cli):
    plain = cli("detect", "grace.png", "--json").json
    hidden = ("--model", "dlib-robust", "--pool", "mean", "--precision", "float32", "--aligned")
    assert cli("detect", "grace.png", "--json", *hidden).json == plain
    assert 'no model "arcface"' in cli("detect", "grace.png", "--model", "arcface", status=1).err
    assert "--complete acts only" in cli("detect", "grace.png", "--complete", status=2).err
