import numpy as np
import pytest
import scipy.linalg

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.geometry.alignment import TEMPLATES
from faceproof.recognition.quality import FAULTS, _least_ratio, assess_quality, fault_measures
from tests.support.photos import eileen

TEMPLATE = TEMPLATES["dlib"]
COVERED = list(FAULTS).index("covered")


def drawn_face(skin):
    """Return a crop of this colour with white eyes, teeth and a highlight on the nose."""
    crop = np.full((150, 150, 3), skin, np.uint8)
    crop[42:48, 40:56] = crop[42:48, 94:110] = crop[100:110, 56:94] = 220
    crop[55:78, 68:82] += 30
    return crop


def test_eyes_teeth_and_highlights_are_no_occlusion_on_any_skin_but_a_mask_is():
    for skin in ((220, 180, 160), (170, 120, 90), (90, 55, 40)):
        bare = drawn_face(skin)
        masked = bare.copy()
        masked[80:] = (130, 170, 210)
        measures = [fault_measures(crop, TEMPLATE, None)[COVERED] for crop in (bare, masked)]
        assert measures[0] < 0.35
        assert measures[1] > 1


def test_a_stop_less_light_keeps_the_score(recognizer):
    crop = recognizer.align(eileen())
    darker = fp.Degradation("underexposure", 1)(crop, TEMPLATE.landmarks)
    scores = [assess_quality(one, TEMPLATE, None).score for one in (crop, darker)]
    assert scores[1] == pytest.approx(scores[0], abs=0.03)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_plain_crop_has_a_score(level):
    assert 0 < assess_quality(np.full((150, 150, 3), level, np.uint8), TEMPLATE, None).score < 0.5


def test_the_least_ratio_is_the_smallest_generalised_eigenvalue():
    for factors in np.random.default_rng(0).normal(size=(20, 2, 2, 5)):
        fine, coarse = (factor @ factor.T for factor in factors)
        ratio = _least_ratio(*(matrix[np.triu_indices(2)] for matrix in (fine, coarse)))
        assert ratio == pytest.approx(scipy.linalg.eigvalsh(fine, coarse)[0])


@pytest.mark.slow
@pytest.mark.parametrize("detector", ["mtcnn", "yunet"])
def test_studio_fronts_score_high_and_profiles_look_turned(detector, data, model_files):
    recognizer, photos = fp.Recognizer(detector=detector), validation_files(data, "london")

    def assessed(view):
        for path in [path for path in photos if path.parent.name == view][:10]:
            photo = fp.read_image(path)
            yield assess_quality(recognizer.align(photo), TEMPLATE, recognizer.detect(photo)[0])

    assert min(quality.score for quality in assessed("smiling_front")) > 0.8
    # MTCNN puts the landmarks of a few profiles as if they were three-quarter views.
    assert sum(quality.fault == "turned" and quality.score < 0.4 for quality in assessed("smiling_left_profile")) >= 7
