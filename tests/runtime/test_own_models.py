import io
import os
import shutil
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import faceproof as fp
from tests.support.models import expected, features, graph_model, projection, write_onnx, write_pooling, write_yunet
from tests.support.photos import blank, both, eileen, grace, variant


@pytest.fixture
def crop(recognizer):
    return recognizer.align(grace(), template="arcface")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(
    "signature",
    [
        {},
        {"output_batch": 1},  # InsightFace
        {"scales": True},  # old MXNet exports
        {"norm_output": True},  # AdaFace
        {"batch": 1},
        {"batch": 4},
        {"nhwc": True},
        {"half": True},
        {"external": True},
    ],
    ids=str,
)
def test_onnx_files_follow_the_announced_convention(signature, engine, crop, tmp_path, capfd):
    with pytest.warns(fp.FaceproofWarning, match="InsightFace convention is assumed: 112 px, arcface template, RGB"):
        recognizer = fp.Recognizer(write_onnx(tmp_path / "m.onnx", **signature), engine=engine)
    crops = [np.roll(crop, shift, axis=0) for shift in range(6)]
    np.testing.assert_allclose(recognizer.embed_crops(crops), [expected(one) for one in crops], atol=2e-3)
    assert capfd.readouterr().err == ""


def test_the_spec_is_layered_metadata_then_file_then_argument(crop, tmp_path):
    path = write_onnx(tmp_path / "m.onnx", metadata='channel_order = "bgr"\nmean = 100\nsource = "os:abort"')
    np.testing.assert_allclose(fp.Recognizer(path).embed(grace()), expected(crop, bgr=True, mean=100), atol=1e-4)
    (tmp_path / "m.toml").write_bytes(b"\xef\xbb\xbfmean = 50\r\n")
    np.testing.assert_allclose(fp.Recognizer(path).embed(grace()), expected(crop, bgr=True, mean=50), atol=1e-4)
    overridden = fp.Recognizer(path, spec={"channel_order": "RGB"})
    np.testing.assert_allclose(overridden.embed(grace()), expected(crop, mean=50), atol=1e-4)


