"""Generated faces in memory, and their settings."""

import pickle

import numpy as np
import pytest
from scipy import stats

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.synth.distributions import Distribution
from faceproof.synth.model_loading import BUILT_IN_FILE

FRONTAL = {"pose": {"yaw": 0, "pitch": 0, "roll": 0}}


def test_the_shipped_model_is_small():
    assert BUILT_IN_FILE.stat().st_size < 8_000_000


def test_a_face_depends_on_seed_person_and_number_alone():
    few, many = fp.GeneratedFaces(identities=2, per_identity=2), fp.GeneratedFaces(identities=10**7, per_identity=3)
    assert (len(few), len(many), many[-1].identity) == (4, 3 * 10**7, "s0p9999999")
    assert (few[3].image == many[4].image).all()
    assert (pickle.loads(pickle.dumps(few))[3].image == few[3].image).all()


def test_the_recogniser_tells_people_apart_also_across_seeds(recognizer):
    faces = [face for seed in (0, 1) for face in fp.GeneratedFaces(identities=5, per_identity=2, seed=seed, **FRONTAL)]
    vectors = recognizer.embed_many([face.image for face in faces]).embeddings
    assert (vectors[::2] @ vectors[1::2].T).argmax(axis=1).tolist() == list(range(10))


def test_landmarks_are_where_the_detector_sees_them(recognizer):
    errors = [recognizer.detect(face.image)[0].landmarks - face.landmarks for face in fp.GeneratedFaces(per_identity=1)]
    assert np.median(np.linalg.norm(errors, axis=2), axis=0).max() < 5


def test_in_profile_the_far_side_is_hidden():
    left, front, right = fp.GeneratedFaces(identities=1, grid={"yaw": [-90, 0, 90]}, people={"hair": False})
    assert front.visible.all()
    assert left.visible[[0, 3, 2, 4]].tolist() == [False, False, True, True]
    assert right.visible[[1, 4, 2, 3]].tolist() == [False, False, True, True]
    assert right.landmarks[2, 0] > front.landmarks[2, 0] + 40


def test_correspondence_names_the_same_point_in_any_person_and_pose():
    places = []
    for face in fp.GeneratedFaces(identities=3, grid={"yaw": [-30, 30]}, size=400):
        column, row = np.rint(face.landmarks[2]).astype(int)
        places.append(face.correspondence[row, column])
    assert np.ptp(places, axis=0).max() < 2


def test_the_picture_is_albedo_times_illumination():
    face = fp.GeneratedFaces(grid={}, light={"kind": "gradient"})[0]
    error = np.abs(face.albedo * face.illumination * 2 - face.image)[face.mask]
    assert np.quantile(error, 0.9) < 2


def test_spread_sets_how_alike_people_are():
    def apart(spread):
        people = {"spread": spread, "hair": False, "sex": "male", "age": 30, "skin_tone": 0.3}
        first, second = fp.GeneratedFaces(identities=2, grid={}, people=people)
        return np.abs(first.setup.person.mesh.vertices - second.setup.person.mesh.vertices).mean()

    assert (apart(0), apart(1)) == (0, pytest.approx(2 * apart(0.5), rel=1e-3))
    assert apart(1) > 1


@pytest.mark.slow
def test_sex_and_age_move_generated_faces_as_they_move_real_ones(data, recognizer):
    real = recognizer.embed_many(sorted((data / "utkface").glob("*.webp"))[::60])
    ages, female = np.array([path.rpartition("/")[2].split("_")[:2] for path in real.paths], int).T

    def mean(**people):
        faces = fp.GeneratedFaces(identities=12, grid={}, people=people)
        return recognizer.embed_many([face.image for face in faces]).embeddings.mean(axis=0)

    for shift, group, opposite in (
        (mean(sex="female") - mean(sex="male"), (female == 1) & (ages > 18), (female == 0) & (ages > 18)),
        (mean(age=75) - mean(age=20), ages > 55, (ages > 18) & (ages < 30)),
    ):
        assert (
            stats.pearsonr(shift, real.embeddings[group].mean(axis=0) - real.embeddings[opposite].mean(axis=0))[0] > 0.4
        )


