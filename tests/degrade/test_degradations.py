import numpy as np
import pytest

from faceproof import Degradation
from faceproof.degrade.conditions import KINDS
from faceproof.degrade.video_compression import compressed
from faceproof.geometry.alignment import TEMPLATES, align, alignment_matrix
from tests.support.photos import grace

LANDMARKS = TEMPLATES["custom"].landmarks
PLAIN = np.full((160, 160, 3), (1, 254, 3), np.uint8)


def changed(degradation, **options):
    return (degradation(PLAIN, LANDMARKS, **options) != PLAIN).any(axis=2)


def example(name):
    kind = KINDS[name]
    return Degradation(name, (kind.levels or [0.25])[-1], kind.regions[-1])


@pytest.fixture(scope="module")
def face(recognizer):
    return recognizer.detect(grace())[0].landmarks


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_changes_a_copy_reproducibly_and_takes_its_limits(name, face):
    photo = grace().copy()
    first, again = (example(name)(photo, face, seed=3, item="a.jpg") for _ in range(2))
    assert (first.shape, first.dtype) == (photo.shape, np.uint8)
    assert (first == again).all()
    assert (first != photo).any()
    assert (photo == grace()).all()
    for level in KINDS[name].limits:
        assert Degradation(name, level, example(name).region)(photo, face).shape == photo.shape


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.levels])
def test_levels_run_from_mild_to_harsh(name, face):
    kind = KINDS[name]
    damage = [
        np.abs(Degradation(name, level, kind.regions[0])(grace(), face).astype(int) - grace()).mean()
        for level in kind.levels
    ]
    assert damage == sorted(set(damage))


def test_rectangles_have_the_benchmarks_area_shape_and_place():
    centres, aspects = [], []
    for item in range(300):
        y, x = np.nonzero(changed(Degradation("rectangle", 0.1, "nose"), item=item))
        assert len(x) / 160**2 == pytest.approx(0.1, abs=0.002)
        centres.append((x.mean() - 79.71, y.mean() - 98.37))
        aspects.append((np.ptp(x) + 1) / (np.ptp(y) + 1))
    assert (min(aspects), max(aspects)) == pytest.approx((0.5, 2), abs=0.07)
    assert np.abs(centres).max() <= 12.8 + 0.5
    assert np.std(centres) == pytest.approx(0.88 * 6.4, rel=0.08)  # a Gaussian cut off at two deviations


def test_eyes_and_outside_use_each_of_their_places():
    def corners(region):
        masks = (changed(Degradation("rectangle", 0.05, region), item=item) for item in range(40))
        return {tuple(np.argwhere(mask).mean(axis=0) > 80) for mask in masks}

    assert (len(corners("eyes")), len(corners("outside"))) == (2, 4)


@pytest.mark.parametrize("height", [0.1, 0.3])
def test_words_have_the_asked_height(height):
    for item in range(10):
        rows = np.flatnonzero(changed(Degradation("word", height / 2, "nose"), item=item).any(axis=1))
        assert np.ptp(rows) + 1 == round(80 * height)


def test_size_and_region_leave_the_rest_of_an_occlusion_alone():
    def colour(area, region, item):
        image = Degradation("rectangle", area, region)(PLAIN, LANDMARKS, item=item)
        return tuple(image[(image != PLAIN).any(axis=2)][0])

    assert colour(0.05, "eyes", 1) == colour(0.15, "mouth", 1) != colour(0.05, "eyes", 2)


@pytest.mark.parametrize(("size", "visible"), [(0.1, 0.090), (0.5, 0.737)])
def test_nose_patches_leave_partial_lfws_published_share_visible(size, visible):
    assert 1 - changed(Degradation("patch", size, "nose")).mean() == pytest.approx(visible, abs=0.0006)


