from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceproof as fp
from faceproof.datasets.heads import Heads
from faceproof.datasets.pictures import held_out
from faceproof.datasets.pose_and_light import read_posed
from faceproof.datasets.validation_split import validation_files
from faceproof.studies.files import find_study, load_study
from faceproof.studies.options import RunConfig, StudyOptions
from faceproof.studies.rules import Values, copies_per_row
from faceproof.studies.splits import Splitter

YAWS = np.arange(-16, 17) * 5.625


def split(name, case, preset="cpu"):
    study = load_study(find_study(name), preset, {"data": {"generator": {"identities": 4}}})
    return Splitter(study, StudyOptions(preset, {}, RunConfig(Path(), "cpu", "auto"), 1)).split(case, 32)


def trained(split, axis, rows=slice(None)):
    return split.columns[axis][split.training.rows[rows]]


def test_the_paper_preset_has_the_papers_grid_and_backgrounds():
    pictures = split("exp-5", "Light -90 to 0", "paper")
    assert np.unique(pictures.columns["yaw"]) == pytest.approx(np.degrees(np.arange(-16, 17) * np.pi / 32))
    assert np.unique(pictures.columns["light"]) == pytest.approx(np.degrees(np.arange(-8, 9) * np.pi / 16))
    assert (len(pictures.training), len(pictures.test)) == (4 * 33 * 9 * 50, 4 * 33 * 17 * 50)


def test_each_half_of_the_people_trains_on_its_own_side():
    pictures = split("exp-6", "Each half its side")
    for group, ends in (("left", (-90, 0)), ("right", (0, 90))):
        in_group = trained(pictures, "group") == group
        assert (trained(pictures, "yaw", in_group).min(), trained(pictures, "yaw", in_group).max()) == ends
        assert len(set(trained(pictures, "identity", in_group))) == 2


def test_a_gaussian_keeps_the_number_of_pictures_and_has_its_shape():
    columns = {"yaw": np.tile(YAWS, 2), "identity": np.repeat(["a", "b"], 33)}
    copies = copies_per_row([{"yaw": Values.model_validate({"normal": [10, 20]})}], columns, np.ones(66, bool), 100)
    normal = NormalDist(10, 20)
    assert copies.sum() == 6600
    assert copies[33:] == pytest.approx(
        [3300 * (normal.cdf(y + 2.8125) - normal.cdf(y - 2.8125)) for y in YAWS], abs=1.5
    )


def test_no_test_picture_is_a_training_picture():
    pictures = split("exp-3", "Yaw -45 and 45")
    pictures.training.pictures.keep(1)
    training, test = (
        [side.read(index).pixels.tobytes() for index in range(len(side))] for side in (pictures.training, pictures.test)
    )
    assert len({*training, *test}) == len(training) + len(test) == 4 * (2 * 20 + 33 * 4)


def test_a_laid_over_head_is_the_generators_own_picture_neither_mirrored_nor_aligned(monkeypatch):
    settings = {"identities": 2, "grid": {"yaw": [-60, 30]}}
    heads, face = Heads(settings, 48, 1), fp.GeneratedFaces(size=48, **settings)[2]
    heads.keep(1)
    background = np.full((48, 48, 3), (200, 30, 90), np.uint8)
    monkeypatch.setitem(vars(heads), "_background", lambda number: background)
    assert np.abs(heads.picture(2, 0, for_test=False).astype(int) - face.over(background)).max() <= 2


def test_what_is_left_to_chance_is_drawn_anew_for_the_test():
    fixed = {"identities": 2, "grid": {"yaw": [0]}}
    assert len(Heads(fixed, 32, 1)) == 2
    heads = Heads(fixed | {"pose": {"pitch": {"uniform": [-20, 20]}}}, 32, 1)
    assert (heads.for_training.sum(), heads.for_tests.sum(), len(set(heads.columns["pitch"]))) == (2, 2, 4)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(0.05, 0.5))
def test_each_person_loses_the_share_to_the_test_and_keeps_something(counts, share):
    people = np.repeat(np.arange(len(counts)), counts)
    lost = np.bincount(people, held_out({"identity": people.astype(str)}, (), share))
    assert (np.abs(lost - share * np.array(counts)) < 1 + 1e-6).all()
    assert (lost < counts).all()


def test_the_stand_ins_data_has_our_angles_and_spares_the_validation_people(data):
    london = read_posed(data / "london").samples
    assert len(set(london.identities)) == 72
    assert not set(map(Path, london.paths)) & set(validation_files(data, "london"))
    yale = read_posed(data / "yaleb").samples
    photo = fp.read_image(yale.paths[yale.columns["light"].index("70")])
    render = fp.GeneratedFaces(size=64, background={"colour": (0, 0, 0)}, grid={"light": 70})[0].image
    for picture in (photo, render):
        left, right = np.array_split(picture, 2, axis=1)
        assert right.mean() > left.mean()
