import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy

import faceproof as fp
from faceproof.evaluation.cohort import UNALTERED, Cohort, normalised
from faceproof.gallery.grouping import crops
from faceproof.gallery.grouping.clustering import Faces, cluster
from faceproof.media.images import write_image
from faceproof.recognition.jobs import ScanJob
from tests.support.photos import eileen, grace, scene, variant, write_clip


def on_circle(*degrees, poor=(), files=None):
    angles, count = np.radians(degrees), len(degrees)
    seen = [(file, [[0, 0]]) for file in files or range(count)]
    return Faces(np.c_[np.cos(angles), np.sin(angles)], ~np.isin(np.arange(count), poor), seen)


def test_groups_are_scipys_average_linkage():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(40, 16))[rng.integers(40, size=300)] + 0.35 * rng.normal(size=(300, 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    ours = cluster(Faces(vectors, np.ones(300, bool), [(at, [[0, 0]]) for at in range(300)]), None, 0.75)
    theirs = hierarchy.fcluster(hierarchy.linkage(vectors, "average", "cosine"), 0.25, "distance")
    assert np.array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
    assert np.all(np.diff(np.bincount(ours)) <= 0)


def test_a_poor_face_joins_but_never_links():
    near = np.cos(np.radians(25))
    assert cluster(on_circle(0, 27, 13), None, near).tolist() == [0, 0, 0]
    assert cluster(on_circle(0, 27, 13, poor=[2]), None, near).tolist() == [0, 1, 0]
    assert cluster(on_circle(0, 1, poor=[0, 1]), None, near).tolist() == [0, 1]


def test_two_faces_of_one_photo_are_never_one_person():
    assert cluster(on_circle(0, 3, 1, files=[0, 0, 1]), None, 0.9).tolist() == [0, 1, 0]
    assert cluster(on_circle(0, 1, 2, poor=[1, 2], files=[0, 1, 1]), None, 0.9).tolist() == [0, 0, 1]


def test_two_tracks_of_a_video_are_one_person_only_if_they_take_turns():
    faces = on_circle(0, 1, 2)
    faces.appearances[:] = [(0, [[0, 1], [5, 6]]), (0, [[2, 4]]), (0, [[5.5, 9]])]
    assert cluster(faces, None, 0.9).tolist() in ([0, 0, 1], [1, 0, 0])


@pytest.mark.parametrize(
    ("fnmr", "lone_faces_merge"), [((0.01, 0.02, 0.03), False), ((0.01, 0.2, 0.5), True), ((), True)]
)
def test_two_lone_faces_need_more_similarity_if_the_model_can_spare_it(fnmr, lone_faces_merge, recognizer):
    curve = {"fmr": (1e-3, 1e-4, 1e-5), "threshold": (0.2, 0.3, 0.4), "fnmr": fnmr}
    calibration = recognizer.spec.calibration.model_copy(update=curve | {"normalisation": None})
    # Among 90 strangers, faces 0 and 1 score 0.285, and so does face 2 with each of the five equal faces after it.
    vectors = np.eye(90)
    vectors[4:8] = vectors[3]
    vectors[[0, 2]] = 0.285 * vectors[[1, 3]] + np.sqrt(1 - 0.285**2) * vectors[[0, 2]]
    people = cluster(Faces(vectors, np.ones(90, bool), [(at, [[0, 0]]) for at in range(90)]), calibration)
    assert (people[0] == people[1]) == lone_faces_merge
    assert people[2] == people[3]


def two_populations(people, photos, seed):
    """Make up embeddings of people, of whom every tenth belongs to a minority that the model tells apart less well."""
    rng = np.random.default_rng(seed)
    identities = rng.normal(size=(people, 128))
    identities[::10, 0] = 9
    vectors = identities.repeat(photos, axis=0) + 0.4 * rng.normal(size=(people * photos, 128))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def separate_photos(vectors):
    return Faces(vectors, np.ones(len(vectors), bool), [(at, [[0, 0]]) for at in range(len(vectors))])


@pytest.fixture(scope="module")
def majority_calibration(recognizer):
    """A calibration whose flat thresholds are the majority's, and whose cohort holds both populations."""
    vectors, people = two_populations(1000, 2, seed=0), np.arange(1000).repeat(2)
    vectors, people, rates = vectors[people % 10 > 0], people[people % 10 > 0], (0.1, 0.01, 1e-3, 1e-4, 1e-5)
    thresholds = np.quantile((vectors @ vectors.T)[people[:, None] < people], 1 - np.array(rates))
    curve = {"fmr": rates, "threshold": tuple(thresholds.tolist()), "fnmr": (0.0,) * 5, "normalisation": None}
    cohort = Cohort("made up", two_populations(3000, 1, seed=1), np.full(3000, UNALTERED), np.arange(3000))
    return normalised(recognizer.spec.calibration.model_copy(update=curve), cohort, vectors, people)


def test_strangers_of_one_population_are_not_lumped_together(majority_calibration):
    minority = two_populations(600, 3, seed=2).reshape(600, 3, -1)[::10].reshape(180, -1)
    faces, people = separate_photos(minority), np.arange(60).repeat(3)
    assert np.array_equal(cluster(faces, majority_calibration), people)
    flat = cluster(faces, majority_calibration, flat=True)
    assert flat.max() < 30
    assert np.array_equal(flat, cluster(faces, majority_calibration.model_copy(update={"normalisation": None})))
    assert not cluster(faces, majority_calibration, threshold=0.1).any()


@pytest.mark.parametrize(("fnmr", "groups"), [((0.1, 0.2, 0.3, 0.4, 0.5), 2), ((0.2, 0.3, 0.4, 0.5, 0.6), 1), ((), 2)])
def test_the_normalised_score_rejects_as_many_as_the_flat_threshold(fnmr, groups, majority_calibration):
    vectors = two_populations(3, 1, seed=2)[1:]
    statistics = majority_calibration.normalisation.mixture.statistics(vectors)
    (mean,), (deviation,) = statistics[:1].expected(statistics[1:], paired=True)
    # The pair has the score of a rate of 0.001. That lies between 0.0002 and ten times as much.
    scores = (vectors[0] @ vectors[1] - mean) / deviation + np.arange(-2, 3)
    table = majority_calibration.normalisation.model_copy(update={"score": tuple(scores), "fnmr": fnmr})
    calibration = majority_calibration.model_copy(update={"fnmr": (0.1, 0.2, 0.3, 0.4, 0.5), "normalisation": table})
    assert cluster(separate_photos(vectors), calibration).max() + 1 == groups


def test_copies_are_one_group_however_high_their_own_threshold(majority_calibration):
    table = majority_calibration.normalisation.model_copy(update={"score": (50, 60, 70, 80, 90)})
    faces = separate_photos(two_populations(2, 2, seed=2)[[0, 1, 0]])
    assert cluster(faces, majority_calibration.model_copy(update={"normalisation": table})).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("flat_threshold", "people"), [(False, 2), (True, 1)])
def test_the_flat_threshold_ignores_the_normalisation(flat_threshold, people, here, recognizer):
    calibration = recognizer.spec.calibration.model_dump()
    calibration["normalisation"]["score"] = [score + 100 for score in calibration["normalisation"]["score"]]
    strict = fp.Recognizer(spec={"calibration": calibration}, flat_threshold=flat_threshold)
    write_image("other.jpg", variant(grace(), 1))
    assert len(fp.group(strict, ["grace.png", "other.jpg"], "out").sizes) == people


def test_many_copies_are_one_group():
    assert not cluster(on_circle(*[0] * 100, *[5] * 100), None, 0.9).any()


@pytest.fixture
def album(here):
    for at in range(3):
        write_image(f"album/{at}/=g.jpg", variant(grace(), at))
    for name in ("both", "blank"):
        shutil.copy(f"{name}.png", "album")
    Path("album/broken.jpg").write_text("no")
    write_clip("album/clip.mp4", [scene((person(), 100, 20)) for person in [eileen] * 3 + [grace] * 3])
    return "album"


@pytest.mark.slow
def test_an_album_becomes_folders_that_enrol(album, cli):
    done = cli("group", album, "--out", "album/sorted", "--json").json
    assert done["groups"] == {"person-001": 5, "person-002": 2}
    assert sorted(Path(one["path"]).name for one in done["failed"]) == ["blank.png", "broken.jpg"]
    out = Path("album/sorted")
    rows = list(csv.DictReader((out / "groups.csv").read_text().splitlines()))
    assert {out / row["crop"] for row in rows} | {out / "groups.csv", out / ".groups.npz"} == {
        one for one in out.rglob("*") if one.is_file()
    }
    assert [float(row["time"]) > 0.25 for row in rows if row["time"]] == [True, False]
    (out / "person-001").rename(out / "Grace")
    assert len(cli("gallery", "add", "g.db", out, "--json").json["added"]) == 7
    assert [face["name"] for face in cli("identify", "g.db", "both.png", "--json").json["faces"]] == [
        "Grace",
        "person-002",
    ]
    assert "not empty" in cli("group", "both.png", "--out", out, status=1).err


def test_an_interrupted_call_goes_on(album, recognizer, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(crops, "write_bytes", interrupt)
        fp.group(recognizer, album, "out")
    monkeypatch.setattr(ScanJob, "video", interrupt)
    assert list(fp.group(recognizer, album, "out").sizes.values()) == [5, 2]


def test_what_cannot_be_grouped_is_named(here, recognizer):
    with pytest.raises(fp.NoFaceError, match=r"blank\.png"):
        fp.group(recognizer, "blank.png", "out")
    uncalibrated = fp.Recognizer(spec={"calibration": None})
    with pytest.raises(fp.CalibrationError, match="--threshold"):
        fp.group(uncalibrated, "both.png", "out")
    assert len(fp.group(uncalibrated, ["both.png", "grace.png", "./grace.png"], "out", threshold=0.93).faces) == 3


@pytest.mark.slow
def test_real_talkers_are_six_people(data, recognizer, tmp_path):
    assert list(fp.group(recognizer, data / "grid", tmp_path / "out").sizes.values()) == [1] * 6


def test_files_of_the_user_in_the_scratch_folder_are_left_alone(here, recognizer):
    write_image("out/.unfinished/holiday.png", grace())
    with pytest.raises(fp.OutputError, match="files of yours"):
        fp.group(recognizer, "both.png", "out")
    assert Path("out/.unfinished/holiday.png").exists()
