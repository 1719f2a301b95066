"""Each stage can be built and called alone, and `Recognizer` is only their front."""

from dataclasses import replace

import numpy as np
import pytest

import faceproof as fp
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.backend import command_line_flags
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.detection.registry import DETECTORS
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.inpainting.completer import Completer
from faceproof.recognition.options import DetectionOptions, RecognizerOptions
from faceproof.recognition.pooling.methods import Pooling
from faceproof.recognition.recognizer import backend_of, build_recognizer
from faceproof.runtime.engines import Engine
from faceproof.runtime.loading import load_model
from tests.support.photos import grace, variant


@pytest.mark.slow
def test_stages_that_are_chained_by_hand_give_the_recognisers_embedding(recognizer):
    landmarks = recognizer.detect(grace())[0].landmarks
    photos = [variant(grace(), 1), fp.Degradation("word", 0.3, "eyes")(grace(), landmarks)]
    model = load_model("dlib", None, Engine())
    aligner = Aligner.from_options(DetectionOptions(), model.spec.alignment)
    crops = [faces[0].crop for faces in aligner.align(photos)]
    inpainted = Completer("c2f-dan-cpu", Engine()).inpaint(crops, aligner.template)
    pooled = Pooling.named("mean", Engine())([FaceTemplate(vector) for vector in model.embed_crops(inpainted)])
    assert (inpainted[1] != crops[1]).any()
    np.testing.assert_allclose(pooled.embedding, fp.Recognizer(complete=True, pool="mean").embed(photos), atol=1e-5)


def test_a_recogniser_has_only_its_documented_members(recognizer):
    documented = "aggregate align complete detect detect_many device embed embed_crops embed_many spec threshold verify"
    assert [name for name in dir(recognizer) if not name.startswith("_")] == documented.split()


def test_options_are_kept_as_given_and_their_flags_spell_robust_out():
    options = RecognizerOptions(robust=True, detection=DetectionOptions(min_face=40, aligned=True))
    backend = backend_of(build_recognizer(options))
    assert backend.options == backend_of(fp.Recognizer(robust=True, min_face=40, aligned=True)).options == options
    assert " ".join(command_line_flags([backend])) == (
        "--model dlib-robust --spotter spotter --detector mtcnn-robust --min-face 40 --min-score 0.9 --aligned"
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda model: fp.Recognizer(model).embed_crops([grace()]),
        lambda model: fp.Recognizer(model).aggregate([grace()]),
        lambda model: fp.Recognizer(model, pool="norm"),
        lambda model: fp.Recognizer(model, spotter="spotter", complete=True),
    ],
    ids=["embed_crops", "aggregate", "pool", "spotter"],
)
def test_all_that_needs_crops_refuses_a_model_of_whole_photos_alike(call):
    with pytest.raises(fp.ModelError, match=r"takes whole photos, and .+ needs a model that takes aligned crops"):
        call(lambda photo: photo[0, 0])


def test_cached_results_are_not_reused_when_a_named_detector_gets_new_weights(monkeypatch):
    def key():
        return FaceFinder("mtcnn-robust", Engine()).settings_key

    before, entry = key(), DETECTORS["mtcnn-robust"]
    assert key() == before
    monkeypatch.setitem(DETECTORS, "mtcnn-robust", replace(entry, weights=replace(entry.weights, sha256="0" * 64)))
    assert key() != before
