"""The Basel formats, on files made here from their descriptions: no real model may be passed around."""

import json

import h5py
import numpy as np
import pytest

import faceproof as fp
from faceproof.synth.model_loading import load_model

POINTS = np.array([(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)], np.float32)
BASIS = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 3)))[0]
VARIANCES = np.array([0.09, 0.04, 0.01])


def write_model(path, minor=9, groups=("shape", "color", "expression")):
    means = {"shape": POINTS.ravel(), "color": np.full(12, 0.5), "expression": np.full(12, 2.0)}
    with h5py.File(path, "w") as file:
        for group in groups:
            file[f"{group}/model/mean"], file[f"{group}/model/pcaVariance"] = means[group], VARIANCES
            file[f"{group}/model/pcaBasis"] = BASIS if minor == 9 else BASIS * np.sqrt(VARIANCES)
            file[f"{group}/representer/points"] = POINTS.T
            file[f"{group}/representer/cells"] = np.array([(0, 1, 2), (0, 2, 3)]).T
            if minor:
                file[f"{group}/version/majorVersion"], file[f"{group}/version/minorVersion"] = 0, minor
        file["metadata/landmarks/json"] = json.dumps([{"id": "center.nose.tip", "coordinates": [49, 51, 0]}])
    return str(path)


@pytest.mark.parametrize("minor", [9, 8, None])
def test_every_version_gives_the_same_instances(minor, tmp_path):
    model, coefficients = load_model(write_model(tmp_path / "m.h5", minor)), np.array([1, -2, 0.5])
    expected = POINTS + (BASIS @ (np.sqrt(VARIANCES) * coefficients)).reshape(4, 3)
    assert model.shape.instance(coefficients) == pytest.approx(expected, abs=1e-4)
    assert model.landmarks == {"center.nose.tip": 2}


def test_a_basel_model_renders_with_the_mean_of_its_expression(tmp_path):
    face = fp.GeneratedFaces(model=write_model(tmp_path / "m.h5"), grid={}, people={"spread": 0})[0]
    assert face.depth[113, 113] == pytest.approx(998, abs=0.01)


def test_a_missing_group_and_other_files_are_named(tmp_path):
    with pytest.raises(fp.ModelError, match="group `color` is missing"):
        fp.GeneratedFaces(model=write_model(tmp_path / "m.h5", groups=["shape"]))
    with pytest.raises(fp.ModelError, match="cannot be read as a Basel Face Model"):
        fp.GeneratedFaces(model=__file__)
    with pytest.raises(fp.ConfigError, match=r"`people\.age` applies only to the built-in model"):
        fp.GeneratedFaces(model=write_model(tmp_path / "whole.h5"), people={"age": 50})


def test_the_layouts_files_agree_and_serve_as_a_prior(tmp_path):
    fp.generate(out=tmp_path / "run", identities=1, per_identity=2, layout="basel", camera={"x": 7, "y": -4})
    faces = fp.GeneratedFaces(tmp_path / "run")
    rps = json.loads((tmp_path / "run/rps/0/0_1.rps").read_text())
    row = np.loadtxt(tmp_path / "run/csv/0/0_1.csv", delimiter=",")
    assert row[:3] == pytest.approx(np.radians([faces[1].row[name] for name in ("yaw", "pitch", "roll")]))
    assert row[11:-27].tolist() == [value for part in ("shape", "color", "expression") for value in rps["momo"][part]]
    assert row[-27:].reshape(9, 3).tolist() == rps["environmentMap"]["coefficients"]
    assert (fp.read_image(tmp_path / "run/img/0/0_1.png") == faces[1].image).all()
    nose = next(line for line in (tmp_path / "run/tlms/0/0_1.tlms").read_text().splitlines() if "nose.tip" in line)
    assert [float(cell) for cell in nose.split()[1:]] == pytest.approx([1, *faces[1].landmarks[2] + 0.5], abs=1e-3)

    lit = fp.GeneratedFaces(identities=1, per_identity=20, light={"folder": tmp_path / "run/rps/0"})
    lights = {face.row["harmonics"] for face in lit}
    assert len(lights) == 2
    assert any(np.allclose(json.loads(light), row[-27:], atol=1e-4) for light in lights)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "each", "first"), [("example_config_random", 10, "0_0"), ("example_config_controlled", 3, "0_1")]
)
def test_the_original_configurations_run_as_they_are(name, each, first, data, cli, tmp_path):
    config = data / "generator-configs" / f"{name}.json"
    run = cli("generate", config, "--identities", 1, "--layout", "basel", "--out", tmp_path, "--json")
    assert run.json["images"] == each
    assert "built-in head model is used" in run.err
    assert (tmp_path / f"img/0/{first}_depth.png").exists()
    assert len((tmp_path / f"tlms/0/{first}.tlms").read_text().splitlines()) == 19


@pytest.mark.parametrize(
    ("word", "yaws"), [("inclusive", [0, 10, 20]), ("not-inclusive", [0, 10]), ("exclusive", [0, 10])]
)
@pytest.mark.filterwarnings("ignore::faceproof.FaceproofWarning")
def test_a_range_ends_as_its_type_says_whatever_its_comments(word, yaws, data, tmp_path):
    config = json.loads((data / "generator-configs/example_config_controlled.json").read_text())
    config["pose-range"]["yaw-range"] = {"start": 0, "end": 20, "step": 10, "type": word, "__comment-12": "Degrees"}
    (tmp_path / "c.json").write_text(json.dumps(config | {"__comment-1": ["Any", "value"]}), encoding="utf-16")
    assert list(fp.GeneratedFaces(tmp_path / "c.json").config.grid.yaw) == yaws


def test_a_wrong_key_in_an_original_configuration_is_named(data, tmp_path):
    text = (data / "generator-configs/example_config_random.json").read_text()
    (tmp_path / "c.json").write_text(text.replace('"yaw-distribution"', '"jaw-distribution"'))
    with pytest.raises(fp.ConfigError, match="did you mean `yaw-distribution`"):
        fp.GeneratedFaces(tmp_path / "c.json")
