import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.gallery import migration
from faceproof.media.opening import content_digest
from faceproof.recognition.jobs import ScanJob
from tests.support.photos import grace, variant

STORED = Path(__file__).parents[1] / "stored"


def named(cli, database):
    return [line["faces"][0]["name"] for line in cli("identify", database, "grace.png", "eileen.png", "--json").lines]


def test_everyone_is_carried_over_or_named(gallery, cli, model_files, monkeypatch):
    gallery.add("Eileen", "both.png", box=(40, 80, 130, 180))
    gallery.add("Grace", variant(grace(), 1), keep_crops=True)
    gallery.add_embeddings(["Vector"], np.ones(128))
    before = Path("staff.db").read_bytes()
    error = cli("identify", "staff.db", "grace.png", "--model", "mobileface-small", status=1).err
    assert error.strip().endswith("or run: faceproof gallery migrate staff.db --model mobileface-small --out new.db")
    with monkeypatch.context() as patch:
        Path("elsewhere").mkdir()
        patch.chdir("elsewhere")
        done = cli(
            "gallery", "migrate", "../staff.db", "--model", "mobileface-small", "--out", "../new.db", "--json"
        ).json
    assert (done["faces"], done["from_crops"], done["lost_people"]) == (3, 1, ["Vector"])
    assert (named(cli, "new.db"), Path("staff.db").read_bytes()) == (["Grace", "Eileen"], before)
    with fp.Gallery("new.db") as new:
        assert (new.model, [(face.id, face.has_crop) for face in new.faces("Grace")]) == (
            "mobileface-small",
            [(1, False), (3, True)],
        )
        assert new.add("Grace", "grace.png").skipped == ["grace.png"]
    assert (
        "exists already"
        in cli("gallery", "migrate", "staff.db", "--model", "mobileface-small", "--out", "new.db", status=1).err
    )


def test_the_photos_of_a_released_gallery_are_found_by_their_content(here, cli):
    shutil.copy(STORED / "gallery-1.db", "old.db")
    with closing(sqlite3.connect("old.db")) as db, db:  # The stored gallery's photo came from another PNG encoder.
        db.execute("UPDATE faces SET digest = ?", [content_digest("grace.png")])
    Path("album/2019").mkdir(parents=True)
    Path("grace.png").rename("album/2019/renamed.png")
    shutil.copy("eileen.png", "grace.png")  # The recorded path now holds someone else.
    migrate = ["gallery", "migrate", "old.db", "--model", "dlib", "--out", "new.db"]
    assert "--photos" in cli(*migrate, status=1).err
    assert not Path("new.db").exists()
    cli(*migrate, "--photos", "album")
    shutil.copy("album/2019/renamed.png", "grace.png")
    assert named(cli, "new.db") == ["Grace Hopper", None]


def test_an_interrupted_migration_leaves_no_file_and_goes_on(gallery, recognizer, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(migration.Store, "insert", interrupt)
        gallery.migrate("out/new.db", recognizer)
    assert not list(Path("out").iterdir())
    monkeypatch.setattr(ScanJob, "photos", interrupt)
    assert gallery.migrate("out/new.db", recognizer).faces == 1
