"""The converted networks, against dlib itself and against MTCNN written out in PyTorch."""

import importlib.util
import subprocess
from pathlib import Path

import dlib
import joblib
import numpy as np
import pytest
import torch
from torch.nn import functional

import faceproof as fp
from faceproof.runtime import weights
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.runtime.engines import Engine, Network
from tests.support.photos import eileen, grace
from tests.support.processes import FACEPROOF


def package_file(location):
    package, _, relative = location.partition("/")
    return Path(importlib.util.find_spec(package).origin).parent / relative


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "precision", "distance"),
    [("onnxruntime", "auto", 1e-5), ("openvino", "float32", 1e-5), ("openvino", "auto", 0.04)],
)
def test_embeddings_are_dlibs(engine, precision, distance, recognizer):
    crops = [recognizer.align(photo) for photo in (grace(), eileen())]
    reference = dlib.face_recognition_model_v1(str(package_file(RECOGNIZERS["dlib"].location)))
    expected = np.array([reference.compute_face_descriptor(crop) for crop in crops])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    ours = fp.Recognizer(engine=engine, precision=precision).embed_crops(crops)
    assert np.linalg.norm(ours - expected, axis=1).max() < distance


@pytest.mark.parametrize(
    ("name", "side", "pools"), [("pnet", 31, [2, 0, 0]), ("rnet", 24, [3, 3, 0]), ("onet", 48, [3, 3, 2, 0])]
)
def test_mtcnn_graphs_compute_the_published_layers(name, side, pools):
    arrays = [torch.tensor(array) for array in joblib.load(package_file(f"mtcnn/assets/weights/{name}.lz4"))]
    patch = grace()[None, 50:170:2, 75:195:2][:, :side, :side].copy()
    x = (torch.tensor(patch).permute(0, 3, 1, 2) - 127.5) / 128
    for pool in pools:
        kernel, bias, slope, *arrays = arrays
        x = functional.prelu(functional.conv2d(x, kernel.permute(3, 2, 0, 1), bias), slope.flatten())
        x = functional.max_pool2d(x, pool, 2, ceil_mode=True) if pool else x
    x = x.permute(0, 2, 3, 1)
    if name != "pnet":
        dense, bias, slope, *arrays = arrays
        x = functional.prelu(x.transpose(1, 2).flatten(1) @ dense + bias, slope)
    *regressions, classes = (
        x @ kernel.squeeze() + bias for kernel, bias in zip(arrays[::2], arrays[1::2], strict=True)
    )
    ours = np.moveaxis(Network(name, lambda: weights.mtcnn_graph(name), Engine("onnxruntime"))(patch), 1, -1)
    np.testing.assert_allclose(1 / (1 + np.exp(-ours[..., 0])), classes.softmax(-1)[..., 1], atol=1e-5)
    np.testing.assert_allclose(ours[..., 1:], torch.cat(regressions, -1), atol=1e-5)


def test_a_pickle_with_another_checksum_is_never_loaded(monkeypatch, tmp_path):
    monkeypatch.setenv("FACEPROOF_CACHE", str(tmp_path))
    monkeypatch.setitem(weights._MTCNN_SHA256, "pnet", "0" * 64)
    monkeypatch.setattr(joblib, "load", pytest.fail)
    with pytest.raises(fp.ModelError, match="missing or changed"):
        weights.mtcnn_graph("pnet")


def test_a_conversion_that_was_cut_short_is_replaced(monkeypatch, tmp_path):
    monkeypatch.setenv("FACEPROOF_CACHE", str(tmp_path))
    whole = weights.mtcnn_graph("pnet")
    (cached,) = tmp_path.glob("graphs/*.onnx")
    cached.write_bytes(whole[:999])
    (cached.parent / ".left-by-a-kill.tmp").write_bytes(whole[:99])
    assert weights.mtcnn_graph("pnet") == whole == cached.read_bytes()
    assert not list(tmp_path.glob("graphs/.*.tmp"))


def test_a_cache_that_cannot_be_written_only_costs_time(monkeypatch, tmp_path):
    whole = weights.mtcnn_graph("pnet")
    (tmp_path / "file").touch()
    monkeypatch.setenv("FACEPROOF_CACHE", str(tmp_path / "file"))
    with pytest.warns(fp.FaceproofWarning, match="FACEPROOF_CACHE"):
        assert weights.mtcnn_graph("pnet") == whole


@pytest.mark.slow
def test_two_first_uses_at_once_leave_one_whole_cache(monkeypatch, here):
    monkeypatch.setenv("FACEPROOF_CACHE", "cache")
    runs = [subprocess.Popen([*FACEPROOF, "verify", "grace.png", "both.png"], stdout=subprocess.PIPE) for _ in "ab"]
    assert [run.communicate(timeout=120)[0][:5] for run in runs] == [b"Match"] * 2
    files = [path for path in Path("cache/graphs").iterdir() if path.name != ".lock"]
    assert sorted(path.suffix for path in files) == 4 * [".blob"] + 4 * [".onnx"]
    assert all(path.stem.endswith(weights.file_sha256(path)[:16]) for path in files)


def test_what_openvino_compiled_is_used_again_unless_it_is_damaged(monkeypatch, tmp_path):
    monkeypatch.setenv("FACEPROOF_CACHE", str(tmp_path))
    patches = np.random.default_rng(0).integers(0, 256, (3, 24, 24, 3), np.uint8)

    def output(engine):
        return Network("R-Net", lambda: weights.mtcnn_graph("rnet"), Engine(engine))(patches)

    first = output("openvino")
    np.testing.assert_allclose(first, output("onnxruntime"), atol=1e-4)
    (blob,) = tmp_path.glob("graphs/*.blob")
    with monkeypatch.context() as patch:
        patch.setattr("openvino.Core.compile_model", lambda *_: pytest.fail("It was compiled again."))
        np.testing.assert_array_equal(output("openvino"), first)
    blob.write_bytes(blob.read_bytes()[:-100])
    np.testing.assert_array_equal(output("openvino"), first)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobileface", "mobileface-small"])
def test_a_mobilefacenet_tells_people_apart_and_its_8_bit_form_stays_close(name, model_files, data):
    photos = sorted((data / "london").glob("*_front/00[1-6]_*.jpg"), key=lambda path: path.name)
    exact, rounded = (fp.Recognizer(name, precision=one).embed_many(photos).embeddings for one in ("float32", "auto"))
    assert 0.98 < (exact * rounded).sum(axis=1).min() < 0.9999
    people = np.array([path.name[:3] for path in photos])
    scores, same = exact @ exact.T, people[:, None] == people
    assert scores[same].min() > 0.6 > 0.4 > scores[~same].max()
