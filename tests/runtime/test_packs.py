"""InsightFace's packs as models, and the detector that a spec names."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.runtime import onnx_files
from faceproof.runtime.convert import espdl
from faceproof.runtime.engines import Engine
from faceproof.runtime.loading import load_model
from tests.support.models import write_onnx, write_pooling, write_yunet
from tests.support.photos import grace
from tests.test_stored_formats import STORED


def write_pack(folder, recognizer=write_onnx, detector=write_yunet):
    """The files have the signatures of buffalo_l's and of inswapper, under names that say nothing."""
    folder.mkdir(parents=True)
    write_pooling(folder / "a.onnx", (192, 192), 212)
    write_pooling(folder / "b.onnx", (96, 96), 3)
    write_pooling(folder / "c.onnx", (128, 128), inputs=2)
    (folder / "._d.onnx").write_bytes(b"\0\5\26\7")
    for name, write in (("d.onnx", recognizer), ("e.onnx", detector)):
        if write:
            write(folder / name)
    return folder


def spec_of(model):
    with warnings.catch_warnings(action="error"):
        return load_model(model, None, Engine()).spec


@pytest.mark.parametrize("inside", ["", "antelope"])
def test_the_graphs_say_which_file_is_which_and_only_the_recogniser_is_hashed(inside, tmp_path, monkeypatch):
    folder, hashed = write_pack(tmp_path / "antelope" / inside), []
    monkeypatch.setattr(onnx_files, "file_sha256", lambda path: hashed.append(path.name) or "0" * 64)
    spec = spec_of(f"{tmp_path}/antelope/")
    assert (spec.name, spec.source, spec.detector) == ("antelope", str(folder / "d.onnx"), str(folder / "e.onnx"))
    assert hashed == ["d.onnx"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda pack: (pack / "d.onnx").unlink(), "pack holds no recogniser, only a.onnx, b.onnx, c.onnx, e.onnx"),
        (
            lambda pack: write_onnx(pack / "f.onnx"),
            "2 recognisers: d.onnx, f.onnx.*--model .*d.onnx --detector .*e.onnx",
        ),
        (
            lambda pack: write_yunet(pack / "f.onnx"),
            "2 detectors: e.onnx, f.onnx.*--model .*d.onnx --detector .*e.onnx",
        ),
        (lambda pack: (pack / "e.onnx").write_bytes((pack / "e.onnx").read_bytes()[:999]), "e.onnx is not.*cut off"),
        (lambda pack: [path.rename(path.with_suffix(".jpg")) for path in pack.iterdir()], "without ONNX files"),
        (lambda pack: (pack / "manifest.json").write_text('{"manifest_v'), "manifest.json is not valid JSON"),
        (lambda pack: (pack / "manifest.json").write_text('{"manifest_version": 2}'), "manifest.json is not.*`tasks`"),
    ],
)
def test_a_folder_that_is_no_whole_pack_is_named(change, cause, tmp_path):
    change(write_pack(tmp_path / "pack"))
    with pytest.raises(fp.ModelError, match=cause):
        fp.Recognizer(tmp_path / "pack")


def test_a_folder_of_packs_points_to_one_and_a_pack_without_a_detector_gets_mtcnn(tmp_path):
    write_pack(tmp_path / "pack", detector=None)
    with pytest.raises(fp.ModelError, match=r"Did you mean .*pack\?"):
        fp.Recognizer(tmp_path)
    with pytest.warns(fp.FaceproofWarning, match="holds no detector"):
        assert repr(fp.Recognizer(tmp_path / "pack")) == "Recognizer('pack', detector='mtcnn')"


def test_a_name_comes_before_a_folder(here):
    write_pack(here / "dlib")
    assert (spec_of("dlib").source, spec_of("./dlib").source) == ("dlib", str(here / "dlib/d.onnx"))


