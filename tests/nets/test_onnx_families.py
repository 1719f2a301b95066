"""Graphs with attention and resizing, the operators that they need, and the whitening of linear layers."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.helper import make_node as node

import faceproof as fp
from faceproof.nets.onnx_export import to_onnx
from faceproof.nets.onnx_graph import OnnxGraph
from tests.support.families import Edge, Ghost, Vit, keras_ghost
from tests.support.graphs import exported
from tests.support.models import graph_model


def run(model, batch):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: one[None]})[0] for one in batch.numpy()])


def untidy(family):
    """Exporters merge equal weights, such as those that normalisation starts with."""
    torch.manual_seed(0)
    network = family().eval()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network


def check_training(model, batch):
    graph, expected = OnnxGraph(model, "it"), run(model, batch)
    graph.whiten(batch)
    np.testing.assert_allclose(graph(batch).detach(), expected, atol=1e-4)
    with torch.autocast("cpu", torch.bfloat16):
        coarse = graph(batch.contiguous(memory_format=torch.channels_last)).float()
    np.testing.assert_allclose(coarse.detach(), expected, atol=0.05 * np.abs(expected).max())

    (coarse * torch.randn_like(coarse)).sum().backward()
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in graph.parameters())
    torch.optim.Adam(graph.parameters(), 0.02).step()
    trained = run(graph.to_onnx(), batch)
    np.testing.assert_allclose(graph(batch).detach(), trained, atol=1e-4)
    assert np.abs(trained - expected).max() > 1e-3
    return sum(parameter.numel() for parameter in graph.parameters())


@pytest.mark.parametrize(
    ("opset", "batch", "fold"), [(11, None, True), (11, 1, True), (13, 1, False), (20, None, True)]
)
@pytest.mark.parametrize("family", [Edge, Vit, Ghost])
def test_a_family_trains_its_weights_and_nothing_else(family, opset, batch, fold, tmp_path):
    network = untidy(family)
    model = onnx.load(exported(network, tmp_path / "m.onnx", opset=opset, batch=batch, fold=fold))
    folded = 4 if family is Ghost and fold else 0  # A normalisation's two vectors become one bias.
    weights = sum(parameter.numel() for parameter in network.parameters())
    assert check_training(model, torch.randn(3, 3, 32, 32)) == weights - folded


@pytest.mark.slow
def test_an_export_of_the_newer_exporter_trains():
    network = untidy(Edge)
    model = to_onnx(network, torch.zeros(2, 3, 32, 32), "x", "y")
    assert check_training(model, torch.randn(3, 3, 32, 32)) == sum(weight.numel() for weight in network.parameters())


def test_a_keras_export_trains_its_weights_and_nothing_else():
    torch.manual_seed(0)
    assert check_training(keras_ghost(), torch.randn(3, 32, 32, 3)) == 108 + 4 + 16 + 64 + 16


def after_a_convolution(nodes, opset=13, **constants):
    """The nodes compute `y` from the convolution's output `c`, of shape (B, 4, 6, 6) for inputs of 6 px."""
    kernel = np.random.default_rng(0).standard_normal((4, 3, 1, 1), np.float32)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    model = graph_model([node("Conv", ["x", "w"], ["c"]), *nodes], [x], [y], {"w": kernel} | constants)
    model.opset_import[0].version = opset
    return model


def chain(*lines, **attributes):
    """Each line is `outputs = Operator inputs`, where `-` is an omitted input. The attributes are the first node's."""
    nodes = []
    for line in lines:
        outputs, (operator, *inputs) = (side.split() for side in line.split("="))
        nodes.append(node(operator, [key.strip("-") for key in inputs], outputs, **({} if nodes else attributes)))
    return nodes


RAMP = np.linspace(0.5, 2, 6, dtype=np.float32)
SCALES = {"s": np.float32([1, 1, 1.7, 2.5])}
TRUE = numpy_helper.from_array(np.array([True]))
OPERATOR_CASES = [
    (11, chain("a b y = Split c", axis=2, split=[1, 2, 3]), {}),
    (13, chain("a y b = Split c", axis=-1), {}),
    (13, chain("a b d = Split c s", "y = Mul d a", axis=2), {"s": [1, 2, 3]}),
    (18, [*chain("a b = Split c s", axis=2), *chain("d y = Split a", axis=2, num_outputs=2)], {"s": [5, 1]}),
    (13, chain("q = SplitToSequence c s", "y = SequenceAt q at", axis=2), {"s": 4, "at": -1}),
    (13, chain("q = SplitToSequence c", "y = SequenceAt q at", axis=1, keepdims=0), {"at": 2}),
    (7, chain("y = Upsample c", scales=[1.0, 1.0, 2.0, 3.0]), {}),
    (9, chain("y = Upsample c s", mode="linear"), SCALES),
    (10, chain("y = Resize c s"), SCALES),
    *(
        (13, chain(f"y = Resize c - {given}", coordinate_transformation_mode=coordinates, **mode), constants)
        for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        for mode in ({}, {"nearest_mode": "floor"}, {"mode": "linear"})
        for given, constants in (("s", SCALES), ("- s", {"s": [1, 4, 4, 11]}))
    ),
    (13, chain("y = Resize c - s", nearest_mode="ceil"), SCALES),
    (13, chain("y = Resize c - s", nearest_mode="round_prefer_ceil"), SCALES),
    (11, chain("y = Resize c r s", coordinate_transformation_mode="tf_half_pixel_for_nn"), SCALES | {"r": RAMP[:0]}),
    (13, chain("y = Resize c - s", mode="linear"), {"s": np.float32([1, 2, 1.5, 1])}),
    (18, chain("y = Resize c - - s", axes=[3, 2]), {"s": [1, 12]}),
    (20, chain("y = Gelu c", approximate="tanh"), {}),
    (17, chain("y = LayerNormalization c s", axis=2), {"s": np.outer(RAMP, RAMP)}),
    (11, chain("y = Softmax c"), {}),
    (13, chain("y = CumSum c a", exclusive=1, reverse=1), {"a": -2}),
    (13, chain("y = Einsum c c", equation="bchw,bdhw->bcd"), {}),
    (13, chain("y = Tile c s"), {"s": [1, 2, 1, 3]}),
    (13, chain("y = Mod c s", fmod=1), {"s": RAMP}),
    (13, chain("m = Mod a b", "y = Tile c m"), {"a": [1, -1, 5, -2], "b": [3]}),
    (13, chain("y = Min c s t"), {"s": RAMP, "t": np.float32(1)}),
    (13, chain("y = ReduceSumSquare c", axes=[1]), {}),
    (13, chain("y = ReduceProd c", axes=[1, -1], keepdims=0), {}),
    (18, chain("y = Pad c p - a"), {"p": [1, 2], "a": [-2]}),
    (13, chain("r = Range a b d", "y = Add c r"), {"a": RAMP[0], "b": np.float32(3.4), "d": RAMP[0]}),
    (13, chain("f = Floor c", "e = Equal f z", "n = Not e", "y = Where n c s"), {"z": np.float32(0), "s": RAMP}),
    (13, chain("m = ConstantOfShape s", "y = Where m c z", value=TRUE), {"s": [6], "z": np.float32(0)}),
    (13, chain("m = Cast c", "y = Where m c z", to=onnx.TensorProto.BOOL), {"z": np.float32(9)}),
]


