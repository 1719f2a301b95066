"""An ONNX graph as a PyTorch module that can be trained, and its new weights put back into that very graph."""

import copy
import inspect
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from faceproof.errors import ModelError
from faceproof.nets.onnx_operators import OPERATORS
from faceproof.nets.weight_delta import WeightDelta
from faceproof.runtime.convert.graph import HEAD, is_head
from faceproof.runtime.onnx_files import traced_batch

_QUANTISED = re.compile("QuantizeLinear|^QLinear|^QGemm|Integer|NBits|Dequantize")
_LAYERS = ("Conv", "Gemm", "MatMul")


class OnnxGraph(nn.Module):
    """From the graph's one input to its first output. The first `frozen` layers keep their weights."""

    def __init__(self, model: onnx.ModelProto, name: str, *, frozen: int = 0) -> None:
        super().__init__()
        self._model, self._name, graph = model, name, model.graph
        stored = {key: torch.from_numpy(numpy_helper.to_array(tensor).copy()) for key, tensor in _stored(graph)}
        (source,) = (value for value in graph.input if value.name not in stored)
        self.input, self.output = source.name, graph.output[0].name
        self._traced_batch = traced_batch(graph)
        needed, nodes = {self.output}, list[onnx.NodeProto]()
        for node in reversed(graph.node):
            if node.output[0] in needed and node.output[0] not in stored:
                needed.update(node.input)
                nodes.insert(0, node)
        self._steps = _checked_steps(nodes, name)

        layers = [at for at, node in enumerate(nodes) if node.op_type in _LAYERS and not is_head(node)]
        if frozen >= len(layers):
            raise ModelError(f"{name} has {len(layers)} layers with weights, and {frozen} are to stay as they are.")
        origin = {key: key for key in stored}  # of the tensors that depend on one constant alone
        fixed: set[str | None] = set()
        for at, node in enumerate(nodes):
            if node.op_type != "Shape" and all(key in origin for key in node.input if key):
                origin[node.output[0]] = origin.get(next(iter(node.input), ""), "")
            else:  # what comes before the first layer scales the input
                statistics = node.input[3:] if node.op_type == "BatchNormalization" else ()
                fixed.update(map(origin.get, node.input if at < layers[frozen] else statistics))
        self._origin = origin
        self._trained, self._buffered, self._whole = list[str](), dict[str, str](), dict[str, Tensor]()
        self.weights = nn.ModuleList()
        for key, values in ((key, values) for key, values in stored.items() if key in needed):
            if not values.is_floating_point():
                self._whole[key] = values  # shapes and indices stay on the CPU
            elif key in fixed or values.numel() < 2:
                self._buffered[key] = f"constant_{len(self._buffered)}"
                self.register_buffer(self._buffered[key], values.float(), persistent=False)
            else:
                self._trained.append(key)
                self.weights.append(WeightDelta(values.float()))

    def forward(self, batch: Tensor) -> Tensor:
        return self.tensors(batch)[self.output]

    def tensors(self, batch: Tensor) -> dict[str, Tensor]:
        """All that the graph computes, by name and in its order."""
        return {self.input: batch} | {self._steps[at][3]: result for at, _, result in self._run(batch)}

    def _run(self, batch: Tensor) -> Iterator[tuple[int, list[Tensor], Tensor]]:
        """Each step that depends on the batch: its number, inputs and result. What no step needs is let go."""
        last_use = {key: at for at, (_, keys, _, _) in enumerate(self._steps) for key in keys}
        known = self._whole | {key: getattr(self, buffer) for key, buffer in self._buffered.items()}
        known |= {key: weight() for key, weight in zip(self._trained, self.weights, strict=True)}
        of_batch = {self.input: batch}
        for at, (operator, keys, attributes, output) in enumerate(self._steps):
            inputs: list[Any] = [of_batch.get(key, known.get(key)) for key in keys]
            if operator == "Reshape" and keys[0] in of_batch and keys[1] in known:
                inputs[1] = self._for_batch(inputs[1], inputs[0], len(batch))
            try:
                result = OPERATORS[operator](*inputs, **attributes)
            except (RuntimeError, ValueError, IndexError) as error:
                raise ModelError(f"The {operator} that gives `{output}` in {self._name} fails: {error}") from error
            if of_batch.keys().isdisjoint(keys):
                known[output] = result
            else:
                of_batch = {key: one for key, one in of_batch.items() if last_use.get(key, 0) > at} | {output: result}
                yield at, inputs, result

    def _for_batch(self, shape: Tensor, reshaped: Tensor, batch_size: int) -> Tensor:
        """A constant shape that begins with the size of batch that the graph was traced with, for another size."""
        if not reshaped.is_floating_point() or shape[:1].tolist() != [self._traced_batch]:
            return shape
        return torch.cat([torch.tensor([batch_size]), shape[1:]])

    def outputs_of(self, operator: str) -> list[str]:
        return [output for own, _, _, output in self._steps if own == operator and not output.startswith(HEAD)]

    @torch.no_grad()
    def whiten(self, batch: Tensor) -> None:
        """Before training: fit the steps of each full convolution to its inputs in this typical batch."""
        weights = dict(zip(self._trained, self.weights, strict=True))
        for at, inputs, _ in self._run(batch):
            operator, keys, attributes, _ = self._steps[at]
            kernel = weights.get(self._origin.get(keys[1], "")) if operator == "Conv" else None  # perhaps behind a Cast
            if kernel is not None and attributes.get("group", 1) == 1 and kernel.original.shape == inputs[1].shape:
                kernel.whiten(inputs[0])

    def to_onnx(self) -> onnx.ModelProto:
        model = copy.deepcopy(self._model)
        tensors = dict(_stored(model.graph))
        for key, weight in zip(self._trained, self.weights, strict=True):
            values = weight().detach().cpu().numpy().astype(numpy_helper.to_array(tensors[key]).dtype)
            tensors[key].CopyFrom(numpy_helper.from_array(values, tensors[key].name))
        return model


def _stored(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant":
            value = onnx.helper.get_attribute_value(node.attribute[0])
            if not isinstance(value, onnx.TensorProto):
                value = numpy_helper.from_array(np.array(value))
            yield node.output[0], value


def _checked_steps(nodes: list[onnx.NodeProto], name: str) -> list[tuple[str, list[str], dict[str, Any], str]]:
    if quantised := sorted({node.op_type for node in nodes if _QUANTISED.search(node.op_type)}):
        raise ModelError(
            f"{name} is quantised ({', '.join(quantised)}), and integers cannot be trained. "
            "Harden the graph that it was made from, and quantise the result."
        )
    steps, unknown = [], set()
    for node in nodes:
        attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
            unknown.add(f"{node.domain}.{node.op_type}".lstrip("."))
            continue
        try:
            inspect.signature(OPERATORS[node.op_type]).bind(*node.input, **attributes)
        except TypeError as error:
            unknown.add(f"this form of {node.op_type} ({error})")
        steps.append((node.op_type, list(node.input), attributes, node.output[0]))
    if unknown:
        raise ModelError(f"{name} cannot be trained, as it uses what is not supported: {', '.join(sorted(unknown))}.")
    return steps
