import dlib
import numpy as np
import pytest

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.geometry.faces import overlap
from faceproof.recognition.detection.pyramid import STRIDE, WINDOW, Pyramid, pack, tiles
from faceproof.recognition.recognizer import backend_of
from tests.runtime.test_builtin import package_file
from tests.support.photos import blank, both, eileen, grace, resized, scene, variant


@pytest.mark.slow
@pytest.mark.parametrize("photo", [grace, eileen])
def test_box_and_eyes_agree_with_dlibs_own_detector(photo, recognizer):
    (face,) = recognizer.detect(photo())
    (box,) = dlib.get_frontal_face_detector()(photo())
    predictor = dlib.shape_predictor(
        str(package_file("face_recognition_models/models/shape_predictor_5_face_landmarks.dat"))
    )
    corners = np.array([(point.x, point.y) for point in predictor(photo(), box).parts()])
    assert overlap(face.box, np.array([[box.left(), box.top(), box.right(), box.bottom()]]))[0] > 0.5
    np.testing.assert_allclose(face.landmarks[:2], [corners[2:4].mean(axis=0), corners[:2].mean(axis=0)], atol=3.5)


def test_the_most_prominent_face_comes_first(recognizer):
    lead, other = recognizer.detect(both())
    assert 250 < lead.box[0] < 320
    assert other.box[2] < 160


def test_neither_batching_nor_stopping_early_changes_the_face(recognizer):
    photos = [both(), blank(), grace(), resized(eileen(), 1.7), variant(grace(), 5)]
    together = backend_of(recognizer).aligner.finder.find(photos, prominent_only=True)
    for photo, faces in zip(photos, together, strict=True):
        alone = [face.landmarks for face in recognizer.detect(photo)[:1]]
        np.testing.assert_allclose([face.landmarks for face in faces[:1]], alone, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("photo", [grace, eileen, both, lambda: resized(grace(), 2)])
def test_a_scan_on_its_side_gives_the_upright_faces(photo, turns, recognizer):
    turned = np.rot90(photo(), turns)
    assert recognizer.embed(turned) @ recognizer.embed(photo()) > 0.999
    assert len(recognizer.detect(turned)) == len(recognizer.detect(photo()))


@pytest.mark.parametrize("box", [(85, 55, 180, 168), (95, 75, 170, 158)])
def test_a_face_that_fills_the_frame_is_found(box, recognizer):
    assert recognizer.verify(resized(grace()[box[1] : box[3], box[0] : box[2]], 4), grace())


@pytest.mark.parametrize("size", [(120, 120), (1920, 1080)])
def test_a_face_40_pixels_high_is_found(size, recognizer):
    (face,) = recognizer.detect(scene((resized(eileen(), 0.35), 20, 10), size=size))
    assert face.box[3] - face.box[1] == pytest.approx(40, abs=6)


@pytest.mark.slow
def test_48_megapixels_give_the_large_face_and_the_small_one(recognizer):
    photo = scene((resized(grace(), 16), 2000, 600), (resized(eileen(), 0.4), 7500, 5500), size=(8000, 6000))
    faces = [face for face in recognizer.detect(photo) if face.score > 0.99]
    assert [round(face.box[0] / 500) for face in faces] == [7, 15]


def test_a_crowd_is_found_whole(recognizer):
    small = resized(eileen()[30:210, 50:200], 0.5)
    assert len(recognizer.detect(np.tile(small, (8, 12, 1)))) == 96


@pytest.mark.parametrize("shape", [(1, 1), (5, 900), (13, 13), (12, 4000), (300, 200)])
def test_noise_and_slivers_hold_no_face(shape, recognizer):
    assert recognizer.detect(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)) == []


def test_each_window_of_a_level_lies_in_exactly_one_tile():
    pyramid = Pyramid(np.random.default_rng(0).integers(0, 256, (600, 1100, 3), np.uint8))
    level, _ = pyramid.level(24)
    seen = []
    for sheet in pack(tiles(0, pyramid, 24)):
        for tile, x, y in sheet.places:
            height, width = tile.pixels.shape[:2]
            assert (sheet.pixels[y : y + height, x : x + width] == tile.pixels).all()
            assert (tile.pixels[5, 5] == level[tile.origin[1] + 5, tile.origin[0] + 5]).all()
            columns, rows = (range(0, side - WINDOW + 1, STRIDE) for side in (width, height))
            seen += [(tile.origin[0] + column, tile.origin[1] + row) for column in columns for row in rows]
    assert sorted(seen) == [(x, y) for x in range(-2, 541, 2) for y in range(-2, 291, 2)]


@pytest.mark.slow
def test_real_faces_are_found_and_textures_hold_almost_none(data, recognizer):
    assert not recognizer.embed_many(validation_files(data, "london")).failed
    assert len(recognizer.embed_many(validation_files(data, "textures"))) <= 1


def test_a_smaller_minimum_finds_smaller_faces():
    photo = scene((resized(eileen(), 0.18), 200, 100))
    assert [len(fp.Recognizer(min_face=pixels).detect(photo)) for pixels in (60, 16)] == [0, 1]
