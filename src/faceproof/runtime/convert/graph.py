"""A small writer of ONNX graphs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

Shape = Sequence[int | str]

# These versions are old enough for every engine version that the package allows.
_OPSET = 13
_IR_VERSION = 8
HEAD = "faceproof/head"


def is_head(node: NodeProto) -> bool:
    """Whether the node was put in front of a model, to prepare that model's input."""
    return bool(node.name.startswith(HEAD))


def put_in_front(head: GraphProto, model: ModelProto, input_name: str) -> ModelProto:
    """Change `model` so that its input passes through `head` first, and return it. Their names must not clash."""
    for node in model.graph.node:
        node.input[:] = [head.output[0].name if name == input_name else name for name in node.input]
    for node in head.node:
        node.input[:] = [input_name if name == head.input[0].name else name for name in node.input]
    nodes = [*head.node, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(head.initializer)
    return model


class Graph:
    """Collects nodes in order. A string operand names a tensor; an array becomes a constant."""

    def __init__(self, input_shape: Shape, input_type: type[np.generic], prefix: str = "") -> None:
        self.input, self._prefix = f"{prefix}input", prefix
        element = helper.np_dtype_to_tensor_dtype(np.dtype(input_type))
        self._input_info = helper.make_tensor_value_info(self.input, element, input_shape)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    @classmethod
    def after(cls, model: ModelProto, output: str) -> "Graph":
        """Start nodes that read what the model gave as `output`. `appended` makes their result the new output."""
        tail = cls([], np.float32, f"tail{len(model.graph.node)}/")
        for node in model.graph.node:
            for names in (node.input, node.output):
                names[:] = [tail.input if name == output else name for name in names]
        return tail

    def appended(self, model: ModelProto, result: str) -> ModelProto:
        """Change the model in place, so that the tensor `result` is its first output."""
        model.graph.node.extend([*self.nodes, helper.make_node("Identity", [result], [model.graph.output[0].name])])
        model.graph.initializer.extend(self.constants)
        return model

    def add(self, operator: str, *operands: str | np.ndarray, **attributes: Any) -> str:
        """Append a node and return the name of its output."""
        return self.add_several(1, operator, *operands, **attributes)[0]

    def add_several(self, count: int, operator: str, *operands: str | np.ndarray, **attributes: Any) -> list[str]:
        """Append a node with `count` outputs, and return their names."""
        name = f"{self._prefix}{operator.lower()}_{len(self.nodes)}"
        outputs = [name, *(f"{name}_{number}" for number in range(1, count))]
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, outputs, name=name, **attributes))
        return outputs

    def serialize(self, name: str, outputs: Mapping[str, tuple[str, Shape]], opset: int = _OPSET) -> bytes:
        """Return the finished model. `outputs` maps each public name to its tensor and shape."""
        renames = [helper.make_node("Identity", [tensor], [public]) for public, (tensor, _) in outputs.items()]
        infos = [
            helper.make_tensor_value_info(public, TensorProto.FLOAT, shape) for public, (_, shape) in outputs.items()
        ]
        graph = helper.make_graph(self.nodes + renames, name, [self._input_info], infos, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, array: np.ndarray) -> str:
        name = f"{self._prefix}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name
