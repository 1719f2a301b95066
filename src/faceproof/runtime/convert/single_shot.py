"""Give the graphs of YuNet and SCRFD one input and one output, which is how our engines run every network."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from faceproof.runtime.convert.graph import Graph
from faceproof.runtime.detector_files import STRIDES, Family
from faceproof.runtime.onnx_files import graph_inputs

COLUMNS = 15  # A row holds the score, four numbers for the box, and ten for the landmarks.


def wrap(model: Any, family: Family) -> bytes:
    """Return a graph from an RGB uint8 picture (1, H, W, 3) to a row for each anchor, in the order of `STRIDES`.

    H and W may be any multiples of 32, unless an SCRFD was exported for one size.
    """
    graph = model.graph
    original_input = graph_inputs(graph)[0]
    head, tail = Graph([], np.uint8, "faceproof/before/"), Graph([], np.float32, "faceproof/after/")
    pixels = head.add("Transpose", head.add("Cast", head.input, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])

    def column(names: list[str], width: int) -> str:
        return tail.add(
            "Concat", *(tail.add("Reshape", name, np.array([-1, width], np.int64)) for name in names), axis=0
        )

    if family == "yunet":
        pixels = head.add("Gather", pixels, np.array([2, 1, 0], np.int64), axis=1)
        classes, objects, boxes, landmarks = (
            [f"{output}_{stride}" for stride in STRIDES] for output in ("cls", "obj", "bbox", "kps")
        )
        score = tail.add("Sqrt", tail.add("Mul", column(classes, 1), column(objects, 1)))
    else:
        pixels = head.add("Div", head.add("Sub", pixels, np.array(127.5, np.float32)), np.array(128, np.float32))
        scores, boxes, landmarks = np.reshape([output.name for output in graph.output], (3, -1)).tolist()
        score = column(scores, 1)
    rows = tail.add("Concat", score, column(boxes, 4), column(landmarks, 10), axis=1)

    nodes = [*head.nodes, helper.make_node("Identity", [pixels], [original_input.name]), *graph.node, *tail.nodes]
    wrapped = helper.make_graph(
        nodes,
        family,
        [helper.make_tensor_value_info(head.input, TensorProto.UINT8, [1, "height", "width", 3])],
        [helper.make_tensor_value_info(rows, TensorProto.FLOAT, ["anchors", COLUMNS])],
        [*graph.initializer, *head.constants, *tail.constants],
    )
    ir_version = max(model.ir_version, 4)  # Before that version, each weight had to be listed as an input too.
    return bytes(
        helper.make_model(wrapped, opset_imports=model.opset_import, ir_version=ir_version).SerializeToString()
    )
