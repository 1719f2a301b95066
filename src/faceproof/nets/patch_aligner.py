"""A small network that moves a cut-out piece of a face to where it belongs in the template.

A pretrained recogniser knows each part by its place, and is slow to learn it anywhere else. Here each cell of a
feature map says which place of a face it shows, and how sure it is; together they give one shift.
"""

import copy
import math
from itertools import pairwise

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from faceproof.runtime.convert.graph import Graph
from faceproof.runtime.spec import ModelSpec

_GREY, _SPREAD = 128, 64
_LEAST_SIDE = 48  # that it looks at
_WIDTHS, _STRIDES = (3, 16, 32, 32, 48, 48), (2, 2, 1, 2, 1)
# A crop stays exactly as it is, unless a tenth of it is flat grey and the shift, over both axes, is large.
_FLAT, _LEAST_GREY, _LEAST_SHIFT = 0.2, 0.1, 0.07
_REACH = 0.33
_VIEWS = 2


class PatchAligner(nn.Module):
    """From RGB uint8 crops (B, S, S, 3) to the same, shifted by whole pixels and filled with grey."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size, self._pool = size, max(1, size // _LEAST_SIDE)
        self.layers = nn.Sequential()
        for widths, stride in zip(pairwise(_WIDTHS), _STRIDES, strict=True):
            convolution = nn.Conv2d(*widths, 3, stride, 1, bias=False)
            self.layers.append(nn.Sequential(convolution, nn.BatchNorm2d(widths[1]), nn.ReLU()))
        self.place, self.sureness = nn.Conv2d(_WIDTHS[-1], 2, 1), nn.Conv2d(_WIDTHS[-1], 1, 1)
        along = (torch.arange(0, size // self._pool, math.prod(_STRIDES)) + 0.5) * self._pool / size - 0.5
        self.register_buffer("cells", torch.cartesian_prod(along, along).T.flip(0) / _REACH, persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        small = self._small(crops)
        shifts = _elected(*self._votes(small))
        is_cut_out = (small.abs().sum(dim=1) < _FLAT).float().mean((1, 2)) > _LEAST_GREY
        shifts = shifts * (is_cut_out & (shifts.abs().sum(dim=1) > _LEAST_SHIFT))[:, None]
        return _moved(crops.permute(0, 3, 1, 2), (shifts * self._size).round(), _GREY).permute(0, 2, 3, 1)

    def losses(self, crops: Tensor) -> dict[str, Tensor]:
        """On aligned crops, which it cuts and moves at random. `error` is a share of the side."""
        small = self._small(crops).repeat(_VIEWS, 1, 1, 1)
        count, side = len(small), small.shape[-1]
        centres, halves, moves, chances = torch.rand(4, count, 2, 1).to(small.device)
        along, halves = torch.arange(side, device=small.device) / side, 0.1 + 0.2 * halves + 0.3 * chances[:, :1] ** 3
        inside = (along - 0.25 - 0.55 * centres).abs() < halves
        moves = ((2 * moves - 1) * _REACH * side * (chances[:, 1:] < 0.85)).round()
        cut = small * (inside[:, 0, None] & inside[:, 1, :, None])[:, None]
        (votes, sureness), wanted = self._votes(_moved(cut, moves[..., 0], 0)), -moves * self._pool / self._size
        error = (_elected(votes, sureness) - wanted[..., 0]).norm(dim=1).mean()
        # Each vote's likelihood, with its sureness as the log of its precision.
        each = 10 * (votes - wanted).norm(dim=1, keepdim=True) * (sureness / 2).exp() - sureness / 2
        return {"loss": error + each.mean() / 10, "error": error}

    def _small(self, crops: Tensor) -> Tensor:
        return (functional.avg_pool2d(crops.permute(0, 3, 1, 2).float(), self._pool) - _GREY) / _SPREAD

    def _votes(self, small: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's shift (B, 2, N), to the right and down as shares of the side, and its sureness (B, 1, N)."""
        features = self.layers(small)
        return (self.place(features).flatten(2).float() - self.cells) * _REACH, self.sureness(features).flatten(
            2
        ).float()

    def before(self, model: onnx.ModelProto, source: str, spec: ModelSpec) -> onnx.ModelProto:
        """The model with this in front of its input `source`, which takes floats (B, 3, S, S) as `spec` scales them."""
        head, size = Graph.before(model, source), self._size
        mean, std = (np.array(one, np.float32)[:, None, None] for one in (spec.mean, spec.std))
        grey, one = (_GREY - mean) / std, np.ones((), np.float32)

        def above(larger: str | np.ndarray, smaller: str | np.ndarray) -> str:
            return head.add("Sign", head.add("Relu", head.add("Sub", larger, smaller)))

        picture = head.add("Sub", head.input, grey)
        x = small = head.add("AveragePool", picture, kernel_shape=[self._pool] * 2, strides=[self._pool] * 2)
        for at, (layer, stride) in enumerate(zip(copy.deepcopy(self.layers).eval(), _STRIDES, strict=True)):
            kernel, bias = _arrays(fuse_conv_bn_eval(*list(layer.children())[:2]))
            kernel = kernel if at else kernel[:, :: 1 if spec.channel_order == "rgb" else -1] * std / _SPREAD
            x = head.add("Relu", head.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=[1] * 4))
        places = head.add("Reshape", head.add("Conv", x, *_arrays(self.place)), np.array([0, 2, -1]))
        sureness = head.add("Softmax", head.add("Flatten", head.add("Conv", x, *_arrays(self.sureness))), axis=1)
        votes = head.add("Mul", head.add("Sub", places, self.cells.cpu().numpy()), one * _REACH)
        shifts = head.add("MatMul", votes, head.add("Reshape", sureness, np.array([0, -1, 1])))  # (B, 2, 1)
        is_far = above(head.add("MatMul", np.ones((1, 2), np.float32), head.add("Abs", shifts)), one * _LEAST_SHIFT)
        is_grey = above(one * _FLAT, head.add("Conv", head.add("Abs", small), std[None] / _SPREAD))
        grey_share = head.add("Reshape", head.add("GlobalAveragePool", is_grey), np.array([0, 1, 1]))
        applies = head.add("Mul", is_far, above(grey_share, one * _LEAST_GREY))
        shifts = head.add("Round", head.add("Mul", shifts, head.add("Mul", applies, one * size)))

        def mover(axis: int, distances: np.ndarray) -> str:
            """(B, 1, S, S), with a 1 where two pixels lie the shift apart."""
            shift = head.add("MatMul", np.eye(2, dtype=np.float32)[axis : axis + 1], shifts)
            gaps = head.add("Sub", distances, head.add("Reshape", shift, np.array([0, 1, 1, 1])))
            return head.add("Relu", head.add("Sub", one, head.add("Abs", gaps)))

        distances = np.subtract.outer(*2 * [np.arange(size, dtype=np.float32)])
        moved = head.add("MatMul", head.add("MatMul", mover(1, distances), picture), mover(0, distances.T))
        return head.prepended(model, head.add("Add", moved, grey))


def _elected(votes: Tensor, sureness: Tensor) -> Tensor:
    return (votes * sureness.softmax(dim=-1)).sum(dim=-1)


def _moved(pictures: Tensor, shifts: Tensor, fill: int) -> Tensor:
    moved, side = torch.full_like(pictures, fill), pictures.shape[-1]
    for target, picture, (right, down) in zip(moved, pictures, shifts.clamp(-side, side).int().tolist(), strict=True):
        rows, columns = ([slice(max(0, by), side + min(0, by)) for by in (shift, -shift)] for shift in (down, right))
        target[:, rows[0], columns[0]] = picture[:, rows[1], columns[1]]
    return moved


def _arrays(layer: nn.Module) -> list[np.ndarray]:
    return [one.detach().cpu().numpy() for one in layer.parameters()]
