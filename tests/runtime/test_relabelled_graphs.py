"""ONNX files that were traced with one size of batch, and whose input was then relabelled as dynamic."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import faceproof as fp
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Network
from tests.support.models import expected, features, write_onnx, write_relabelled

CROPS = list(np.random.default_rng(0).integers(0, 256, (70, 112, 112, 3), np.uint8))
FORMS = [("fails", 1), ("one long row", 1), ("mixes crops", 1), ("fails", 2), ("fails", 4), ("mixes crops", 4)]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(("form", "traced"), FORMS)
def test_any_number_of_crops_gets_the_right_vectors(form, traced, engine, tmp_path, capfd):
    recognizer = fp.Recognizer(write_relabelled(tmp_path / "m.onnx", form, traced), spec={}, engine=engine)
    for count in (1, 2, 4, 17):
        crops = CROPS[:count]
        np.testing.assert_allclose(recognizer.embed_crops(crops), [expected(one) for one in crops], atol=1e-4)
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore:OpenVINO cannot load")
def test_a_graph_may_drop_the_axis_of_a_batch_of_one(tmp_path):
    recognizer = fp.Recognizer(write_relabelled(tmp_path / "m.onnx", "squeezed"), spec={})
    for crops in (CROPS[:1], CROPS[:17]):
        np.testing.assert_allclose(recognizer.embed_crops(crops), [expected(one) for one in crops], atol=1e-4)


@pytest.mark.slow
def test_workers_get_the_right_vectors(tmp_path):
    recognizer = fp.Recognizer(write_relabelled(tmp_path / "m.onnx", "mixes crops"), spec={}, workers=2)
    np.testing.assert_allclose(recognizer.embed_crops(CROPS), [expected(one) for one in CROPS], atol=1e-4)


def test_a_graph_that_does_take_batches_still_gets_them(tmp_path, monkeypatch):
    sizes, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda self, batch: sizes.append(len(batch)) or call(self, batch))
    fp.Recognizer(write_onnx(tmp_path / "m.onnx", output_batch=1), spec={}).embed_crops(CROPS[:16])
    assert sizes[-1] == 16


@pytest.mark.parametrize(("form", "traced"), FORMS)
def test_hardening_reads_the_graph(form, traced, tmp_path):
    graph = OnnxGraph(onnx.load(write_relabelled(tmp_path / "m.onnx", form, traced)), "it")
    batch = np.random.default_rng(0).normal(size=(3, 3, 112, 112)).astype(np.float32)
    np.testing.assert_allclose(graph(torch.from_numpy(batch)).detach(), features(batch), atol=1e-4)


class TiedToItsBatch(nn.Module):
    """Squeeze and excitation, with views whose sizes a trace takes for constants."""

    def __init__(self):
        super().__init__()
        self.convolution, self.excitation, self.last = nn.Conv2d(3, 8, 16, 16), nn.Linear(8, 8), nn.Linear(392, 64)

    def forward(self, crops):
        maps, count = self.convolution(crops).relu(), int(crops.shape[0])
        gates = self.excitation(maps.mean((2, 3)).view(count, 8)).sigmoid().view(count, 8, 1, 1)
        return nn.functional.normalize(self.last((maps * gates).view(count, -1)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_a_relabelled_export_of_pytorch_gives_pytorchs_features(engine, tmp_path):
    network, path = TiedToItsBatch().eval(), tmp_path / "m.onnx"
    torch.onnx.export(network, (torch.zeros(1, 3, 112, 112),), path, dynamo=False, opset_version=11)
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "None"
    onnx.save(model, path)
    loaded = backend_of(fp.Recognizer(path, spec={}, engine=engine)).model
    batch = torch.from_numpy(loaded.preprocess(CROPS[:3]))
    np.testing.assert_allclose(loaded.features(CROPS[:3]), network(batch).detach(), atol=1e-4)
    np.testing.assert_allclose(OnnxGraph(model, "it")(batch).detach(), network(batch).detach(), atol=1e-4)


def test_openvino_never_gets_a_batch_that_does_not_fit(tmp_path, monkeypatch):
    """It would corrupt its memory, and crash the process later."""
    calls, call = [], Network.__call__
    monkeypatch.setattr(
        Network, "__call__", lambda self, batch: calls.append((self.device, len(batch))) or call(self, batch)
    )
    fp.Recognizer(write_relabelled(tmp_path / "m.onnx", "fails", 1), spec={}, engine="openvino").embed_crops(CROPS[:3])
    assert {size for device, size in calls if device.startswith("openvino") and size > 1} == set()
    assert ("onnxruntime on CPU", 2) in calls
