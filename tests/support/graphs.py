"""Tiny recognisers in the forms that users' exports have."""

import warnings

import torch
from torch import nn


class IResBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.BatchNorm2d(inputs), nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)),
            *(nn.PReLU(outputs), nn.Conv2d(outputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)),
        )
        reshapes = stride > 1 or inputs != outputs
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)] if reshapes else []
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


def iresnet(units=(1, 1), widths=(8, 8), size=32, features=16):
    """With units (3, 4, 14, 3), widths (64, 128, 256, 512), 112 px and 512 features, it is IResNet-50."""
    inputs = widths[0]
    layers = [nn.Conv2d(3, inputs, 3, 1, 1, bias=False), nn.BatchNorm2d(inputs), nn.PReLU(inputs)]
    for count, width in zip(units, widths, strict=True):
        layers += [IResBlock(inputs, width, 2), *(IResBlock(width, width, 1) for _ in range(count - 1))]
        inputs = width
    positions = (size >> len(units)) ** 2
    head = [
        nn.BatchNorm2d(inputs),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(inputs * positions, features),
        nn.BatchNorm1d(features),
    ]
    return nn.Sequential(*layers, *head)


class Mobile(nn.Module):
    """Depthwise convolutions, squeeze and excitation, its own scaling, and the norm as a second output."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(3, 8, 4, padding="same"), nn.ReLU6(), nn.MaxPool2d(3, 2, ceil_mode=True)),
            *(nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.Hardswish(), nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
        )
        self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.pool, self.linear = nn.Conv2d(8, 8, 8, groups=8), nn.Linear(8, 16, bias=False)

    def forward(self, x):
        x = self.body((x - 127.5) * (1 / 128))
        x = self.linear(self.pool(x * self.excite(x)).view(x.size(0), -1))
        norm = x.norm(dim=1, keepdim=True)
        return x / norm, norm


def exported(network, path, *, size=32, opset=11, batch=None, fold=True):
    """Export with PyTorch's older exporter, which made most files in use. Normalisation first gets statistics."""
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):
            with torch.no_grad():
                network.train()(torch.randn(4, 3, size, size))
        torch.onnx.export(
            network.eval(),
            (torch.zeros(batch or 2, 3, size, size),),
            str(path),
            dynamo=False,
            opset_version=opset,
            input_names=["data"],
            do_constant_folding=fold,
            dynamic_axes=None if batch else {"data": {0: "N"}},
        )
    return path
