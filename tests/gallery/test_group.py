import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy

import faceproof as fp
from faceproof.gallery import grouping
from faceproof.gallery.clustering import Faces, cluster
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
    calibration = recognizer.spec.calibration.model_copy(update=curve)
    # Among 90 strangers, faces 0 and 1 score 0.285, and so does face 2 with each of the five equal faces after it.
    vectors = np.eye(90)
    vectors[4:8] = vectors[3]
    vectors[[0, 2]] = 0.285 * vectors[[1, 3]] + np.sqrt(1 - 0.285**2) * vectors[[0, 2]]
    people = cluster(Faces(vectors, np.ones(90, bool), [(at, [[0, 0]]) for at in range(90)]), calibration)
    assert (people[0] == people[1]) == lone_faces_merge
    assert people[2] == people[3]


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
    assert {out / row["crop"] for row in rows} | {out / "groups.csv"} == {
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
        patch.setattr(grouping, "write_bytes", interrupt)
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
