import colorsys
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceproof as fp
from faceproof.datasets.crops import Crop
from faceproof.degrade.conditions import KINDS
from faceproof.geometry.alignment import named_template
from faceproof.training.augment import augmented, recoloured
from faceproof.training.batches import share_of
from faceproof.training.recipe import Augment, Recipe
from faceproof.training.sampling import hold_out_people, sample_batches

PIXELS = np.random.default_rng(0).integers(60, 190, (112, 112, 3), np.uint8)
CROP = Crop(PIXELS, named_template("arcface").landmarks)


def test_each_epoch_shows_every_face_once_in_a_new_order():
    batches = list(islice(sample_batches(np.arange(10), Recipe(batch=4), 0, 0), 5))
    first, second = np.concatenate(batches).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert np.array_equal(next(sample_batches(np.arange(10), Recipe(batch=4), 0, 3)), batches[3])


def test_balanced_batches_show_people_equally_often_however_many_photos_they_have():
    people = np.repeat(np.arange(4), [100, 3, 1, 20])
    groups = np.concatenate(list(islice(sample_batches(people, Recipe(batch=6, per_person=3), 0, 0), 20)))
    assert (people[groups] == people[groups[:, :1]]).all()
    assert np.bincount(people[groups[:, 0]]).tolist() == [10, 10, 10, 10]
    assert all(len(set(group)) == 3 for group in groups if people[group[0]] != 2)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(16, 40))
def test_processes_and_passes_share_a_batch_without_loss(processes, accumulate, count):
    groups = np.arange(100, 100 + 2 * count).reshape(count, 2)
    passes = [one for rank in range(processes) for one in share_of(0, groups, rank, processes, accumulate)[1]]
    assert sorted(face for one in passes for face in one) == list(enumerate(groups.ravel().tolist()))
    assert max(map(len, passes)) - min(map(len, passes)) <= 2


@given(st.lists(st.integers(2, 30), min_size=4, max_size=60))
def test_no_held_out_person_is_trained_on(counts):
    people = np.repeat(np.arange(len(counts)), counts)
    training, validation = hold_out_people(people, 200, "it")
    trained, held_out = set(people[training]), set(people[validation])
    assert not trained & held_out
    assert len(trained) + len(held_out) == len(counts)
    assert min(len(trained), len(held_out)) >= 2


def test_colours_change_as_their_definitions_say():
    means = PIXELS.mean(axis=(0, 1))
    assert np.abs(recoloured(PIXELS, 0.1, 1.2, 1) - ((PIXELS - means) * 1.2 + means + 25.5)).max() <= 0.51
    hue, saturation, value = colorsys.rgb_to_hsv(*PIXELS[3, 4].astype(float))
    assert recoloured(PIXELS, 0, 1, 0.7)[3, 4] == pytest.approx(
        colorsys.hsv_to_rgb(hue, saturation * 0.7, value), abs=0.51
    )


@pytest.mark.slow
def test_half_of_the_faces_are_mirrored_and_an_eighth_keeps_its_colours():
    outputs = [augmented(CROP, Augment(), np.random.default_rng(seed)) for seed in range(2000)]
    assert np.mean([fp.psnr(PIXELS[:, ::-1], one) > fp.psnr(PIXELS, one) for one in outputs]) == pytest.approx(
        0.5, abs=0.06
    )
    kept = [np.array_equal(one, PIXELS) or np.array_equal(one[:, ::-1], PIXELS) for one in outputs]
    assert np.mean(kept) == pytest.approx(1 / 8, abs=0.04)


@pytest.mark.parametrize("name", [*(name for name, kind in KINDS.items() if kind.levels), "word/eyes/0.3"])
def test_any_condition_of_the_audit_can_be_named(name):
    settings, before = Augment(degradations=name, degraded=1, flip=0, colour=0), PIXELS.copy()
    assert not np.array_equal(augmented(CROP, settings, np.random.default_rng(1)), PIXELS)
    assert np.array_equal(PIXELS, before)


def test_an_occluder_anywhere_reaches_all_of_the_crop():
    rectangle = fp.Degradation("rectangle", 0.05, "anywhere")
    occluded = [(rectangle(PIXELS, CROP.landmarks, seed=seed) != PIXELS).any(axis=2) for seed in range(300)]
    assert np.any(occluded, axis=0).mean() > 0.9
