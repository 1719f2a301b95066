"""Tiny look-alikes of EdgeFace, InsightFace's ViT and GhostFaceNet, for crops of 32 px."""

import math

import numpy as np
import onnx
import torch
from onnx import helper
from torch import nn
from torch.nn import functional

from tests.support.models import graph_model


def low_rank(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 4, bias=False), nn.Linear(4, outputs))


def fourier_table(batch, height, width):
    """Return the sines and cosines (B, 16, H, W) of the rows and columns, which are counted on a boolean mask."""
    inside = ~torch.zeros(batch, height, width).bool()
    periods = 10000 ** (2 * torch.div(torch.arange(8.0), 2, rounding_mode="floor") / 8)
    waves = []
    for axis in (1, 2):
        counts = inside.cumsum(axis, dtype=torch.float32)
        last = counts[:, -1:] if axis == 1 else counts[:, :, -1:]
        angles = (counts / (last + 1e-6) * 2 * math.pi)[..., None] / periods
        waves.append(torch.stack([angles[..., 0::2].sin(), angles[..., 1::2].cos()], 4).flatten(3))
    return torch.cat(waves, 3).permute(0, 3, 1, 2)


class Edge(nn.Module):
    """Uneven channel splits, Fourier positions, attention across channels, and low-rank linear layers."""

    def __init__(self):
        super().__init__()
        self.stem, self.stem_norm = nn.Conv2d(3, 14, 8, 8), nn.LayerNorm(14, 1e-6)
        self.depthwise, self.positions = nn.Conv2d(5, 5, 3, padding=1, groups=5), nn.Conv2d(16, 14, 1)
        self.temperature, self.gamma = nn.Parameter(torch.rand(2, 1, 1) + 1), nn.Parameter(torch.rand(14))
        self.qkv, self.head = low_rank(14, 42), low_rank(14, 16)
        self.mlp = nn.Sequential(low_rank(14, 20), nn.GELU(), low_rank(20, 14))

    def forward(self, x):
        x = self.stem_norm(self.stem(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        first, second, _ = x.chunk(3, 1)
        x = torch.cat([self.depthwise(first), first + second, x.split([10, 4], 1)[1]], 1)
        batch, channels, height, width = x.shape
        positions = self.positions(fourier_table(batch, height, width)).reshape(batch, channels, -1)
        tokens = (x.reshape(batch, channels, height * width) + positions).permute(0, 2, 1)
        q, k, v = self.qkv(tokens).reshape(batch, height * width, 3, 2, -1).permute(2, 0, 3, 4, 1).unbind(0)
        scores = functional.normalize(q, dim=-1) @ functional.normalize(k, dim=-1).transpose(2, 3) * self.temperature
        tokens = tokens + self.gamma * (scores.softmax(-1) @ v).permute(0, 3, 1, 2).reshape(batch, -1, channels)
        return self.head((tokens + self.mlp(tokens)).mean(1))


class Vit(nn.Module):
    """Patches of 9 px, learnt positions, attention in float32, ReLU6, and batch normalisation in the head."""

    def __init__(self):
        super().__init__()
        self.patches, self.positions = nn.Conv2d(3, 8, 9, 9), nn.Parameter(torch.randn(1, 9, 8))
        self.norm, self.qkv, self.out = nn.LayerNorm(8), nn.Linear(8, 24, bias=False), nn.Linear(8, 8)
        self.mlp = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 12), nn.ReLU6(), nn.Linear(12, 8))
        self.head = nn.Sequential(nn.Linear(72, 16, bias=False), nn.BatchNorm1d(16, 2e-5))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2) + self.positions
        batch, count, channels = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, count, 3, 2, channels // 2).permute(2, 0, 3, 1, 4)
        scores = qkv[0].float() @ qkv[1].float().transpose(-2, -1) * 0.5
        x = x + self.out((scores.softmax(-1) @ qkv[2].float()).transpose(1, 2).reshape(batch, count, channels))
        return self.head((x + self.mlp(x)).float().reshape(batch, 72))


