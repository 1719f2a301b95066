"""The shipped robust weights."""

import math
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.catalog import SHIPPED
from tests.support.photos import eileen, grace
from tests.test_stored_formats import STORED

OCCLUSIONS = [("mask", 0.55), ("rectangle", 0.1, "nose"), ("word", 0.3, "eyes"), ("confetti", 0.15)]


@pytest.fixture(scope="module")
def robust(own_cache):
    return fp.Recognizer(robust=True)


@pytest.mark.slow
@pytest.mark.parametrize("occlusion", OCCLUSIONS, ids=lambda occlusion: occlusion[0])
def test_occluded_faces_stay_nearer_to_dlibs_clean_embedding(occlusion, robust, recognizer):
    distances = []
    for crop in map(recognizer.align, (grace(), eileen())):
        occluded = [
            fp.Degradation(*occlusion)(crop, recognizer.spec.alignment.landmarks, seed=seed) for seed in range(6)
        ]
        clean = recognizer.embed_crops([crop])[0]
        distances.append([1 - np.mean(one.embed_crops(occluded) @ clean) for one in (recognizer, robust)])
    before, after = np.mean(distances, axis=0)
    assert after < 0.85 * before


@pytest.mark.slow
def test_it_is_clearly_more_accurate_than_the_built_in_model_on_real_masked_faces(data, robust, recognizer):
    built_in, hardened = (fp.evaluate(model, data / "mfr2") for model in (recognizer, robust))
    assert built_in.pairs == hardened.pairs == 848
    standard_error = math.sqrt(sum(result.accuracy * (1 - result.accuracy) for result in (built_in, hardened)) / 848)
    assert hardened.accuracy - built_in.accuracy > 3 * standard_error
    assert hardened.accuracy > 0.9
    assert hardened.eer < 0.7 * built_in.eer


def test_a_gallery_that_dlib_enrolled_knows_its_person_behind_a_mask(here, cli, recognizer):
    write_image("masked.png", fp.Degradation("mask", 0.55)(grace(), recognizer.detect(grace())[0].landmarks))
    shutil.copy(STORED / "gallery-1.db", "old.db")
    lines = cli("identify", "old.db", "masked.png", "eileen.png", "--robust", "--json").lines
    assert [line["faces"][0]["name"] for line in lines] == ["Grace Hopper", None]


@pytest.mark.slow
def test_a_gallery_that_it_began_uses_it_and_refuses_the_plain_model(here, cli):
    cli("gallery", "add", "new.db", "grace.png", "--name", "Grace", "--robust")
    assert "Model dlib-robust" in cli("identify", "new.db", "grace.png").err
    assert "dlib-robust" in cli("identify", "new.db", "grace.png", "--model", "dlib", status=1).err


def test_engines_and_precisions_agree_and_a_mirror_image_changes_nothing(robust, recognizer):
    crop = recognizer.align(grace())
    crops = [crop, fp.Degradation("centred_patch", 0.3, "nose")(crop, recognizer.spec.alignment.landmarks)]
    exact = fp.Recognizer(robust=True, engine="onnxruntime").embed_crops([*crops, crop[:, ::-1]])
    assert np.linalg.norm(robust.embed_crops(crops) - exact[:2], axis=1).max() < 0.04
    np.testing.assert_allclose(exact[0], exact[2], atol=1e-6)
    assert np.linalg.norm(np.subtract(*recognizer.embed_crops([crop, crop[:, ::-1]]))) > 0.04


def test_another_model_gets_the_detector_and_a_warning():
    with pytest.warns(fp.FaceproofWarning, match='leaves "stored" as it is'):
        assert repr(fp.Recognizer(STORED / "trained-1.onnx", robust=True)).endswith("detector='mtcnn-robust')")


@pytest.mark.slow
def test_it_needs_no_pytorch_and_the_default_never_opens_its_weights(here):
    code = """
import sys
opened = []
sys.modules["torch"] = None
sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
import faceproof as fp
for robust in (False, True):
    print(fp.Recognizer(robust=robust).verify("grace.png", "both.png").match, any("-robust" in one for one in opened))
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["True", "False", "True", "True"]


def test_the_files_are_small_and_in_16_bits():
    files = list(SHIPPED.glob("*.onnx"))
    kinds = {one.data_type for file in files for one in onnx.load(file).graph.initializer if len(one.dims) == 4}
    assert kinds == {onnx.TensorProto.FLOAT16}
    assert sum(file.stat().st_size for file in files) < 25e6


@pytest.mark.slow
def test_a_lenient_last_search_finds_more_occluded_faces_and_none_in_noise(robust, recognizer, monkeypatch):
    landmarks = recognizer.detect(grace())[0].landmarks
    occlusions = (fp.Degradation("rectangle", 0.25, "nose"), fp.Degradation("fence", 0.45))
    photos = [occlude(grace(), landmarks, item=item) for occlude in occlusions for item in range(30)]

    def found():
        return sum(map(bool, backend_of(robust).aligner.finder.find(photos, turns=False)))

    lenient = found()
    assert not robust.detect(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    monkeypatch.setattr("faceproof.recognition.detection.mtcnn._LENIENCY", 0)
    assert lenient > found()
