"""`export_model` writes a plain ONNX file that stands in for its original."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import faceproof as fp
from tests.support.models import write_onnx
from tests.support.photos import grace


def run_alone(file, batch):
    session = onnxruntime.InferenceSession(str(file))
    (features,) = session.run(None, {session.get_inputs()[0].name: batch})
    return features / np.linalg.norm(features, axis=1, keepdims=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dlib", "dlib-robust", "mobileface", "mobileface-robust", "mobileface-small"])
def test_an_export_has_the_embeddings_detector_thresholds_and_galleries_of_its_original(name, here, cli, request):
    if name.startswith("mobileface"):
        request.getfixturevalue("model_files")
    assert cli("models", name, "--export", "out.onnx", "--json").json["out"] == "out.onnx"
    onnx.checker.check_model("out.onnx", full_check=True)
    original, exported = (fp.Recognizer(model, engine="onnxruntime") for model in (name, "out.onnx"))
    np.testing.assert_allclose(exported.embed(grace()), original.embed(grace()), atol=1e-6)
    for key in ("name", "licence", "detector", "figures"):
        assert getattr(exported.spec, key) == getattr(original.spec, key)
    thresholds = [one.spec.calibration and one.spec.calibration.threshold for one in (exported, original)]
    assert thresholds[0] == thresholds[1]
    with fp.Gallery("staff.db", original) as gallery:
        gallery.add("Grace", "grace.png")
    found = cli("identify", "staff.db", "grace.png", "--model", "out.onnx", "--threshold", 0.99, "--json")
    assert found.json["faces"][0]["name"] == "Grace"

    spec, crop = original.spec, original.align(grace())
    if not spec.mirror:
        batch = np.float32((np.stack([crop] * 3) - spec.mean) / spec.std).transpose(0, 3, 1, 2)
        np.testing.assert_allclose(run_alone("out.onnx", batch), original.embed_crops([crop] * 3), atol=1e-5)


def test_an_export_is_not_taken_for_a_hardened_model(here):
    fp.export_model(write_onnx(here / "mine.onnx"), "out.onnx", spec={})
    with pytest.warns(fp.FaceproofWarning, match='--robust leaves "mine" as it is'):
        fp.Recognizer("out.onnx", robust=True)


def test_an_export_holds_external_weights_and_the_given_spec_and_takes_any_batch(here):
    source = write_onnx(here / "mine.onnx", batch=1, external=True)
    batch = np.random.default_rng(0).random((3, 3, 112, 112), np.float32)
    singly = np.concatenate([run_alone(source, crop[None]) for crop in batch])
    fp.export_model(source, "out.onnx", spec={"channel_order": "bgr"})
    Path("weights.data").unlink()
    np.testing.assert_allclose(run_alone("out.onnx", batch), singly, atol=1e-5)
    assert fp.model_spec("out.onnx").channel_order == "bgr"


def test_an_export_replaces_nothing_but_itself(here):
    source = write_onnx(here / "mine.onnx", metadata="size = 112")
    write_onnx(here / "other.onnx", seed=1)
    Path("notes.onnx").write_text("notes")
    fp.export_model(source, "out.onnx")
    before = {file: file.read_bytes() for file in here.iterdir()}
    fp.export_model(source, "out.onnx")
    for taken in ("mine.onnx", "other.onnx", "notes.onnx", "out.onnx", "grace.png"):
        with pytest.raises(fp.OutputError, match=rf"{taken} (exists|must end in \.onnx)"):
            fp.export_model(source, taken, spec={"mean": 0})
    assert {file: file.read_bytes() for file in here.iterdir()} == before

    Path("out.toml").write_text("mean = 0")
    with pytest.warns(fp.FaceproofWarning, match=r"out\.toml overrides"):
        fp.export_model(source, "out.onnx")


def test_code_and_detectors_cannot_be_exported(here, cli):
    assert "is code" in cli("models", "numpy:ravel", "--export", "out.onnx", status=1).err
    assert "no recogniser" in cli("models", "yunet", "--export", "out.onnx", status=2).err
    assert "Name a MODEL" in cli("models", "--export", "out.onnx", status=2).err
    assert not Path("out.onnx").exists()
