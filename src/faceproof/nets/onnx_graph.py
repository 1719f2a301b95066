"""Train an ONNX graph as a PyTorch module, and write the new weights back into that same graph."""

import copy
import inspect
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from faceproof.errors import ModelError
from faceproof.nets.onnx_constants import computed_from_values, has_only_first_operators, settings
from faceproof.nets.onnx_operators import CHOICES, OPERATORS, UNUSED_ATTRIBUTES, on_one_device, without_sequences
from faceproof.nets.weight_delta import WeightDelta
from faceproof.runtime.convert.graph import HEAD, is_head
from faceproof.runtime.onnx_files import traced_batch

_QUANTISED = re.compile("QuantizeLinear|^QLinear|^QGemm|Integer|NBits|Dequantize")
_LAYERS = ("Conv", "Gemm", "MatMul")
_MAX_WHITENED_INPUTS = 2048  # Each training step multiplies by a square matrix of this side.


class _Step(NamedTuple):
    operator: str
    inputs: list[str]
    attributes: dict[str, Any]
    output: str


class OnnxGraph(nn.Module):
    """Computes the graph's first output from its one input. The first `frozen` layers keep their weights."""

    def __init__(self, model: onnx.ModelProto, name: str, *, frozen: int = 0) -> None:
        super().__init__()
        self._model = model
        self._name = name
        graph = model.graph
        constants = {key: torch.from_numpy(numpy_helper.to_array(tensor).copy()) for key, tensor in _constants(graph)}
        (self.input,) = (value.name for value in graph.input if value.name not in constants)
        self.output = graph.output[0].name
        self._traced_batch = traced_batch(graph)
        needed = {self.output}
        nodes: list[onnx.NodeProto] = []
        for node in reversed(graph.node):
            if not needed.isdisjoint(node.output) and node.output[0] not in constants:
                needed.update(filter(None, node.input))
                nodes.insert(0, node)
        opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 1)
        self._steps = _checked_steps(nodes, needed, opset, name)
        self._from_pixels = computed_from_values(nodes, self.input)

        layer_outputs = {node.output[0] for node in nodes if node.op_type in _LAYERS and not is_head(node)}
        self._layers = [index for index, step in enumerate(self._steps) if step.output in layer_outputs]
        if frozen >= self.depth:
            raise ModelError(f"{name} has {self.depth} layers with weights, and {frozen} are to stay as they are.")
        self._origins, fixed = _trace_constants(self._steps, list(constants), first_trained=self._layers[frozen])
        self._whitens_matrices = not has_only_first_operators(nodes)
        fixed |= settings(nodes, constants, self._from_pixels)
        self._integers: dict[str, Tensor] = {}  # Shapes and indices stay on the CPU.
        self._buffer_names: dict[str, str] = {}
        self._deltas: dict[str, WeightDelta] = {}
        for key, values in constants.items():
            if key not in needed:
                continue
            if not values.is_floating_point():
                self._integers[key] = values
            elif key in fixed or values.numel() < 2:
                self._buffer_names[key] = f"constant_{len(self._buffer_names)}"
                self.register_buffer(self._buffer_names[key], values.float(), persistent=False)
            else:
                self._deltas[key] = WeightDelta(values.float())
        self.weights = nn.ModuleList(self._deltas.values())

    @property
    def depth(self) -> int:
        """The number of layers with weights."""
        return len(self._layers)

    def layers_of_changes(self) -> dict[nn.Parameter, int]:
        """Return for each learnt change the number of the first layer, from 0, that its weight has an effect in."""
        first_use: dict[str | None, int] = {}
        for index, step in enumerate(self._steps):
            if step.output not in self._origins:
                for key in step.inputs:
                    first_use.setdefault(self._origins.get(key), bisect_right(self._layers, index) - 1)
        return {delta.change: first_use.get(key, self.depth - 1) for key, delta in self._deltas.items()}

    def forward(self, batch: Tensor) -> Tensor:
        return self.tensors(batch)[self.output]

    def tensors(self, batch: Tensor) -> dict[str, Tensor]:
        """Return every tensor that the graph computes from the batch, by name and in the graph's order."""
        return {self.input: batch} | {step.output: result for step, _, result in self._run(batch)}

    def _run(self, batch: Tensor) -> Iterator[tuple[_Step, list[Tensor], Tensor]]:
        """Yield each step that depends on the batch, with its inputs and result. Free what no later step needs."""
        last_use = {key: index for index, step in enumerate(self._steps) for key in step.inputs}
        constants = self._integers | {key: getattr(self, buffer) for key, buffer in self._buffer_names.items()}
        constants |= {key: delta() for key, delta in self._deltas.items()}
        activations = {self.input: batch}
        for index, step in enumerate(self._steps):
            inputs: list[Any] = [activations.get(key, constants.get(key)) for key in step.inputs]
            if step.operator == "Reshape" and step.inputs[0] in activations and step.inputs[1] in constants:
                # A table that is made from the batch's shape may have one row for the whole batch.
                if step.inputs[0] in self._from_pixels or inputs[0].shape[:1] == batch.shape[:1]:
                    inputs[1] = self._shape_for_batch(inputs[1], inputs[0], len(batch))
            elif step.operator == "Resize" and any(step.inputs[3:]) and len(inputs[3]) == inputs[0].ndim:
                inputs[3] = self._shape_for_batch(inputs[3], inputs[0], len(inputs[0]))
            try:
                result = OPERATORS[step.operator](*on_one_device(step.operator, inputs), **step.attributes)
            except (RuntimeError, ValueError, IndexError) as error:
                message = f"The {step.operator} that gives `{step.output}` in {self._name} fails: {error}"
                raise ModelError(message) from error
            if activations.keys().isdisjoint(step.inputs):
                constants[step.output] = result
            else:
                activations = {key: tensor for key, tensor in activations.items() if last_use.get(key, 0) > index}
                activations[step.output] = result
                yield step, inputs, result

    def _shape_for_batch(self, shape: Tensor, reshaped: Tensor, batch_size: int) -> Tensor:
        """If a constant shape begins with the batch size that the graph was traced with, put in the real one."""
        if not reshaped.is_floating_point() or shape[:1].tolist() != [self._traced_batch]:
            return shape
        return torch.cat([torch.tensor([batch_size]), shape[1:].cpu()])

    def outputs_of(self, operator: str) -> list[str]:
        """Return the names of this operator's outputs, except in a head that was put in front of the model."""
        return [step.output for step in self._steps if step.operator == operator and not step.output.startswith(HEAD)]

    @torch.no_grad()
    def whiten(self, batch: Tensor) -> None:
        """Before training, precondition each ungrouped convolution for its inputs in this typical batch.

        Transformers hold most of their weights in MatMul and Gemm, so there those are preconditioned too.
        """
        for step, inputs, _ in self._run(batch):
            if self._whitens_matrices and step.operator in ("Gemm", "MatMul"):
                self._whiten_linear(step, inputs[0])
            if step.operator != "Conv" or step.attributes.get("group", 1) != 1:
                continue
            kernel = self._deltas.get(self._origins.get(step.inputs[1], ""))  # It may lie behind a Cast.
            if kernel is not None and kernel.original.shape == inputs[1].shape:
                kernel.whiten(inputs[0])

    def _whiten_linear(self, layer: _Step, inputs: Tensor) -> None:
        key, axis = layer.inputs[1], layer.attributes.get("transB", 0)
        for step in reversed(self._steps):  # An export without constant folding transposes the stored matrix.
            if step.output == key and step.operator in ("Cast", "Identity", "Transpose"):
                key = step.inputs[0]
                if step.operator == "Transpose" and step.attributes.get("perm") != [0, 1]:
                    axis = 1 - axis
        matrix = self._deltas.get(key)
        if matrix is not None and matrix.original.ndim == 2 and matrix.original.shape[axis] <= _MAX_WHITENED_INPUTS:
            matrix.whiten_linear(inputs.T if layer.attributes.get("transA") else inputs, axis)

    def to_onnx(self) -> onnx.ModelProto:
        """Return a copy of the original graph with the trained weights."""
        model = copy.deepcopy(self._model)
        tensors = dict(_constants(model.graph))
        for key, delta in self._deltas.items():
            values = delta().detach().cpu().numpy().astype(numpy_helper.to_array(tensors[key]).dtype)
            tensors[key].CopyFrom(numpy_helper.from_array(values, tensors[key].name))
        return model


