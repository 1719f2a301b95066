"""Look inside a completer's ONNX file, so that every figure comes from the shipped weights."""

import onnx
from onnx import helper

from faceproof.runtime.catalog import COMPLETER, SHIPPED

FILE = SHIPPED / f"{COMPLETER}.onnx"


def write_coarse(source, target):
    """Write the graph without the fine network, whose change is added after the graph's last pixel shuffle."""
    model = onnx.load(source)
    change = [node for node in model.graph.node if node.op_type == "DepthToSpace"][-1].output[0]
    (total,) = (node for node in model.graph.node if change in node.input)
    assert total.op_type == "Add"
    total.CopyFrom(helper.make_node("Identity", [name for name in total.input if name != change], total.output))
    needed, kept = {model.graph.output[0].name}, []
    for node in reversed(model.graph.node):
        if needed & set(node.output):
            needed |= set(node.input)
            kept.insert(0, node)
    del model.graph.node[:]
    model.graph.node.extend(kept)
    onnx.save(model, target)
    return target


def with_sources(source):
    """Return a graph whose first output names, for each patch of the cross-attention, the patch that it copies."""
    model = onnx.load(source)
    (choice,) = (node for node in model.graph.node if node.op_type == "ArgMax")
    model.graph.output.insert(0, helper.make_tensor_value_info(choice.output[0], onnx.TensorProto.INT64, None))
    return model.SerializeToString()