class Ghost(nn.Module):
    """A ghost module, gated by attention that is computed at half the size and enlarged in both usual ways."""

    def __init__(self):
        super().__init__()
        self.primary = nn.Sequential(nn.Conv2d(3, 4, 5, 4, bias=False), nn.BatchNorm2d(4), nn.PReLU(4))
        self.cheap = nn.Conv2d(4, 4, 3, padding=1, groups=4)
        self.attention = nn.Sequential(
            *(nn.AvgPool2d(2), nn.Conv2d(4, 7, 1), nn.Conv2d(7, 7, (1, 5), padding=(0, 2), groups=7)),
            nn.Conv2d(7, 7, (5, 1), padding=(2, 0), groups=7),
        )
        self.head = nn.Sequential(nn.Conv2d(7, 7, 7, groups=7), nn.Conv2d(7, 16, 1), nn.Flatten(), nn.BatchNorm1d(16))

    def forward(self, x):
        x = self.primary(x)
        gates = self.attention(x)
        x = torch.cat([x, self.cheap(x)], 1)[:, :7]
        x = x * functional.interpolate(gates.sigmoid(), size=x.shape[-2:], mode="nearest")
        x = x * functional.interpolate(functional.hardsigmoid(gates), scale_factor=2.5, mode="bilinear")
        return self.head(functional.hardswish(x))


def keras_ghost():
    """A ghost module as tf2onnx writes it: channels last, a PReLU from two ReLUs, and sizes cast from shapes."""
    rng, node = np.random.default_rng(0), helper.make_node
    shapes = {"kernel": (4, 3, 3, 3), "slope": (1, 4, 1, 1), "gate": (4, 4, 1, 1), "dense": (4, 16), "bias": (16,)}
    constants = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    constants |= {"zero": [0], "two": [2], "four": [4], "empty": np.float32([]), "doubling": np.float32([2, 2])}
    constants |= {"sixth": np.float32(1 / 6), "half": np.float32(0.5), "one": np.float32(1), "rows": [-1, 4]}
    nodes = [
        node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        node("Conv", ["planes", "kernel"], ["conv"], strides=[4, 4], auto_pad="SAME_UPPER"),
        node("Relu", ["conv"], ["positive"]),
        node("Neg", ["conv"], ["negated"]),
        node("Relu", ["negated"], ["negative"]),
        node("Mul", ["slope", "negative"], ["leak"]),
        node("Add", ["positive", "leak"], ["maps"]),
        node("AveragePool", ["maps"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["small", "gate"], ["logits"]),
        node("Mul", ["logits", "sixth"], ["scaled"]),
        node("Add", ["scaled", "half"], ["shifted"]),
        node("Min", ["shifted", "one"], ["capped"]),
        node("Relu", ["capped"], ["gates"]),
        node("Shape", ["gates"], ["shape"]),
        node("Slice", ["shape", "zero", "two"], ["leading"]),
        node("Slice", ["shape", "two", "four"], ["sides"]),
        node("Cast", ["sides"], ["float_sides"], to=onnx.TensorProto.FLOAT),
        node("Mul", ["float_sides", "doubling"], ["doubled"]),
        node("Cast", ["doubled"], ["new_sides"], to=onnx.TensorProto.INT64),
        node("Concat", ["leading", "new_sides"], ["sizes"], axis=0),
        node("Resize", ["gates", "empty", "empty", "sizes"], ["large"], mode="linear"),
        node("Mul", ["maps", "large"], ["gated"]),
        node("GlobalAveragePool", ["gated"], ["pooled"]),
        node("Reshape", ["pooled", "rows"], ["flat"]),
        node("MatMul", ["flat", "dense"], ["product"]),
        node("Add", ["product", "bias"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", 32, 32, 3])
    model = graph_model(nodes, [x], [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["N", 16])], constants)
    model.opset_import[0].version = 12
    return model