def _constants(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant":
            value = onnx.helper.get_attribute_value(node.attribute[0])
            if not isinstance(value, onnx.TensorProto):
                value = numpy_helper.from_array(np.array(value))
            yield node.output[0], value


def _trace_constants(steps: list[_Step], constants: list[str], first_trained: int) -> tuple[dict[str, str], set[str]]:
    """Return the constant behind each tensor that does not depend on the batch, and the constants not to train.

    Those are the statistics of batch normalisation, and all that is used before the step `first_trained`, such as the
    scaling of the input.
    """
    origins = {key: key for key in constants}
    fixed_inputs = []
    for index, step in enumerate(steps):
        if step.operator != "Shape" and all(key in origins for key in step.inputs if key):
            origins[step.output] = origins.get(step.inputs[0], "")
        elif index < first_trained:
            fixed_inputs += step.inputs
        elif step.operator == "BatchNormalization":
            fixed_inputs += step.inputs[3:]
    return origins, {origins[key] for key in fixed_inputs if key in origins}


def _checked_steps(nodes: list[onnx.NodeProto], needed: set[str], opset: int, name: str) -> list[_Step]:
    if quantised := sorted({node.op_type for node in nodes if _QUANTISED.search(node.op_type)}):
        raise ModelError(
            f"{name} is quantised ({', '.join(quantised)}), and integers cannot be trained. "
            "Harden the graph that it was made from, and quantise the result."
        )
    steps = []
    unknown = set()
    for node in without_sequences(nodes):
        used = (attribute for attribute in node.attribute if attribute.name not in UNUSED_ATTRIBUTES)
        attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in used}
        if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
            unknown.add(f"{node.domain}.{node.op_type}".lstrip("."))
            continue
        try:
            steps += _steps_of(node, attributes, needed, opset)
        except TypeError as error:
            unknown.add(f"this form of {node.op_type} ({error})")
    if unknown:
        raise ModelError(f"{name} cannot be trained, as it uses what is not supported: {', '.join(sorted(unknown))}.")
    return steps


def _steps_of(node: onnx.NodeProto, attributes: dict[str, Any], needed: set[str], opset: int) -> list[_Step]:
    """Return a step for each of the node's outputs that is needed. Raise TypeError if its form is not supported."""
    operator = "Upsample" if node.op_type == "Resize" and opset < 11 else node.op_type
    if operator == "Softmax" and opset < 13:
        attributes = {"axis": 1, "flatten": True} | attributes
    for key, value in attributes.items():
        if value not in CHOICES.get((operator, key), [value]):
            raise TypeError(f"{key} is {value.decode() if isinstance(value, bytes) else value}")
    steps = []
    for part, output in enumerate(node.output):
        if output not in needed:
            continue
        if operator == "Split":
            attributes = attributes | {"num_outputs": len(node.output), "part": part}
        elif part > 0:
            raise TypeError("more than its first output is used")
        inspect.signature(OPERATORS[operator]).bind(*node.input, **attributes)
        steps.append(_Step(operator, list(node.input), attributes, output))
    return steps
