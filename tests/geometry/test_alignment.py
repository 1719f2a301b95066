import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import transform

from faceproof import Face, UsageError
from faceproof.geometry.alignment import TEMPLATES, align, alignment_matrix, similarity_transform, warp
from faceproof.geometry.faces import by_prominence, unrotate_face
from tests.support.photos import grace

LANDMARKS = np.array([[110.0, 96], [153, 94], [134, 118], [115, 138], [150, 137]])


@given(st.integers(0, 10**6), st.integers(2, 8), st.booleans())
def test_the_transform_is_scikit_images_umeyama(seed, count, mirrored):
    rng = np.random.default_rng(seed)
    source = rng.uniform(0, 300, (count, 2))
    target = source * (-1 if mirrored else 1, 1) * rng.uniform(0.2, 3) + rng.normal(0, 20, (count, 2))
    reference = transform.SimilarityTransform.from_estimate(source, target).params[:2]
    np.testing.assert_allclose(similarity_transform(source, target), reference, atol=1e-6)


def test_coinciding_landmarks_are_refused():
    with pytest.raises(UsageError, match="coincide"):
        similarity_transform(np.ones((5, 2)), LANDMARKS)


def test_the_crop_is_scikit_images_warp():
    template = TEMPLATES["dlib"]
    reference = transform.SimilarityTransform.from_estimate(LANDMARKS, np.array(template.points))
    expected = transform.warp(grace(), reference.inverse, output_shape=(150, 150), preserve_range=True)
    assert np.abs(align(grace(), LANDMARKS, template) - expected).mean() < 0.5


def test_the_custom_policy_pins_the_eyes_and_fills_with_grey():
    template = TEMPLATES["custom"]
    matrix = alignment_matrix(LANDMARKS, template)
    np.testing.assert_allclose(matrix @ [*LANDMARKS[:2].mean(axis=0), 1], (80, 64))
    np.testing.assert_allclose(matrix[:, :2], similarity_transform(LANDMARKS, np.array(template.points))[:, :2])
    assert (align(grace()[:150], LANDMARKS, template)[-1] == 128).all()
    assert (align(grace()[:150], LANDMARKS, TEMPLATES["arcface"])[-1] == 0).all()


@pytest.mark.parametrize(("shrink", "period"), [(1.9, 2), (3.3, 2), (4.6, 3), (11, 7)])
def test_stripes_finer_than_the_crop_turn_grey(shrink, period):
    stripes = np.tile(127.5 + 127 * np.cos(np.arange(1500) * 2 * np.pi / period), (1500, 1))
    crop = warp(np.dstack([stripes] * 3).astype(np.uint8), np.array([[1, 0.02, -99], [-0.02, 1, -99]]) / shrink, 112)
    assert crop.std() < 8  # plain bilinear sampling leaves 50 or more


@pytest.mark.parametrize("shrink", [1.5, 3, 9])
def test_shrinking_moves_nothing(shrink):
    y, x = np.indices((1200, 1200))
    spot = (255 * np.exp(-((x - 603) ** 2 + (y - 517) ** 2) / (2 * (4 * shrink) ** 2))).astype(np.uint8)
    crop = warp(np.dstack([spot] * 3), np.array([[1, 0, 40 * shrink - 603], [0, 1, 70 * shrink - 517]]) / shrink, 112)
    centre = [np.average(axis, weights=crop[..., 0]) for axis in np.indices((112, 112))]
    assert centre == pytest.approx([70, 40], abs=0.05)


def test_prominence_weighs_size_against_distance_from_the_centre():
    def face(x, side):
        return Face(np.array([x - side / 2, 200 - side / 2, x + side / 2, 200 + side / 2]), LANDMARKS)

    central, larger_near, larger_far = face(300, 80), face(340, 100), face(350, 100)  # 6400, 6800 and 5000
    assert by_prominence([larger_far, central, larger_near], (400, 600)) == [larger_near, central, larger_far]


@pytest.mark.parametrize("turns", range(4))
def test_a_turned_face_comes_back_to_its_pixel(turns):
    image = np.zeros((30, 50))
    image[7, 11] = 1
    turned = np.rot90(image, turns)
    ((y, x),) = np.argwhere(turned)
    face = unrotate_face(Face(np.array([x, y, x + 1, y + 1]), np.tile([x, y], (5, 1))), turns, turned.shape)
    assert face.box.tolist() == [11, 7, 12, 8]
    assert face.landmarks[0].tolist() == [11, 7]
