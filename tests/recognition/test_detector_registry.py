"""What every detector in the registry must do. A new entry is tested without a change here."""

import pickle

import dlib
import numpy as np
import pytest

import faceproof as fp
from faceproof.geometry.faces import overlap
from faceproof.recognition.detection.finder import FaceFinder
from faceproof.recognition.detection.registry import DETECTORS, DetectorEntry
from faceproof.runtime.catalog import Weights
from faceproof.runtime.engines import Engine
from tests.support.photos import blank, both, grace


@pytest.mark.slow
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_is_listed_finds_the_faces_and_survives_pickling(name, request):
    weights = DETECTORS[name].weights
    if weights.download:
        request.getfixturevalue("model_files")
    (row,) = (row for row in fp.models() if (row["kind"], row["name"]) == ("detector", name))
    assert row["licence"] == weights.licence != ""

    finder = FaceFinder(name, Engine())
    (face,), pair, nothing = finder.find([grace(), both(), blank()])
    assert (len(pair), nothing) == (2, [])
    assert finder.min_score <= face.score <= 1
    (box,) = dlib.get_frontal_face_detector()(grace())
    assert overlap(face.box, np.array([[box.left(), box.top(), box.right(), box.bottom()]]))[0] > 0.5

    left_eye, right_eye, nose, left_mouth, right_mouth = face.landmarks
    assert ((face.box[:2] < face.landmarks) & (face.landmarks < face.box[2:])).all()
    assert max(left_eye[0], left_mouth[0]) < nose[0] < min(right_eye[0], right_mouth[0])
    assert max(left_eye[1], right_eye[1]) < nose[1] < min(left_mouth[1], right_mouth[1])

    ((again,),) = pickle.loads(pickle.dumps(finder)).find([grace()])
    np.testing.assert_allclose(again.landmarks, face.landmarks, atol=1e-3)


def test_a_class_and_an_entry_are_all_that_a_new_detector_needs(recognizer, monkeypatch):
    (face,) = recognizer.detect(grace())

    class Fixed:
        min_score = min_poor_score = min_turned_score = 0.5
        sure_score = None

        def __call__(self, images, min_faces, *, prominent_only):
            return [[face] for _ in images]

    monkeypatch.setitem(DETECTORS, "fixed", DetectorEntry(lambda *_: Fixed(), Weights("built-in", "", "", "MIT")))
    np.testing.assert_array_equal(fp.Recognizer(detector="fixed").align(grace()), recognizer.align(grace()))
    assert "fixed" in [row["name"] for row in fp.models()]
    with pytest.raises(fp.ModelError, match="yunet-robust, fixed"):
        fp.Recognizer(detector="unknown")
