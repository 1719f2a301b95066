"""Tell the weights of an ONNX graph from its other floating-point constants, which must not be trained."""

from collections.abc import Sequence

from onnx import NodeProto
from torch import Tensor

# Checkpoints list a graph's weights by position. Those of graphs with only these operators were first stored with
# every constant counted as a weight, so this list must never change.
_FIRST_OPERATORS = frozenset(
    (
        *("Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat", "Conv", "Div", "Dropout"),
        *("Expand", "Flatten", "Gather", "Gemm", "GlobalAveragePool", "Greater", "HardSigmoid", "HardSwish"),
        *("Identity", "LeakyRelu", "Less", "LpNormalization", "MatMul", "Max", "MaxPool", "Mul", "Neg", "PRelu"),
        *("Pad", "Pow", "Reciprocal", "ReduceL2", "ReduceMean", "ReduceSum", "Relu", "Reshape", "Round", "Shape"),
        *("Sigmoid", "Sign", "Slice", "Softmax", "Sqrt", "Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze"),
    )
)
# These inputs hold no weights. A constant that a convolution takes as its picture is a table of positions.
_SETTINGS = {
    "Conv": slice(1),
    **dict.fromkeys(("Clip", "Pow", "Resize", "Upsample"), slice(1, None)),
    **dict.fromkeys(("Ceil", "Cos", "CumSum", "Floor", "Max", "Min", "Mod", "Range", "Sin", "Where"), slice(None)),
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), slice(None)),
}


def computed_from_values(nodes: Sequence[NodeProto], source: str) -> set[str]:
    """Return the tensors that depend on the values of `source`, and not merely on its shape or type."""
    names = {source}
    for node in nodes:
        if not names.isdisjoint(_value_inputs(node)):
            names.update(filter(None, node.output))
    return names


def has_only_first_operators(nodes: Sequence[NodeProto]) -> bool:
    """Whether checkpoints of version 0.1.0 may exist for this graph, whose tensors must then stay as they were."""
    return _FIRST_OPERATORS.issuperset(node.op_type for node in nodes)


def settings(nodes: Sequence[NodeProto], constants: dict[str, Tensor], activations: set[str]) -> set[str]:
    """Return the constants that are scales, exponents, bounds, epsilons, masks or tables of positions."""
    if has_only_first_operators(nodes):
        return set()
    names = {key for key, values in constants.items() if values.is_floating_point() and _is_mask(values)}
    under_roots = {node.input[0] for node in nodes if node.op_type == "Sqrt"}
    for node in reversed(nodes):
        inputs = list(node.input[_SETTINGS.get(node.op_type, slice(0))])
        if not names.isdisjoint(node.output) and node.op_type != "Conv":  # What a setting is made from is one too.
            inputs = _value_inputs(node)
        elif node.op_type == "Add" and node.output[0] in under_roots:
            inputs = [key for key in node.input if key in constants]
        names.update(key for key in inputs if key and key not in activations)
    return names & constants.keys()


def _value_inputs(node: NodeProto) -> list[str]:
    if node.op_type in ("Shape", "Size"):
        return []
    return list(node.input[:1] if node.op_type == "CastLike" else node.input)


def _is_mask(values: Tensor) -> bool:
    """A mask holds zero and one other value, such as 1 to multiply with or minus infinity to add."""
    if values.all():
        return False
    others = values[values != 0]
    return len(others) > 0 and bool((others == others[0]).all())
