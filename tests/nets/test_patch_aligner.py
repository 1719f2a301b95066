import numpy as np
import onnx
import pytest
import torch

import faceproof as fp
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.nets.patch_aligner import PatchAligner
from faceproof.runtime.convert.graph import Graph
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.models import Model

SPEC = fp.ModelSpec(size=48, channel_order="bgr", mean=(100, 110, 120), std=(50, 60, 70))


def model_that_copies_its_input(opset):
    shape = ["batch", 3, 48, 48]
    graph = Graph(shape, np.float32)
    copied = graph.add("Conv", "input", np.eye(3, dtype=np.float32)[:, :, None, None])
    return onnx.load_from_string(graph.serialize("copy", {"out": (copied, shape)}, opset))


@pytest.mark.slow
@pytest.mark.parametrize("opset", [11, 21])
def test_the_aligner_joins_a_graph_at_that_graphs_opset_and_runs_on_both_engines(opset):
    torch.manual_seed(0)
    aligner = PatchAligner(48, 48).eval()
    aligner.place.bias.data = torch.tensor([0.5, -0.3])
    crops = torch.randint(256, (3, 48, 48, 3), dtype=torch.uint8)
    crops[1:, :20] = 128
    expected = aligner(crops)
    assert [torch.equal(*pair) for pair in zip(crops, expected, strict=True)] == [True, False, False]

    model = aligner.before(model_that_copies_its_input(opset), "input", SPEC)
    onnx.checker.check_model(model, full_check=True)
    assert [entry.version for entry in model.opset_import] == [opset]
    for engine in ("onnxruntime", "openvino"):
        network = Network("aligned", model.SerializeToString, Engine(engine, precision="float32"))
        scaled, scaled_expected = (Model(SPEC, network).preprocess(list(x.numpy())) for x in (crops, expected))
        np.testing.assert_allclose(network(scaled), scaled_expected, atol=1e-5)
    trainable = OnnxGraph(model, "aligned")
    np.testing.assert_allclose(trainable(torch.from_numpy(scaled)).detach(), scaled_expected, atol=1e-5)
    assert len(list(trainable.parameters())) == 1  # Hardening it again leaves the aligner as it is.
