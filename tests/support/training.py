"""A recipe that trains in a moment, on the people of `write_people`."""

import safetensors.torch
import torch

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
