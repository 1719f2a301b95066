"""The detector that --robust puts in the place of `yunet-large`."""

from itertools import pairwise

import cv2
import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.geometry.faces import overlap
from tests.support.photos import both, eileen, grace

HIDDEN = {
    "rectangle": fp.Degradation("rectangle", 0.18, "nose"),
    "only the mouth": fp.Degradation("patch", 0.2, "mouth"),
    "only the left half": lambda photo, landmarks, item: photo[:, : int(landmarks[2, 0])].copy(),
}


@pytest.fixture
def detectors(model_files):
    return [fp.Recognizer(detector=name) for name in ("yunet-large", "yunet-robust")]


def test_a_clear_face_keeps_the_original_landmarks(detectors):
    for photo in (grace(), eileen(), both()):
        plain, robust = ([face.landmarks for face in detector.detect(photo)] for detector in detectors)
        assert len(plain) == len(robust) > 0
        assert np.abs(np.subtract(plain, robust)).max() < 3
    np.testing.assert_array_equal(*(detector.align(eileen()) for detector in detectors))


@pytest.mark.slow
@pytest.mark.parametrize("condition", HIDDEN)
def test_it_places_the_landmarks_of_more_hidden_faces(condition, detectors, data):
    placed = np.zeros(2)
    for item, path in enumerate(sorted((data / "fairface/validation").iterdir())[200:240]):
        photo = fp.read_image(path)
        for face in detectors[0].detect(photo)[:1]:
            hidden = HIDDEN[condition](photo, face.landmarks, item=item)
            for index, found in enumerate(detector.detect(hidden) for detector in detectors):
                errors = [np.linalg.norm(one.landmarks - face.landmarks, axis=1).mean() for one in found]
                placed[index] += min(errors, default=np.inf) < 0.1 * face.area**0.5
    assert placed[1] >= placed[0] + 5


@pytest.mark.slow
def test_it_loses_no_face_of_a_crowd_and_sees_none_in_textures(detectors, data):
    photos = [fp.read_image(path)[::2, ::2] for path in sorted((data / "fairface/validation").iterdir())[:36]]
    crowd = np.vstack([np.hstack(photos[start : start + 6]) for start in range(0, 36, 6)])
    plain, robust = (np.array([face.box for face in detector.detect(crowd)]) for detector in detectors)
    assert len(plain) > 30
    assert all(overlap(box, robust, of_smaller=True).max() > 0.7 for box in plain)
    assert len(robust) <= len(plain) + 3
    assert not any(detectors[1].detect(path) for path in validation_files(data, "textures")[:12])


@pytest.mark.slow
def test_a_face_that_another_touches_is_not_merged_with_it(detectors, data):
    photos = [fp.read_image(path) for path in validation_files(data, "london") if "neutral_front" in str(path)]
    faces, misplaced = [detectors[0].detect(photo)[0] for photo in photos], np.zeros(2)
    for (photo, face), (other, neighbour) in pairwise(zip(photos, faces, strict=True)):
        centre, size = (neighbour.box[:2] + neighbour.box[2:]) / 2, neighbour.box[2:] - neighbour.box[:2]
        head = cv2.ellipse(np.zeros(other.shape[:2], np.uint8), (centre.tolist(), size.tolist(), 0), 1, -1)
        scene = cv2.copyTo(*(np.roll(one, round(0.8 * size[0]), axis=1) for one in (other, head)), photo.copy())
        for index, detector in enumerate(detectors):
            errors = [np.linalg.norm(one.landmarks - face.landmarks, axis=1).mean() for one in detector.detect(scene)]
            misplaced[index] += min(errors, default=np.inf) > 0.1 * face.area**0.5
    assert misplaced[1] <= misplaced[0] + 1 < 8
