from pathlib import Path

import numpy as np
import pytest

from faceproof.media.images import write_image

# It sees only a picture's mean colour, so a test can say what it must get right and wrong.
COLOUR = """
from torch import nn

class Colour(nn.Sequential):
    def __init__(self):
        super().__init__(nn.AdaptiveAvgPool2d(1), nn.Flatten())
"""
STUDY = """
architectures = "colour_net.py:Colour"
axes = ["yaw"]
training = { size = 32, steps = 25, batch = 8, optimiser.rate = 0.5, validation.times = 1 }

[data]
photos = "photos.csv"

[cases.Frontal]
train.yaw = { from = -10, to = 10 }
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Three people, each of one colour up to 10° of yaw. At 60° each has the next one's."""
    monkeypatch.chdir(tmp_path)
    lines, rng = ["path,identity,yaw,light,site"], np.random.default_rng(0)
    for person in range(3):
        for yaw in (-10, 0, 10, 60):
            for shot in range(4):
                pixels = rng.integers(0, 40, (32, 32, 3), np.uint8)
                pixels[..., (person + (yaw == 60)) % 3] += 200
                write_image(name := f"photos/{person}_{yaw}_{shot}.png", pixels)
                lines.append(f"{name},p{person},{yaw},15,{'north' if shot % 2 else 'south'}")
    for name, text in (("photos.csv", "\n".join(lines)), ("colour_net.py", COLOUR), ("my.toml", STUDY)):
        Path(name).write_text(text)
    return tmp_path