def test_a_grid_holds_all_else_fixed_and_keeps_fractional_steps():
    faces = fp.GeneratedFaces(identities=1, grid={"yaw": {"from": -1, "to": 0.5, "step": 0.75}, "light": [0, 30]})
    rows = [face.row for face in faces]
    assert [(row["yaw"], row["light"]) for row in rows] == [(yaw, lamp) for yaw in (-1, -0.25, 0.5) for lamp in (0, 30)]
    assert len({(row["pitch"], row["expression"], row["focal_length"], row["lamp"]) for row in rows}) == 1


@pytest.mark.parametrize(
    ("written", "cdf"),
    [
        ({"uniform": [-2, 6]}, stats.uniform(-2, 8).cdf),
        ({"normal": [3, 2], "within": [1, 9]}, stats.truncnorm(-1, 3, 3, 2).cdf),
        (
            {"mixture": [{"uniform": [0, 1], "weight": 3}, {"normal": [9, 1]}]},
            lambda x: 0.75 * stats.uniform.cdf(x) + 0.25 * stats.norm(9).cdf(x),
        ),
    ],
)
def test_distributions_are_scipys(written, cdf):
    distribution = Distribution.model_validate(written)
    assert stats.kstest([distribution.at((step + 0.5) / 2000) for step in range(2000)], cdf).statistic < 0.002


def test_degradations_and_backgrounds_change_only_their_own_part(tmp_path):
    write_image(tmp_path / "sub" / "green.png", np.full((30, 50, 3), (0, 200, 0), np.uint8))
    plain = fp.GeneratedFaces(background={"folder": tmp_path})[0]
    masked = fp.GeneratedFaces(background={"folder": tmp_path}, degradations=[{"kind": "mask", "level": 0.5}])[0]
    assert (plain.row["background"], plain.image[0, 0].tolist()) == ("file:sub/green.png", [0, 200, 0])
    assert masked.row == plain.row | {"degradations": "mask/0.5"}
    changed = (masked.image != plain.image).any(axis=2)
    assert changed[tuple(plain.landmarks[3].astype(int)[::-1])]
    assert not changed[:60].any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("identitys = 3", "did you mean `identities`"),
        ("yaw = 3", "did you mean `pose.yaw`"),
        ("identities = -1", "`identities`: Input should be greater"),
        ("identities = 99999999\nper_identity = 99", "above the limit"),
        ("[pose]\nyaw = {uniform = [5, -5]}", "range from 5 to -5 is empty"),
        ("[pose]\nyaw = [-5, 5]", "a range or a choice"),
        ("[pose]\nyaw = nan", "finite"),
        ("[grid]\nyaw = {from = 5, to = 0, step = 1}", "is empty"),
        ("[grid]\nlight = []", "`grid.light`"),
        ("per_identity = 3\n[grid]\nyaw = [0]", "Leave out `per_identity`"),
        ("[people]\nage = 5", "outside the limits of 18 to 90"),
        ("[expression]\nnames = ['grin']", 'no expression "grin"'),
        ("[background]\nfolder = 'empty'", "holds no pictures"),
        ("[light]\nfolder = 'empty'", "holds no .rps files"),
        ("[[degradations]]\nkind = 'fog'\nlevel = 1", 'no condition "fog"'),
        ("landmarks = ['elbow']", 'no landmark "elbow"'),
        ("format = 2", "Upgrade"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_configuration_is_named_before_anything_is_written(text, cause, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(fp.ConfigError, match=cause):
        fp.generate(tmp_path / "bad.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_numbers_from_numpy_are_numbers():
    typed = fp.GeneratedFaces(identities=np.int64(2), size=np.array([64, 48]), grid={"yaw": np.arange(3)})
    assert typed.config == fp.GeneratedFaces(identities=2, size=(64, 48), grid={"yaw": [0, 1, 2]}).config


def test_a_neutral_face_takes_another_expression_at_full_strength():
    faces = fp.GeneratedFaces(identities=1, size=64, grid={"expression": ["neutral", "laugh"]})
    assert faces.render(faces[0].row, expression="laugh").row["expression_strength"] == 1
    assert faces.render(faces[0].row, expression="laugh", expression_strength=0.3).row["expression_strength"] == 0.3
