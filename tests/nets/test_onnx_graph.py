import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import faceproof as fp
from faceproof.nets.configs import ResNetConfig
from faceproof.nets.onnx_export import to_onnx
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.nets.resnet import ResNet
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import mtcnn_graph
from tests.support.graphs import Mobile, exported, iresnet
from tests.support.models import graph_model, write_onnx

MODELS = {
    "IResNet, opset 11": lambda path: exported(iresnet(), path),
    "IResNet, nothing folded": lambda path: exported(iresnet(), path, opset=17, fold=False),
    "MobileFaceNet, opset 11": lambda path: exported(Mobile(), path),
    "MobileFaceNet for one crop": lambda path: exported(Mobile(), path, opset=14, batch=1),
    "our ResNet": lambda path: onnx.save(
        to_onnx(ResNet(ResNetConfig(depth=18, width=0.1)).eval(), torch.zeros(2, 3, 32, 32), "x", "y"), path
    ),
}


def run(model, batch):
    network = Network("it", model.SerializeToString, Engine("onnxruntime"))
    return np.concatenate([network(one[None]) for one in batch.numpy()])


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_graph_gives_onnxruntimes_outputs_before_and_after_a_step_and_keeps_its_form(name, tmp_path):
    torch.manual_seed(0)
    MODELS[name](tmp_path / "m.onnx")
    model, batch = onnx.load(tmp_path / "m.onnx"), torch.rand(3, 3, 32, 32) * (255 if "Mobile" in name else 1)
    graph = OnnxGraph(model, name)
    before = graph(batch)
    assert before.detach().numpy() == pytest.approx(run(model, batch), abs=1e-4)

    (before * torch.randn_like(before)).sum().backward()
    assert all(parameter.grad is not None for parameter in graph.parameters())
    torch.optim.Adam(graph.parameters(), 0.05).step()
    after = graph.to_onnx()
    assert graph(batch).detach().numpy() == pytest.approx(run(after, batch), abs=1e-4)
    assert not torch.allclose(graph(batch), before, atol=1e-3)
    assert (after.graph.input, after.graph.output) == (model.graph.input, model.graph.output)
    assert [node.op_type for node in after.graph.node] == [node.op_type for node in model.graph.node]


def test_statistics_scaling_and_frozen_layers_are_not_trained(tmp_path):
    network = iresnet()
    model = onnx.load(exported(network, tmp_path / "m.onnx", fold=False))
    graph = OnnxGraph(model, "it", frozen=1)
    for parameter in graph.parameters():
        parameter.data += 1
    pairs = zip(model.graph.initializer, graph.to_onnx().graph.initializer, strict=True)
    kept = {old.name for old, new in pairs if old == new}
    assert {"0.weight", "3.body.2.running_mean", "3.body.2.running_var"} <= kept
    assert not {"3.body.1.weight", "3.body.2.weight", "3.body.3.weight"} & kept


def test_channels_last_half_precision_and_bytes_as_input(tmp_path):
    model = onnx.load(write_onnx(tmp_path / "m.onnx", nhwc=True, half=True))
    batch = torch.rand(2, 112, 112, 3).half()
    assert OnnxGraph(model, "it")(batch.float()).detach().numpy() == pytest.approx(run(model, batch), abs=1e-3)
    model, batch = onnx.load_from_string(mtcnn_graph("onet")), torch.randint(256, (2, 48, 48, 3), dtype=torch.uint8)
    assert OnnxGraph(model, "it")(batch).detach().numpy() == pytest.approx(run(model, batch), abs=1e-4)


def one_node_after_a_convolution(operator, *inputs, **attributes):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], strides=[2, 2], auto_pad="SAME_UPPER"),
        helper.make_node(operator, ["c", *(f"in{at}" for at in range(len(inputs)))], ["y"], **attributes),
    ]
    constants = {"w": np.random.default_rng(0).standard_normal((4, 3, 3, 3), np.float32)}
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    return graph_model(nodes, [x], [y], constants | {f"in{at}": value for at, value in enumerate(inputs)})


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("MaxPool", [], {"kernel_shape": [3, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ("AveragePool", [], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 1, 1]}),
        ("Pad", [[0, 0, 1, 2, 0, 0, 3, 0]], {"mode": "edge"}),
        ("Slice", [[-1], [-99], [3], [-2]], {}),
        ("PRelu", [np.float32([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])], {}),
        ("Unsqueeze", [[-1, 1]], {}),
        ("ReduceMean", [], {"axes": [2, -1], "keepdims": 0}),
        ("LeakyRelu", [], {"alpha": 0.3}),
    ],
)
def test_an_operator_in_a_rarer_form_is_onnxruntimes(operator, inputs, attributes):
    model, batch = one_node_after_a_convolution(operator, *inputs, **attributes), torch.randn(1, 3, 12, 12)
    assert OnnxGraph(model, "it")(batch).detach().numpy() == pytest.approx(run(model, batch), abs=1e-5)


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("Det", {}, "not supported: Det"),
        ("Resize", {"mode": "cubic"}, r"this form of Resize \(mode is cubic\)"),
        ("Resize", {"antialias": 1}, "this form of Resize"),
        ("Resize", {"coordinate_transformation_mode": "tf_crop_and_resize"}, "this form of Resize"),
        ("Pad", {"mode": "wrap"}, "this form of Pad"),
        ("AveragePool", {"kernel_shape": [2, 2], "dilations": [2, 2]}, "this form of AveragePool"),
        ("Relu", {"leak": 1}, "this form of Relu"),
        ("DynamicQuantizeLinear", {}, "is quantised"),
    ],
)
def test_what_cannot_be_trained_is_named(operator, attributes, message):
    with pytest.raises(fp.ModelError, match=message):
        OnnxGraph(one_node_after_a_convolution(operator, **attributes), "it")