def test_a_saved_spec_moves_with_its_model_and_keeps_the_users_comments(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/m.toml").write_text("# trained in May\nmean = 50\n")
    spec = fp.Recognizer(write_onnx(tmp_path / "old/m.onnx")).spec
    spec.save(tmp_path / "old/m.toml")
    (tmp_path / "old").rename(tmp_path / "new")
    assert fp.Recognizer(tmp_path / "new/m.toml").spec.fingerprint == spec.fingerprint
    assert "# trained in May" in (tmp_path / "new/m.toml").read_text()


def test_a_spec_is_not_saved_over_another_file_nor_used_for_other_weights(tmp_path):
    spec = fp.Recognizer(write_onnx(tmp_path / "m.onnx"), spec={}).spec
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    with pytest.raises(fp.OutputError, match="is not a spec"):
        spec.save(tmp_path / "pyproject.toml")
    spec.save(tmp_path / "m.toml")
    with pytest.raises(fp.OutputError, match="sets another `channel_order`"):
        fp.Recognizer(tmp_path / "m.onnx", spec={"channel_order": "bgr"}).spec.save(tmp_path / "m.toml")
    with pytest.raises(fp.ModelError, match="written for other weights"):
        fp.Recognizer(write_onnx(tmp_path / "m.onnx", seed=1))


@pytest.mark.parametrize("change", [{"channel_order": "bgr"}, {"template": "arcface"}, {"std": 128}])
def test_other_preprocessing_voids_the_calibration(change):
    with pytest.raises(fp.CalibrationError, match="not calibrated"):
        fp.Recognizer(spec=change).threshold()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('chanel_order = "bgr"', r"unknown key `chanel_order` \(did you mean `channel_order`"),
        ('channel_order = "grb"', "`channel_order`: Input should be 'rgb' or 'bgr'"),
        ('template = "mine"', "`template`: must be one of arcface"),
        ("template = [[1, 2]]", "`template"),
        ("std = 0", "`std`: Input should be greater than 0"),
        ("mean = nan", "`mean`.*finite"),
        ("size = 160", "size = 160, but its graph needs 112"),
        ("size = [112, 96]", r"size = \[112, 96\], but its graph needs 112"),
        ("size = [112, 8]", r"`size`: must be a number of pixels from 16 to 2048, or \[height, width\]"),
        ("size = [3, 112, 112]", "`size`: must be"),
        ('detector = "gone.onnx"', r"names the detector .*gone\.onnx, which is missing"),
        ('detector = "os:abort"', "names code as its detector"),
        ('detector = "code.py:detect"', "names code as its detector"),
        ("format = 2", "format 2.*Upgrade"),
        ("size = ", "not valid TOML"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "larger than 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_spec_is_named(text, cause, tmp_path):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(fp.ModelError, match=cause):
        fp.Recognizer(write_onnx(tmp_path / "m.onnx"))


@pytest.mark.parametrize(
    ("operator", "shape", "cause"),
    [
        ("Relu", ["N", 3, 112, 112], "output of shape"),
        ("Relu", ["N", 768], "takes input of shape"),
        ("Relu", ["N", 1, 128, 128], "takes input of shape"),
        ("NoSuchOperator", ["N", 3, 112, 112], "cannot be loaded.*NoSuchOperator"),
    ],
)
def test_a_graph_that_is_no_recognizer_is_named(operator, shape, cause, tmp_path):
    source, target = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in "xy")
    onnx.save(graph_model([helper.make_node(operator, ["x"], ["y"])], source, target, {}), tmp_path / "m.onnx")
    with pytest.raises(fp.ModelError, match=cause):
        fp.Recognizer(tmp_path / "m.onnx", spec={}).embed(grace())


def zipped(name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, "content")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", b"", "is not an ONNX model: it is empty"),
        ("m.onnx", b"text", "is not an ONNX model, or it is cut off"),
        ("m.onnx", b"\n\n<!DOCTYPE html><html>", "is not an ONNX model, but a web page"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", ".*git lfs pull"),
        ("buffalo_l.zip", zipped("w600k_r50.onnx"), ".*Unpack it"),
        ("buffalo_l.zip", zipped("w600k_r50.onnx")[:50], ".*zip archive.*cut off"),
        ("m.pt", zipped("m/data.pkl"), ".*PyTorch file. Export it"),
        ("m.espdl", b"EDL2", "is cut off, or is not the file of mobileface.*FACEPROOF_MODELS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_model_file_is_named_and_left_as_it_is(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(fp.ModelError, match=f"{name} {cause}"):
        fp.Recognizer(tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


def test_a_file_that_is_cut_off_at_any_byte_is_named(tmp_path):
    whole = write_pooling(tmp_path / "m.onnx", (16, 16), 8).read_bytes()
    for length in (*range(300), *range(len(whole) - 300, len(whole))):  # The weights lie between these.
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        with pytest.raises(fp.ModelError, match=r"m\.onnx is not an ONNX model"):
            fp.Recognizer(tmp_path / "m.onnx")


def test_external_weights_that_are_cut_off_or_missing_are_named(tmp_path):
    write_onnx(tmp_path / "m.onnx", external=True)
    os.truncate(tmp_path / "weights.data", (tmp_path / "weights.data").stat().st_size - 1)
    with pytest.raises(fp.ModelError, match=r"weights\.data, which is cut off"):
        fp.Recognizer(tmp_path / "m.onnx")
    (tmp_path / "weights.data").unlink()
    with pytest.raises(fp.ModelError, match=r"weights\.data, which is not beside it"):
        fp.Recognizer(tmp_path / "m.onnx")


def test_a_detector_is_no_model(tmp_path):
    with pytest.raises(fp.ModelError, match=r"m\.onnx is a face detector.*--detector"):
        fp.Recognizer(write_yunet(tmp_path / "m.onnx"))


def test_the_makers_own_file_is_the_named_model(model_files, tmp_path):
    file = shutil.copy(model_files / "human_face_feat_mfn_s8_v1.espdl", tmp_path / "small.espdl")
    by_path, by_name = (fp.Recognizer(model).spec for model in (file, "mobileface-small"))
    assert by_path == by_name.model_copy(update={"source": str(file)})
    by_path.model_copy(update={"name": "site"}).save(by_path.default_file)
    assert fp.Recognizer(file).spec.name == "site"


def test_a_pytorch_module_runs_in_evaluation_mode_and_is_left_as_it_was(crop):
    linear = torch.nn.Linear(147, 32, bias=False)
    linear.weight.data = torch.tensor(projection().T)
    module = torch.nn.Sequential(torch.nn.AvgPool2d(16), torch.nn.Flatten(), torch.nn.Dropout(), linear)
    with pytest.warns(fp.FaceproofWarning, match="InsightFace convention"):
        recognizer = fp.Recognizer(module)
    np.testing.assert_allclose(recognizer.embed(grace()), expected(crop), atol=1e-4)
    assert module[2].training


def test_a_function_with_a_spec_gets_batches_of_scaled_crops(crop):
    recognizer = fp.Recognizer(features, spec={"channel_order": "bgr"})
    np.testing.assert_allclose(recognizer.embed(grace()), expected(crop, bgr=True), atol=1e-4)


def test_a_whole_pipeline_gets_photos_and_its_faults_stay_with_one_photo():
    def pipeline(photo):
        if photo.shape == both().shape:
            raise IndexError("two faces")
        return None if photo.shape == eileen().shape else photo.mean(axis=(0, 1))

    table = fp.Recognizer(pipeline).embed_many([eileen(), both(), grace(), blank()])
    colour = grace().mean(axis=(0, 1))
    np.testing.assert_allclose(table.embeddings, [colour / np.linalg.norm(colour)], atol=1e-6)
    assert [isinstance(failure.error, fp.NoFaceError) for failure in table.failed] == [True, False, True]
    assert "IndexError: two faces" in str(table.failed[1].error)


@pytest.mark.slow
def test_a_users_detector_decides_where_the_faces_are(recognizer):
    lead, other = recognizer.detect(both())
    for form in (other, {"box": other.box, "landmarks": other.landmarks.tolist()}, (other.box, other.landmarks, 0.5)):
        assert fp.Recognizer(detector=lambda _, face=form: [face]).embed(both()) @ recognizer.embed(eileen()) > 0.98
    assert fp.Recognizer(detector=lambda _: [other, lead]).detect(both())[0].box.tolist() == lead.box.tolist()
    with pytest.raises(fp.ModelError, match="must return a list"):
        fp.Recognizer(detector=lambda _: [[1, 2, 3, 4]]).detect(both())


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["my_system:embed", "my_system.py:embed"])
def test_code_named_by_text_is_found_in_the_current_folder_and_by_workers(reference, here, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "my_system", raising=False)
    Path("my_system.py").write_text(
        "import os, threading\nlock = threading.Lock()\n"
        "def embed(photo):\n    with lock:\n        return [1, os.getpid()]"
    )
    with warnings.catch_warnings(action="error", category=fp.FaceproofWarning):
        table = fp.Recognizer(reference, workers=2).embed_many([variant(grace(), 0)] * 40)
    assert len(table) == 40
    assert not np.allclose(table.embeddings[0, 0], fp.Recognizer(reference).embed(grace())[0], rtol=1e-7, atol=0)
    with pytest.raises(fp.ModelError, match="has no attribute 'other'"):
        fp.Recognizer("my_system:other")