def test_a_manifest_chooses_the_files_and_the_scaling(tmp_path):
    pack = write_pack(tmp_path / "raccoon")
    write_onnx(pack / "f.onnx", seed=1)

    def write_manifest(**recognition):
        tasks = {"detection": {"file": "e.onnx"}, "recognition": {"file": "f.onnx", **recognition}}
        (pack / "manifest.json").write_text(json.dumps({"manifest_version": 2, "model_id": "r", "tasks": tasks}))

    for preprocessing, scaling in (("embedded", (0, 1)), ({"mean": 100, "std": 50}, (100, 50))):
        write_manifest(preprocessing=preprocessing)
        spec = spec_of(pack)
        assert (Path(spec.source).name, Path(spec.detector).name) == ("f.onnx", "e.onnx")
        assert (spec.mean[0], spec.std[0]) == scaling
    write_manifest(sha256="0" * 64)
    with pytest.raises(fp.ModelError, match=r"f\.onnx does not have the SHA-256"):
        spec_of(pack)


def test_a_specs_detector_lies_relative_to_the_file_that_names_it(tmp_path):
    (tmp_path / "specs").mkdir()
    model = write_onnx(tmp_path / "m.onnx", metadata='detector = "inside.onnx"')
    assert spec_of(model).detector == str(tmp_path / "inside.onnx")
    (tmp_path / "m.toml").write_text('detector = "./yunet"')
    spec_of(model).save(tmp_path / "m.toml")
    assert spec_of(model).detector == str(tmp_path / "yunet")
    (tmp_path / "specs/site.toml").write_text('source = "../m.onnx"\ndetector = "own.onnx"')
    assert spec_of(tmp_path / "specs/site.toml").detector == str(tmp_path / "specs/own.onnx")
    (tmp_path / "specs/site.toml").write_text('source = "../m.onnx"\ndetector = "yunet"')
    assert spec_of(tmp_path / "specs/site.toml").detector == "yunet"


@pytest.fixture
def people(data, here):
    for person in sorted(path for path in (data / "lfw").rglob("Ab*") if path.is_dir())[:10]:
        shutil.copytree(person, here / "people" / person.name)
    return "people"


@pytest.mark.slow
def test_a_real_pack_is_its_two_files_and_keeps_its_calibration_when_it_moves(model_files, people, here, cli):
    graph = espdl.build((model_files / "human_face_feat_mbf_s8_v1.espdl").read_bytes())
    scrfd = model_files / "scrfd_2.5g_bnkps.onnx"
    write_pack(here / "old", lambda path: path.write_bytes(graph), lambda path: shutil.copy(scrfd, path))
    named = fp.Recognizer("mobileface", detector=scrfd, engine="onnxruntime")
    np.testing.assert_allclose(
        fp.Recognizer("old", engine="onnxruntime").embed(grace()), named.embed(grace()), atol=1e-5
    )

    assert "--detector" not in cli("calibrate", people, "--model", "old", "--workers", 1).out
    Path("old").rename("new")
    with warnings.catch_warnings(action="error"):
        assert fp.Recognizer("new").threshold(0.2) == fp.Recognizer("new", detector=scrfd).threshold(0.2)
    shutil.copy(STORED / "detector-1.onnx", "new/e.onnx")
    with pytest.warns(fp.FaceproofWarning, match="was calibrated with the detector"):
        fp.Recognizer("new").threshold(0.2)


@pytest.mark.slow
def test_calibrate_records_the_detector_so_that_the_spec_alone_gives_the_stack(people, cli):
    cli("calibrate", people, "--detector", "mtcnn-robust", "--out", "site.toml", "--workers", 1)
    with warnings.catch_warnings(action="error"):
        recognizer = fp.Recognizer("site.toml")
        recognizer.threshold(0.2)
    assert repr(recognizer) == "Recognizer('dlib', detector='mtcnn-robust')"
    cli("calibrate", people, "--model", "site.toml", "--detector", "mtcnn", "--out", "site.toml", "--workers", 1)
    assert fp.Recognizer("site.toml").spec.detector == "mtcnn"