@pytest.mark.parametrize(("opset", "nodes", "constants"), OPERATOR_CASES)
def test_an_operator_is_onnxruntimes_and_passes_gradients(opset, nodes, constants):
    torch.manual_seed(0)
    model, batch = after_a_convolution(nodes, opset, **constants), torch.randn(2, 3, 6, 6)
    graph = OnnxGraph(model, "it")
    np.testing.assert_allclose(graph(batch).detach(), run(model, batch), atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu", torch.bfloat16):
        graph(batch).float().square().sum().backward()
    assert graph.weights[0].change.grad.any()


def test_a_further_output_is_refused_where_only_the_first_is_computed():
    with pytest.raises(fp.ModelError, match="this form of LayerNormalization"):
        OnnxGraph(after_a_convolution(chain("n y = LayerNormalization c s"), 17, s=RAMP), "it")


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (["e = Pow c k"], RAMP),
        (["a = Add c k", "e = Sqrt a"], RAMP * 1e-5),
        (["e = Add c k"], np.float32([0, 0, 0, -np.inf, -np.inf, 0])),
        (["e = Mul c k"], np.float32([0, 1, 1, 1, 1, 0])),
        (["t = Conv k w", "e = Add c t"], np.tile(RAMP, (1, 3, 6, 1))),
    ],
)
def test_a_setting_is_no_weight_unless_stored_checkpoints_count_it_as_one(lines, values):
    for last, shapes in (("Erf", [(4, 3, 1, 1)]), ("Relu", [(4, 3, 1, 1), values.shape])):
        graph = OnnxGraph(after_a_convolution(chain(*lines, f"y = {last} e"), k=values), "it")
        assert [weight.change.shape for weight in graph.weights] == shapes


def test_a_table_made_from_a_shape_moves_to_the_device_of_the_weights():
    nodes = chain("s = Shape c", "z = ConstantOfShape s", "t = Cos z", "y = Concat t c")
    nodes[-1].attribute.append(helper.make_attribute("axis", 1))
    graph = OnnxGraph(after_a_convolution(nodes), "it").to("meta")
    assert graph(torch.zeros(2, 3, 6, 6, device="meta")).is_meta


@pytest.mark.parametrize(
    ("nodes", "is_transposed"),
    [
        (chain("y = MatMul f m"), False),
        (chain("t = Transpose m", "y = MatMul f t"), True),
        (chain("y = Gemm f m", transB=1), True),
    ],
)
def test_a_matrix_is_whitened_along_its_inputs_unless_earlier_checkpoints_may_exist(nodes, is_transposed):
    nodes = [*chain("p = GlobalAveragePool c", "f = Flatten p"), *nodes]
    values, batch = np.outer(RAMP[:4], RAMP[2:]), torch.randn(8, 3, 6, 6) + 1
    graph = OnnxGraph(after_a_convolution(nodes, m=values), "it")
    graph.whiten(batch)
    assert "weights.1.across" not in graph.state_dict()

    nodes = [*chain("e = Erf c", "p = GlobalAveragePool e"), *nodes[1:]]
    graph = OnnxGraph(after_a_convolution(nodes, m=values), "it")
    matrix = graph.weights[1]
    graph.whiten(batch)
    before, change = graph(batch), torch.randn(4, 4)
    matrix.change.data = change.T if is_transposed else change
    expected = graph.tensors(batch)["f"] @ matrix.across @ change * matrix.size
    torch.testing.assert_close(graph(batch) - before, expected, atol=1e-4, rtol=1e-4)


def test_a_matrix_with_many_inputs_is_not_whitened():
    model = after_a_convolution(
        chain("e = Erf c", "f = Flatten e", "y = MatMul f m"), m=np.ones((4 * 23 * 23, 2), np.float32)
    )
    graph = OnnxGraph(model, "it")
    graph.whiten(torch.randn(2, 3, 23, 23))
    assert "weights.1.across" not in graph.state_dict()
