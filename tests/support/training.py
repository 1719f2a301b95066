"""A recipe that trains in a moment, on the people of `write_people`."""

import numpy as np
import safetensors.torch
import torch

from tests.support.packs import write_pack

TINY = """
base = "resnet18-cpu"
steps = 12
batch = 8
input.size = 32
network = { width = 0.125, features = 16 }
augment = { degradations = ["noise", "rectangle/anywhere"], flip = 0.1 }
validation.times = 2
"""

# Without batch normalisation or dropout, so that the way a batch is split makes no difference.
BACKBONE = """
from torch import nn

class Coarse(nn.Sequential):
    def __init__(self, features=8):
        super().__init__(nn.AvgPool2d(8), nn.Flatten(), nn.Linear(48, 24), nn.Tanh(), nn.Linear(24, features))
"""
OWN = TINY.replace("width = 0.125, features = 16", 'backbone = "coarse_backbone:Coarse"')


def tensors(folder, prefix=""):
    stored = safetensors.torch.load_file(f"{folder}/checkpoint.safetensors")
    return {name: tensor for name, tensor in stored.items() if name.startswith(prefix)}


def assert_same(first, second, *, within=0.0):
    torch.testing.assert_close(tensors(first), tensors(second), rtol=0, atol=within)


def stored_runs_data(path):
    """The data of the stored checkpoint. Its bytes depend on no encoder, and can never change."""
    y, x, channel = np.indices((32, 32, 3))
    faces = [[(x * person + y * (channel + 1) * 3 + photo * 9) % 256 for photo in range(3)] for person in range(9)]
    return write_pack(path, [[b"P6 32 32 255\n" + face.astype(np.uint8).tobytes() for face in row] for row in faces])
