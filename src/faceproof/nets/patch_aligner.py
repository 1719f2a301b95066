"""A small network that moves a patch of a face to where it belongs in the template.

A pretrained recogniser knows each part of a face by its position, and is slow to learn it anywhere else. Here each
cell of a feature map predicts which position of a face it shows, with a confidence. Their votes give one shift.
"""

import copy
import math
from itertools import pairwise

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.geometry.alignment import central_window
from faceproof.nets.onnx_export import prepend
from faceproof.runtime.spec import ModelSpec

_GREY = 128
_STD = 64
_MIN_THUMBNAIL_SIDE = 48
_WIDTHS = (3, 16, 32, 32, 48, 48)
_STRIDES = (2, 2, 1, 2, 1)
# A crop stays exactly as it is, unless a tenth of it is flat grey and the shift, over both axes, is large.
_GREY_TOLERANCE = 0.2
_MIN_GREY_SHARE = 0.1
_MIN_SHIFT = 0.07
_MAX_SHIFT = 0.33  # Shifts are shares of the longer side.
_PATCHES_PER_CROP = 2


class PatchAligner(nn.Module):
    """Shifts the central (height, width) of RGB uint8 crops (B, H, W, 3) by whole pixels, and fills in grey."""

    cells: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self._shape = (height, width)
        self._size = size = max(height, width)
        self.pool_size = max(1, size // _MIN_THUMBNAIL_SIDE)
        self.layers = nn.Sequential()
        for (inputs, outputs), stride in zip(pairwise(_WIDTHS), _STRIDES, strict=True):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.layers.append(nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU()))
        self.place = nn.Conv2d(_WIDTHS[-1], 2, 1)  # predicts each cell's position in the template
        self.sureness = nn.Conv2d(_WIDTHS[-1], 1, 1)  # predicts each cell's confidence
        centres = (
            (torch.arange(0, side // self.pool_size, math.prod(_STRIDES)) + 0.5) * self.pool_size / size
            - side / size / 2
            for side in self._shape
        )
        self.register_buffer("cells", torch.cartesian_prod(*centres).T.flip(0) / _MAX_SHIFT, persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        crops = self._channels_first(crops)
        return _shifted(crops, self.shifts(self._thumbnails(crops)), _GREY).permute(0, 2, 3, 1)

    def shifts(self, thumbnails: Tensor) -> Tensor:
        """Return the pixels (B, 2), right and down, by which to shift the crops of these RGB thumbnails."""
        shifts = _weighted_vote(*self._votes(thumbnails))
        is_patch = (thumbnails.abs().sum(dim=1) < _GREY_TOLERANCE).float().mean((1, 2)) > _MIN_GREY_SHARE
        is_far = shifts.abs().sum(dim=1) > _MIN_SHIFT
        return (shifts * (is_patch.float() * is_far.float())[:, None] * self._size).round()

    def losses(self, crops: Tensor) -> dict[str, Tensor]:
        """Cut random patches from aligned crops, move them, and score the shifts. `error` is a share of the side."""
        thumbnails = self._thumbnails(self._channels_first(crops)).repeat(_PATCHES_PER_CROP, 1, 1, 1)
        count, _, height, width = thumbnails.shape
        side = max(height, width)
        centres, half_sizes, moves, chances = torch.rand(4, count, 2, 1).to(thumbnails.device)
        half_sizes = 0.1 + 0.2 * half_sizes + 0.3 * chances[:, :1] ** 3
        inside = (torch.arange(side, device=thumbnails.device) / side - 0.25 - 0.55 * centres).abs() < half_sizes
        masks = (inside[:, 0, None] & inside[:, 1, :, None])[..., None]
        patches = thumbnails * central_window(masks, (height, width)).permute(0, 3, 1, 2)
        moves = ((2 * moves - 1) * _MAX_SHIFT * side * (chances[:, 1:] < 0.85)).round()
        votes, confidence = self._votes(_shifted(patches, moves[..., 0], 0))
        targets = -moves * self.pool_size / self._size
        error = (_weighted_vote(votes, confidence) - targets[..., 0]).norm(dim=1).mean()
        # This is each vote's negative log-likelihood, with its confidence as the log of its precision.
        vote_losses = 10 * (votes - targets).norm(dim=1, keepdim=True) * (confidence / 2).exp() - confidence / 2
        return {"loss": error + vote_losses.mean() / 10, "error": error}

    def before(self, model: onnx.ModelProto, source: str, spec: ModelSpec) -> onnx.ModelProto:
        """Put this network in front of the model's input `source`: floats (B, 3, H, W), as `spec` scales them."""
        exportable = _OnModelInput(copy.deepcopy(self), spec).cpu().eval()
        return prepend(exportable, torch.zeros(2, 3, *self._shape), model, source)

    def _channels_first(self, crops: Tensor) -> Tensor:
        return central_window(crops, self._shape).permute(0, 3, 1, 2)

    def _thumbnails(self, crops: Tensor) -> Tensor:
        return (functional.avg_pool2d(crops.float(), self.pool_size) - _GREY) / _STD

    def _votes(self, thumbnails: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's shift (B, 2, N), right and down as shares of the side, and its confidence (B, 1, N)."""
        features = self.layers(thumbnails)
        votes = (self.place(features).flatten(2).float() - self.cells) * _MAX_SHIFT
        return votes, self.sureness(features).flatten(2).float()


class _OnModelInput(nn.Module):
    """The aligner in a form that can be exported. It takes and returns crops as a model's spec scales them."""

    def __init__(self, aligner: PatchAligner, spec: ModelSpec) -> None:
        super().__init__()
        self.aligner = aligner
        self._is_bgr = spec.channel_order == "bgr"
        self._mean = torch.tensor(spec.mean, dtype=torch.float32)[:, None, None]
        self._std = torch.tensor(spec.std, dtype=torch.float32)[:, None, None]

    def forward(self, scaled: Tensor) -> Tensor:
        grey = (_GREY - self._mean) / self._std
        centred = scaled - grey
        thumbnails = functional.avg_pool2d(centred, self.aligner.pool_size) * (self._std / _STD)
        right, down = self.aligner.shifts(thumbnails.flip(1) if self._is_bgr else thumbnails).T[:, :, None, None, None]
        # A matrix (B, 1, S, S) with a 1 where two pixels lie the shift apart moves the rows or the columns.
        rows, columns = (torch.arange(side, dtype=torch.float32) for side in scaled.shape[-2:])
        move_rows = (1 - (rows[:, None] - rows - down).abs()).relu()
        move_columns = (1 - (columns - columns[:, None] - right).abs()).relu()
        return move_rows @ centred @ move_columns + grey


def _weighted_vote(votes: Tensor, confidence: Tensor) -> Tensor:
    return (votes * confidence.softmax(dim=-1)).sum(dim=-1)


def _shifted(pictures: Tensor, shifts: Tensor, fill: int) -> Tensor:
    height, width = pictures.shape[-2:]

    def span(shift: int, side: int) -> slice:
        return slice(max(0, shift), max(0, side + min(0, shift)))

    shifted = torch.full_like(pictures, fill)
    for target, picture, (right, down) in zip(shifted, pictures, shifts.int().tolist(), strict=True):
        target[:, span(down, height), span(right, width)] = picture[:, span(-down, height), span(-right, width)]
    return shifted
