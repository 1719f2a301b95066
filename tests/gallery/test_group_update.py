import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.gallery import neighbours
from faceproof.gallery.grouping.folder import GroupFolder
from faceproof.gallery.grouping.naming import folder_names
from faceproof.media.images import write_image
from faceproof.recognition.jobs import ScanJob
from tests.support.photos import eileen, grace, variant


def add_photos(folder, **numbers):
    for name, person in (("g", grace), ("e", eileen)):
        for number in numbers.get(name, ()):
            write_image(f"{folder}/{name}{number}.png", variant(person(), number))


def sorting():
    crops = sorted(Path("out").glob("*/*.jpg"))
    assert sorted(row["crop"] for row in csv.DictReader(Path("out/groups.csv").read_text().splitlines())) == sorted(
        crop.relative_to("out").as_posix() for crop in crops
    )
    return {
        folder: [crop.name.partition("-")[0] for crop in crops if crop.parent.name == folder]
        for folder in {crop.parent.name for crop in crops}
    }


def crop_of(photo):
    return next(Path("out").glob(f"*/{photo}-*.jpg"))


@pytest.fixture
def first(here, recognizer):
    add_photos("album", g=(0, 1, 2), e=(1, 4))
    shutil.copy("blank.png", "album")
    assert fp.group(recognizer, "album", "out").sizes == {"person-001": 3, "person-002": 2}


@pytest.fixture
def scanned(monkeypatch):
    paths, photos = [], ScanJob.photos
    monkeypatch.setattr(
        ScanJob, "photos", lambda job, sources, images: paths.extend(sources) or photos(job, sources, images)
    )
    return paths


def test_names_and_deletions_stay_and_only_new_photos_are_embedded(first, cli, scanned):
    Path("out/person-001").rename("out/Grace")
    crop_of("g1").unlink()
    shutil.rmtree("out/person-002")
    Path("album").rename("moved")
    add_photos("moved", g=[3], e=[3])
    assert "--update" in cli("group", "moved", "--out", "out", status=1).err
    assert cli("group", "moved", "--out", "out", "--update", "--json").json["added"] == 2
    assert sorting() == {"Grace": ["g0", "g2", "g3"], "person-003": ["e3"]}
    assert cli("group", "moved", "--out", "out", "--update", "--json").json["added"] == 0
    assert sorted(Path(path).name for path in scanned) == ["e3.png", "g3.png"]
    assert "album" not in Path("out/groups.csv").read_text()


def test_a_split_and_a_merge_stay(first, recognizer):
    Path("out/Twin").mkdir()
    crop_of("g1").rename(Path("out/Twin", crop_of("g1").name))
    for crop in list(Path("out/person-002").iterdir()):
        crop.rename(Path("out/person-001", crop.name))
    add_photos("new", g=[3], e=[2])  # An odd number is mirrored, as the twin is.
    fp.group(recognizer, "new", "out", update=True)
    assert sorting() == {"person-001": ["e1", "e2", "e4", "g0", "g2"], "Twin": ["g1", "g3"]}


def test_a_result_of_the_first_release_is_updated_from_its_table_and_crops(first, recognizer):
    Path("out/.groups.npz").unlink()
    Path("out/person-002").rename("out/Eileen")
    crop_of("g1").unlink()
    add_photos("album", g=[3], e=[3])
    fp.group(recognizer, "album", "out", update=True)
    assert sorting() == {"person-001": ["g0", "g2", "g3"], "Eileen": ["e1", "e3", "e4"]}
    assert len({crop.stem.partition("-")[2] for crop in Path("out").glob("*/*.jpg")}) == 6


def test_a_kill_while_the_result_is_moved_in_doubles_nothing(first, recognizer, monkeypatch):
    def move_one(folder):
        if crop := next(folder.staged.glob("*/*.jpg"), None):
            crop.rename(folder.path / crop.relative_to(folder.staged))
            raise KeyboardInterrupt

    add_photos("album", g=[3], e=[3])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(GroupFolder, "move_in", move_one)
        fp.group(recognizer, "album", "out", update=True)
    assert fp.group(recognizer, "album", "out", update=True).sizes == {"person-001": 4, "person-002": 3}
    assert sorting()["person-002"] == ["e1", "e3", "e4"]


def test_a_gallery_names_new_groups_and_those_without_a_name(first, gallery, cli):
    gallery.rename("Grace", "../Grace")
    assert cli("group", "album", "--out", "fresh", "--gallery", "staff.db", "--json").json["groups"] == {
        "_._Grace": 3,
        "person-001": 2,
    }
    gallery.add("Eileen", "eileen.png")
    Path("out/person-001").rename("out/Admiral")
    cli("group", "album", "--out", "out", "--update", "--gallery", "staff.db")
    assert set(sorting()) == {"Admiral", "Eileen"}


def test_different_people_never_share_a_folder():
    assert folder_names(["a/b", "a_b", "Ada", "ADA"]) == {
        "a_b": "a_b",
        "Ada": "Ada",
        "ADA": "ADA (2)",
        "a/b": "a_b (2)",
    }


def test_a_large_search_finds_the_other_photo_of_each_person(monkeypatch):
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(1500, 512)).repeat(2, axis=0) + random.normal(size=(3000, 512))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    monkeypatch.setattr(neighbours, "_MANY_PAIRS", 0)
    rows = np.arange(3000)
    nearest = np.concatenate([near for _, near in neighbours.nearest_neighbours(vectors, rows, rows, 32)])
    assert (nearest == (rows ^ 1)[:, None]).any(axis=1).all()
