"""The network that learns: the original's graph, perhaps with PFRN's attend and aggregate modules beside its end."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from faceproof.errors import ModelError
from faceproof.nets.attention import Aggregate, attend, recalibrate
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.runtime.convert.graph import Graph
from faceproof.runtime.spec import ModelSpec

_LEAST_SIDE = 4  # of the feature maps to attend to
_HIDDEN = 32
_GAIN = 0.1  # the graph's weights learn in shares of their size, at a rate that would be too high for these


class Student(nn.Module):
    """From RGB uint8 crops (B, S, S, 3) to features (B, D). It starts as the original, whatever is added."""

    def __init__(self, graph: OnnxGraph, spec: ModelSpec, maps: int) -> None:
        super().__init__()
        self.graph, self._spec, self._maps = graph, spec, maps
        for name in ("mean", "std"):
            row = torch.tensor(getattr(spec, name)).repeat(spec.size, 1)  # to broadcast three values is slow
            self.register_buffer(name, row, persistent=False)
        if not maps:
            return
        tensors = self.tensors(torch.zeros(2, spec.size, spec.size, 3))
        wide = [key for key, one in tensors.items() if one.ndim == 4 and one.shape[2] == one.shape[3] >= _LEAST_SIDE]
        if not wide or tensors[graph.output].ndim != 2:
            raise ModelError(f'"{spec.name}" has no feature maps to attend to. Leave out `attention_maps`.')
        self._tapped, channels = wide[-1], tensors[wide[-1]].shape[1]
        self.attention = nn.Sequential(
            nn.Conv2d(channels, _HIDDEN, 3, padding=1), nn.ReLU(), nn.Conv2d(_HIDDEN, maps, 1)
        )
        self.aggregate = Aggregate(maps, channels, tensors[graph.output].shape[1])
        nn.init.zeros_(self.aggregate.weight)
        # From a sum over the places to the size of the features.
        sizes = [tensors[key].detach().square().mean().sqrt() for key in (graph.output, self._tapped)]
        self._gain = float(_GAIN * maps * sizes[0] / sizes[1] / tensors[self._tapped][0, 0].numel())

    def forward(self, crops: Tensor) -> Tensor:
        return self.parts(crops)[0].mean(dim=1)

    def parts(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Features (B, K, D), their relevance (B, K) and the raw attention maps. Without those, K is 1."""
        tensors = self.tensors(crops)
        features = tensors[self.graph.output].flatten(1)[:, None]
        if not self._maps:
            return features, torch.ones_like(features[..., 0]), None
        raw = self.attention(tensors[self._tapped]) * _GAIN
        maps, relevance = recalibrate(raw)
        return features + self._gain * self.aggregate(attend(tensors[self._tapped], maps)), relevance, raw

    def tensors(self, crops: Tensor) -> dict[str, Tensor]:
        return self.graph.tensors(self._scaled(crops))

    def whiten(self, crops: Tensor) -> None:
        self.graph.whiten(self._scaled(crops))

    def to_onnx(self) -> onnx.ModelProto:
        model = self.graph.to_onnx()
        if not self._maps:
            return model
        hidden, hidden_bias, last, last_bias = (one.detach().cpu().numpy() for one in self.attention.parameters())
        joint = self.aggregate.weight.detach().cpu().flatten(0, 1).numpy() * (self._gain / self._maps)
        tail = Graph.after(model, self.graph.output)
        raw = tail.add("Relu", tail.add("Conv", self._tapped, hidden, hidden_bias, pads=[1] * 4))
        raw = tail.add("Conv", raw, last * _GAIN, last_bias * _GAIN)
        relevance = tail.add("Softmax", tail.add("Flatten", tail.add("GlobalAveragePool", raw)), axis=1)
        maps, relevance, features = (
            tail.add("Reshape", one, np.array([0, 0, -1]))
            for one in (tail.add("Sigmoid", raw), relevance, self._tapped)
        )
        pooled = tail.add("MatMul", tail.add("Mul", maps, relevance), tail.add("Transpose", features, perm=[0, 2, 1]))
        return tail.appended(model, tail.add("Add", tail.input, tail.add("MatMul", tail.add("Flatten", pooled), joint)))

    def _scaled(self, crops: Tensor) -> Tensor:
        pixels = ((crops if self._spec.channel_order == "rgb" else crops.flip(-1)).float() - self.mean) / self.std
        return pixels.permute(0, 3, 1, 2) if self._spec.layout == "nchw" else pixels
