"""Small ONNX files with the signatures of the models that users bring, and their results worked out in NumPy."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def projection(seed=0):
    return np.random.default_rng(seed).standard_normal((3 * 7 * 7, 32)).astype(np.float32)


def features(batch, seed=0):
    """What the graphs compute from a batch (B, 3, 112, 112)."""
    pooled = batch.reshape(len(batch), 3, 7, 16, 7, 16).mean(axis=(3, 5))
    return pooled.reshape(len(batch), -1) @ projection(seed)


def expected(crop, *, mean=127.5, std=127.5, bgr=False):
    vector = features(((crop[..., ::-1] if bgr else crop).transpose(2, 0, 1)[None] - float(mean)) / std)[0]
    return vector / np.linalg.norm(vector)


def write_onnx(
    path,
    *,
    batch="N",
    output_batch=None,
    nhwc=False,
    scales=False,
    norm_output=False,
    half=False,
    metadata=None,
    seed=0,
    external=False,
):
    nodes, x = [], "x"
    constants = {"w": projection(seed), "mean": np.float32(127.5), "scale": np.float32(1 / 127.5)}

    def add(operator, *others, **attributes):
        nonlocal x
        nodes.append(helper.make_node(operator, [x, *others], [f"t{len(nodes)}"], **attributes))
        x = nodes[-1].output[0]

    if scales:
        add("Sub", "mean")
        add("Mul", "scale")
    if half:
        add("Cast", to=TensorProto.FLOAT)
    if nhwc:
        add("Transpose", perm=[0, 3, 1, 2])
    add("AveragePool", kernel_shape=[16, 16], strides=[16, 16])
    add("Flatten")
    add("MatMul", "w")
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [output_batch or batch, 32])]
    if norm_output:
        add("ReduceL2", axes=[1])
        outputs.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, [batch, 1]))
    shape = [batch, 112, 112, 3] if nhwc else [batch, 3, 112, 112]
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT16 if half else TensorProto.FLOAT, shape)
    model = graph_model(nodes, [source], outputs, constants)
    if metadata:
        helper.set_model_props(model, {"faceproof.spec": metadata})
    onnx.save(model, path, save_as_external_data=external, location="weights.data")
    return path


def write_pooling(path, shape=(112, 96), width=32, *, nhwc=False, inputs=1, declared=None):
    """A convolution over cells of 8 px, then a projection to `width` numbers, for pictures of any (height, width)."""
    rng = np.random.default_rng(width)
    constants = {
        "k": np.float32(rng.uniform(0, 1, (4, 3, 8, 8)) * rng.standard_normal((4, 3, 1, 1)) / 32),
        "w": rng.standard_normal((4 * (shape[0] // 8) * (shape[1] // 8), width)).astype(np.float32),
    }
    nodes = [
        helper.make_node("Transpose", ["x0"], ["t"], perm=[0, 3, 1, 2] if nhwc else [0, 1, 2, 3]),
        helper.make_node("Conv", ["t", "k"], ["c"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Flatten", ["c"], ["f"]),
        helper.make_node("MatMul", ["f", "w"], ["y"]),
    ]
    sides = ["N", *(declared or shape), 3] if nhwc else ["N", 3, *(declared or shape)]
    sources = [helper.make_tensor_value_info(f"x{number}", TensorProto.FLOAT, sides) for number in range(inputs)]
    target = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", width])
    onnx.save(graph_model(nodes, sources, [target], constants), path)
    return path


def write_relabelled(path, form, traced=1):
    """`features` as a graph that holds the size of batch that it was traced with, though its input claims any."""
    node, weights = helper.make_node, projection()
    constants = {"w": weights, "rows": [traced, -1]}
    tails = {
        "fails": [node("Reshape", ["p", "rows"], ["f"]), node("MatMul", ["f", "w"], ["y"])],
        "one long row": [
            node("Flatten", ["p"], ["f"]),
            node("MatMul", ["f", "w"], ["m"]),
            node("Reshape", ["m", "rows"], ["y"]),
        ],
        "mixes crops": [  # the right shape, with the wrong numbers
            node("Reshape", ["p", "planes"], ["a"]),
            node("Transpose", ["a"], ["t"], perm=[0, 2, 1]),
            node("Reshape", ["t", "flat"], ["f"]),
            node("MatMul", ["f", "w"], ["y"]),
        ],
        "squeezed": [node("Flatten", ["p"], ["f"]), node("MatMul", ["f", "w"], ["m"]), node("Squeeze", ["m"], ["y"])],
    }
    if form == "mixes crops":
        channels_last = weights.reshape(3, 49, 32).transpose(1, 0, 2).reshape(-1, 32)
        constants = {"w": channels_last, "planes": [traced, 3, -1], "flat": [-1, 147]}
    nodes = [node("AveragePool", ["x"], ["p"], kernel_shape=[16, 16], strides=[16, 16]), *tails[form]]
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [traced, 3, 112, 112])
    target = helper.make_tensor_value_info("y", TensorProto.FLOAT, [32] if form == "squeezed" else [traced, 32])
    model = onnx.shape_inference.infer_shapes(graph_model(nodes, [source], [target], constants))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "None"
    onnx.save(model, path)
    return path


def graph_model(nodes, inputs, outputs, constants):
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def write_yunet(path):
    """YuNet's twelve outputs. It takes a 32 px cell that is pure red for a face of 64 px, so channel order counts."""
    nodes, outputs, constants = [], [], {}
    landmarks = [0, 0, 1, 0, 0.5, 0.5, 0.1, 1, 0.9, 1]
    for stride in (8, 16, 32):
        red = np.zeros((1, 3, stride, stride), np.float32)
        red[0] = np.array([-1, -1, 1])[:, None, None] / 255 / stride**2 * (stride == 32)
        heads = {"cls": [0], "obj": [0], "bbox": [0.5, 0.5, np.log(2), np.log(2)], "kps": landmarks}
        for head, bias in heads.items():
            name, width = f"{head}_{stride}", len(bias)
            kernel = red if width == 1 else np.zeros((width, 3, stride, stride), np.float32)
            constants |= {f"{name}w": kernel, f"{name}b": np.float32(bias), f"{name}s": np.array([1, -1, width])}
            nodes += [
                helper.make_node(
                    "Conv",
                    ["input", f"{name}w", f"{name}b"],
                    [f"{name}c"],
                    strides=[stride] * 2,
                    kernel_shape=[stride] * 2,
                ),
                helper.make_node("Transpose", [f"{name}c"], [f"{name}t"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [f"{name}t", f"{name}s"], [name]),
            ]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "cells", width]))
    source = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, "height", "width"])
    onnx.save(graph_model(nodes, [source], outputs, constants), path)
    return path
