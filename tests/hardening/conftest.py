import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import faceproof as fp
from tests.support.graphs import exported
from tests.support.people import write_people
from tests.support.training_fixtures import lab, train

__all__ = ["lab", "train"]


@pytest.fixture
def mine(lab):
    """A calibrated model that sees coarse colours, 16 labelled `people`, and 150 other `faces` without labels."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 2, 2), nn.Conv2d(8, 8, 2, 2), nn.LeakyReLU(0.8), nn.Flatten(), nn.Linear(512, 24)]
    exported(nn.Sequential(*layers), "mine.onnx")
    write_people("crowd", 166, 1)
    write_people("people", 16, 4)
    Path("faces").mkdir()
    for person in range(16, 166):
        shutil.move(f"crowd/{person}/0.png", f"faces/{person}.png")
    fp.calibrate(fp.Recognizer("mine.onnx", spec={"licence": "MIT"}, aligned=True), "people").save("mine.toml")
