"""The fixtures that the tests of training and of hardening share. The `conftest.py` of each imports them."""

from functools import partial
from pathlib import Path

import pytest

import faceproof as fp
from faceproof.training.recognition.task import RecognitionTask
from tests.support.people import write_people
from tests.support.training import BACKBONE, OWN, TINY


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Change to a folder that holds `people`, `tiny.toml`, and `own.toml` with its backbone."""
    monkeypatch.chdir(tmp_path)
    write_people("people", 16, 4, spread=90)
    for name, text in (("tiny.toml", TINY), ("own.toml", OWN), ("coarse_backbone.py", BACKBONE)):
        Path(name).write_text(text)
    return tmp_path


@pytest.fixture
def train(lab, monkeypatch):
    """`fp.train` on `people`. A recogniser is not exported, as that takes longer than all the rest."""
    monkeypatch.setattr(RecognitionTask, "export", lambda task, path: None)
    return partial(fp.train, data="people", aligned=True, precision="float32", out="run")
