"""AlexNet and VGG-16 as Caffe has them, which is how Kortylewski et al. trained them.

Both map pictures (B, 3, size, size), from -1 to 1, to features (B, `hidden`), and leave the last layer to the task.
`width` scales the channels. `normalised` puts batch normalisation after each convolution, which neither had.
"""

import torch
from torch import nn

from faceproof.nets.resnet import scaled_channels

_VGG_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels and convolutions


def alexnet(
    size: int, *, width: float = 1, hidden: int = 4096, dropout: float = 0.5, normalised: bool = False, stride: int = 4
) -> nn.Sequential:
    """A smaller first `stride`, with a kernel to match, leaves small pictures something to pool."""
    first, second, third, last = (scaled_channels(channels, width) for channels in (96, 256, 384, 256))
    pool = nn.MaxPool2d(3, 2, ceil_mode=True)
    pooling = [pool] if normalised else [nn.LocalResponseNorm(5), pool]
    layers = [
        *_activated(nn.Conv2d(3, first, 2 * stride + 3, stride), normalised),
        *pooling,
        *_activated(nn.Conv2d(first, second, 5, padding=2, groups=2), normalised),
        *pooling,
        *_activated(nn.Conv2d(second, third, 3, padding=1), normalised),
        *_activated(nn.Conv2d(third, third, 3, padding=1, groups=2), normalised),
        *_activated(nn.Conv2d(third, last, 3, padding=1, groups=2), normalised),
        pool,
    ]
    return _with_dense_layers(layers, size, hidden, dropout)


def vgg16(
    size: int, *, width: float = 1, hidden: int = 4096, dropout: float = 0.5, normalised: bool = False
) -> nn.Sequential:
    layers: list[nn.Module] = []
    inputs = 3
    for channels, convolutions in _VGG_BLOCKS:
        outputs = scaled_channels(channels, width)
        for _ in range(convolutions):
            layers += _activated(nn.Conv2d(inputs, outputs, 3, padding=1), normalised)
            inputs = outputs
        layers.append(nn.MaxPool2d(2))
    return _with_dense_layers(layers, size, hidden, dropout)


def _activated(layer: nn.Conv2d, normalised: bool) -> list[nn.Module]:
    if not normalised:
        return [layer, nn.ReLU(inplace=True)]
    layer.bias = None
    return [layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True)]


def _with_dense_layers(convolutions: list[nn.Module], size: int, hidden: int, dropout: float) -> nn.Sequential:
    network = nn.Sequential(*convolutions, nn.Flatten())
    with torch.no_grad():
        flat = network.eval()(torch.zeros(1, 3, size, size)).shape[1]
    for inputs in (flat, hidden):
        network.extend([nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Dropout(dropout)])
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):  # Without He initialisation, no signal crosses sixteen layers.
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network.train()
