"""Store only how a fine-tuned network differs from its original, so that the original need not be shipped.

Such a file is in ONNX's format, but cannot run alone. Its initializers hold the change of each weight in float16: as
`change/NAME`, or as the two factors `left/NAME` and `right/NAME` of a matrix. Its graph holds the layers, if any, that
were put in front of the original.
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import onnx
from onnx import helper, numpy_helper

from faceproof.runtime.convert.graph import is_head, put_in_front

Factors = tuple[np.ndarray, np.ndarray]


def weights_of(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def without_original(tuned: onnx.ModelProto, original: bytes, factors: Mapping[str, Factors]) -> bytes:
    """Return the file of changes. `factors` takes the place of the changes of the matrices that it names."""
    before, stored = weights_of(onnx.load_from_string(original)), {}
    for name, values in weights_of(tuned).items():
        if name not in before:
            stored[name] = values
        elif name in factors:
            stored[f"left/{name}"], stored[f"right/{name}"] = factors[name]
        elif (change := values - before[name]).any():
            stored[f"change/{name}"] = change
    head = [node for node in tuned.graph.node if is_head(node)]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in head[-1:]]
    graph = helper.make_graph(head, "changes", tuned.graph.input[:1], outputs, _tensors(stored, np.float16))
    return bytes(helper.make_model(graph, opset_imports=tuned.opset_import).SerializeToString())


def with_original(changes: bytes, original: bytes) -> bytes:
    """Return the fine-tuned graph that `without_original` took apart."""
    file, model = onnx.load_from_string(changes), onnx.load_from_string(original)
    stored = weights_of(file)
    for tensor in model.graph.initializer:
        keys = [f"{part}/{tensor.name}" for part in ("change", "left", "right")]
        if factors := [stored.pop(key).astype(np.float64) for key in keys if key in stored]:
            values = numpy_helper.to_array(tensor) + reduce(np.matmul, factors)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32), tensor.name))
    if file.graph.node:
        del file.graph.initializer[:]
        file.graph.initializer.extend(_tensors(stored, np.float32))
        put_in_front(file.graph, model, file.graph.input[0].name)
    return bytes(model.SerializeToString())


def _tensors(arrays: Mapping[str, np.ndarray], precision: type[np.floating]) -> list[onnx.TensorProto]:
    """Return the arrays as ONNX tensors in this precision. Integers and scalars keep their own type."""
    return [
        numpy_helper.from_array(values.astype(precision) if values.dtype.kind == "f" and values.ndim else values, name)
        for name, values in arrays.items()
    ]
