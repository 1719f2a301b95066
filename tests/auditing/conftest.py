from pathlib import Path

import pytest

import faceproof as fp
from tests.support.models import write_onnx
from tests.support.people import PEOPLE, write_people


@pytest.fixture
def model(here):
    """With people.csv: photo 0 is the reference, and even people are one group."""
    write_people("people", PEOPLE, spread=130)
    rows = [
        f"people/{person}/{photo}.png,{person},{'probe' if photo else 'reference'},"
        f"{'MF'[person % 2]},cam{photo},{20 + person}"
        for person in range(PEOPLE)
        for photo in range(3)
    ]
    Path("people.csv").write_text("\n".join(["path,identity,role,sex,camera,age", *rows]))
    Path("toy.toml").write_text("")
    return fp.Recognizer(write_onnx(Path("toy.onnx")), aligned=True)