def test_a_centred_patch_is_the_same_pixels_in_the_middle():
    crop = np.random.default_rng(0).integers(0, 128, (160, 160, 3), np.uint8)
    plain, centred = (Degradation(kind, 0.1, "left_eye")(crop, LANDMARKS) for kind in ("patch", "centred_patch"))
    assert (plain[plain != 128] == centred[centred != 128]).all()
    assert np.argwhere(centred[..., 0] != 128).mean(axis=0) == pytest.approx((80, 80), abs=1)


@pytest.mark.parametrize(
    "name", ["rectangle", "word", "patch", "mask", "sunglasses", "sticker", "motion_blur", "defocus"]
)
def test_photo_and_crop_get_the_same_part_of_the_face_degraded(name, face):
    degradation, template = example(name), TEMPLATES["custom"]
    doubled, landmarks = grace().repeat(2, axis=0).repeat(2, axis=1), face * 2 + 0.5
    through_photo = align(degradation(doubled, landmarks), landmarks, template).astype(int)
    crop = align(doubled, landmarks, template)
    matrix = alignment_matrix(landmarks, template)
    on_crop = degradation(crop, landmarks @ matrix[:, :2].T + matrix[:, 2])
    assert np.abs(through_photo - on_crop)[12:-12, 12:-12].mean() < 0.25 * np.abs(through_photo - crop).mean()


def test_a_mask_covers_mouth_and_nose_and_sunglasses_the_eyes():
    points = tuple(np.rint(LANDMARKS).astype(int).T[::-1])
    for item in range(10):
        assert changed(Degradation("mask", 0.55), item=item)[points].tolist() == [False, False, True, True, True]
        assert changed(Degradation("sunglasses", 1), item=item)[points].tolist() == [True, True, False, False, False]


def test_camera_faults_have_their_stated_size():
    grey, spot = np.full((160, 160, 3), 100, np.uint8), np.zeros((160, 160, 3), np.uint8)
    spot[79:82, 79:82] = 255
    assert Degradation("noise", 20)(grey, LANDMARKS).std() == pytest.approx(20, rel=0.02)
    assert (Degradation("underexposure", 2.2)(grey, LANDMARKS) == 50).all()
    streak = np.argwhere(Degradation("motion_blur", 14)(spot, LANDMARKS)[..., 0] > 15)
    assert np.hypot(*np.ptp(streak, axis=0)) == pytest.approx(14 * 160 / 112, abs=3)


@pytest.mark.parametrize(("name", "level"), [("blob", 0.1), ("fence", 0.2), ("confetti", 0.2)])
def test_random_occluders_hide_about_the_share_that_is_asked(name, level):
    hidden = [
        np.abs(Degradation(name, level)(PLAIN, LANDMARKS, item=item) - PLAIN.astype(int)).max(2) > 60
        for item in range(40)
    ]
    assert np.mean(hidden) == pytest.approx(level, rel=0.15)


def test_a_fragment_leaves_the_asked_share_unless_the_frame_cuts_it():
    visible = [1 - changed(Degradation("fragment", 0.9, "in_place"), item=item).mean() for item in range(40)]
    assert (max(visible), np.median(visible)) == pytest.approx((0.1, 0.1), abs=0.008)


def test_a_cloth_covers_the_mouth_and_spares_the_eyes():
    points = tuple(np.rint(LANDMARKS[[0, 1, 3, 4]]).astype(int).T[::-1])
    for item in range(20):
        assert changed(Degradation("cloth", 0.6), item=item)[points].tolist() == [False, False, True, True]


def test_h264_keeps_the_order_and_an_odd_size_and_loses_more_at_a_higher_rate_factor():
    frames = [np.roll(grace()[:101, :75], 9 * step, axis=1) for step in range(6)]
    errors = {
        factor: np.abs(np.array(compressed(frames, factor), float)[:, None] - frames).mean(axis=(2, 3, 4))
        for factor in (18, 35)
    }
    assert all(table.argmin(axis=1).tolist() == list(range(6)) for table in errors.values())
    assert 0 < errors[18].diagonal().max() < errors[35].diagonal().min()
