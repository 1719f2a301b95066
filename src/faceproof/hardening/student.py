"""The network that learns: a copy of the original, to which PFRN's attend and aggregate modules may be added."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from faceproof.errors import ModelError
from faceproof.nets.attention import Aggregate, attend, recalibrate
from faceproof.runtime.convert.graph import Graph
from faceproof.training.differentiable import DifferentiableRecognizer

_MIN_MAP_SIDE = 4  # Smaller feature maps are not attended to.
_HIDDEN = 32
_GAIN = 0.1  # The rate suits weights that learn in shares of their size, and would be too high for the added ones.


class Student(DifferentiableRecognizer):
    """Adds the features of `maps` attention maps to those of `original`. They start at zero, and so change nothing."""

    def __init__(self, original: DifferentiableRecognizer, maps: int) -> None:
        super().__init__(original.graph, original.spec)
        self._maps = maps
        if not maps:
            return
        tensors = self.tensors(torch.zeros(2, *self.spec.shape, 3))
        shapes = {name: tensor.shape for name, tensor in tensors.items() if tensor.ndim == 4}
        aspect = self.spec.shape[1] / self.spec.shape[0]  # A map with its channels first has the crop's proportions.
        maps_of_crop = [name for name, shape in shapes.items() if abs(shape[2] * aspect - shape[3]) < max(1, aspect)]
        large = [name for name in maps_of_crop if min(shapes[name][2:]) >= _MIN_MAP_SIDE]
        output = tensors[self.graph.output]
        if not large or output.ndim != 2:
            raise ModelError(f'"{self.spec.name}" has no feature maps to attend to. Leave out `attention_maps`.')
        self._attended = large[-1]
        _, channels, height, width = shapes[self._attended]
        layers = nn.Conv2d(channels, _HIDDEN, 3, padding=1), nn.ReLU(), nn.Conv2d(_HIDDEN, maps, 1)
        self.attention = nn.Sequential(*layers)
        self.aggregate = Aggregate(maps, channels, output.shape[1])
        nn.init.zeros_(self.aggregate.weight)
        # The gain scales a sum over all positions of the feature maps to the size of the output.
        output_rms, map_rms = (tensor.detach().square().mean().sqrt() for tensor in (output, tensors[self._attended]))
        self._gain = float(_GAIN * maps * output_rms / map_rms / (height * width))

    def forward(self, crops: Tensor) -> Tensor:
        return self.parts(crops)[0].mean(dim=1)

    def parts(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return features (B, K, D), their relevance (B, K) and the K raw attention maps. Without maps, K is 1."""
        tensors = self.tensors(crops)
        features = tensors[self.graph.output].flatten(1)[:, None]
        if not self._maps:
            return features, torch.ones_like(features[..., 0]), None
        raw = self.attention(tensors[self._attended]) * _GAIN
        maps, relevance = recalibrate(raw)
        return features + self._gain * self.aggregate(attend(tensors[self._attended], maps)), relevance, raw

    def to_onnx(self) -> onnx.ModelProto:
        model = self.graph.to_onnx()
        if not self._maps:
            return model
        hidden, hidden_bias, last, last_bias = (array.detach().cpu().numpy() for array in self.attention.parameters())
        joint = self.aggregate.weight.detach().cpu().flatten(0, 1).numpy() * (self._gain / self._maps)
        tail = Graph.after(model, self.graph.output)
        raw = tail.add("Relu", tail.add("Conv", self._attended, hidden, hidden_bias, pads=[1] * 4))
        raw = tail.add("Conv", raw, last * _GAIN, last_bias * _GAIN)
        relevance = tail.add("Softmax", tail.add("Flatten", tail.add("GlobalAveragePool", raw)), axis=1)
        names = tail.add("Sigmoid", raw), relevance, self._attended
        maps, relevance, features = (tail.add("Reshape", name, np.array([0, 0, -1])) for name in names)
        pooled = tail.add("MatMul", tail.add("Mul", maps, relevance), tail.add("Transpose", features, perm=[0, 2, 1]))
        return tail.appended(model, tail.add("Add", tail.input, tail.add("MatMul", tail.add("Flatten", pooled), joint)))
