from pathlib import Path

import numpy as np
import onnx
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.runtime.detector_files import MTCNN_NETWORKS, merge_networks
from faceproof.runtime.weights import mtcnn_graph
from tests.support.photos import both, grace


def test_the_second_pass_and_its_mirror_image_leave_a_clean_faces_landmarks_in_place(tmp_path, recognizer):
    onnx.save(
        merge_networks({name: onnx.load_from_string(mtcnn_graph(name)) for name in MTCNN_NETWORKS}),
        tmp_path / "same.onnx",
    )
    refined = fp.Recognizer(detector=tmp_path / "same.onnx").detect(both())
    for face, plain in zip(refined, recognizer.detect(both()), strict=True):
        assert np.abs(face.landmarks - plain.landmarks).max() < 0.05 * face.area**0.5
        assert np.abs(face.box - plain.box).max() < 0.1 * face.area**0.5


@pytest.mark.slow
def test_a_detector_learns_to_place_the_landmarks_of_occluded_faces(lab, cli):
    rng = np.random.default_rng(0)
    for number in range(10):
        write_image(f"walls/{number}.png", rng.integers(0, 256, (12, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1))
    Path("walls/cut.png").write_bytes(Path("walls/0.png").read_bytes()[:200])
    settings = [
        "synthetic.identities=50",
        "synthetic.per_identity=1",
        "batch=8",
        "validation.times=1",
        "augment.degradations=cloth",
    ]
    train = [
        "train",
        "detector",
        "--data",
        "synthetic",
        "--out",
        "run",
        "--steps",
        40,
        *(f"--set={one}" for one in settings),
    ]
    assert "pictures without people" in cli(*train, status=1).err
    made = cli(*train, "--set", "backgrounds=walls", "--set", 'freeze=["pnet"]', "--json").json
    assert [Path(one["path"]).name for one in made["failed"]] == ["cut.png"]
    assert made["figures"]["landmark_error"] < 0.95 * made["figures_before"]["landmark_error"]
    assert made["figures"]["pnet_faces_found"] == made["figures_before"]["pnet_faces_found"]
    assert len(fp.Recognizer(detector=made["model"]).detect(grace())) == 1


def test_a_file_that_is_no_detector_is_named(tmp_path):
    with pytest.raises(fp.ModelError, match="is not a detector"):
        fp.Recognizer(detector=Path(__file__).parents[1] / "stored/trained-1.onnx")


@pytest.mark.slow
def test_the_shipped_detector_places_occluded_landmarks_better_than_mtcnn(recognizer):
    face, robust = recognizer.detect(grace())[0], fp.Recognizer(detector="mtcnn-robust")
    occlusions = (fp.Degradation("cloth", 0.8), fp.Degradation("rectangle", 0.15, "nose"))
    photos = [occlusion(grace(), face.landmarks, item=item) for occlusion in occlusions for item in range(6)]
    plain, improved = (
        np.mean([np.abs(own[0].landmarks - face.landmarks).mean() if own else 50 for own in map(one.detect, photos)])
        for one in (recognizer, robust)
    )
    assert improved < 0.7 * plain


@pytest.mark.slow
def test_yunet_learns_to_place_the_landmarks_of_occluded_faces(lab, model_files):
    rng = np.random.default_rng(0)
    for number in range(10):
        write_image(f"walls/{number}.png", rng.integers(0, 256, (12, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1))
    settings = {"synthetic": {"identities": 50, "per_identity": 1}, "batch": 8, "validation": {"times": 1}}
    settings |= {"backgrounds": "walls", "augment": {"degraded": 1, "degradations": "cloth"}}
    made = fp.train("yunet-robust", data="synthetic", out="run", steps=40, **settings)
    assert made.figures["landmark_error"] < 0.95 * made.figures_before["landmark_error"]
    (face,), (original,) = (fp.Recognizer(detector=one).detect(grace()) for one in (made.model, "yunet-large"))
    assert 0 < np.abs(face.landmarks - original.landmarks).max() < 0.1 * face.area**0.5


@pytest.mark.parametrize(
    ("recipe", "setting", "message"),
    [("detector", "cut_off=0.1", "only YuNet"), ("yunet-robust", 'freeze=["pnet"]', "no parts to `freeze`")],
)
def test_a_key_of_the_other_detector_is_refused(recipe, setting, message, lab, cli):
    assert message in cli("train", recipe, "--data", "synthetic", "--out", "run", "--set", setting, status=2).err
