import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.gallery import contents
from faceproof.media.images import write_image
from tests.support.photos import eileen, grace, resized, scene, variant, write_clip
from tests.support.processes import run_python

STORED = Path(__file__).parents[1] / "stored"


def counts(gallery):
    return {person.name: person.faces for person in gallery.people()}


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


@pytest.fixture
def mistaken(gallery):
    """Grace has faces 1 to 3, and face 4 is Eileen under her name."""
    for number in (1, 2):
        write_image(f"grace{number}.png", variant(grace(), number))
    assert not any(face.warning for face in gallery.add("Grace", ["grace1.png", "grace2.png"]).added)
    (wrong,) = gallery.add("Grace", "eileen.png").added
    assert (wrong.id, 'does not match the other faces of "Grace"' in wrong.warning) == (4, True)
    return gallery


def test_a_wrong_face_is_found_shown_and_moved(mistaken, cli):
    assert mistaken.identify("eileen.png")[0].name == "Grace"
    shown = cli("gallery", "show", "staff.db", "Grace", "--json").json["faces"]
    assert (shown[3]["id"], shown[3]["path"]) == (4, str(Path("eileen.png").absolute()))
    (doubt,) = cli("gallery", "check", "staff.db", "--sheet", "sheet.png", "--json").json["doubts"]
    assert (doubt["id"], doubt["own"]["match"], doubt["other"]) == (4, False, None)
    assert fp.read_image("sheet.png").shape[1] > 4 * 160
    cli("gallery", "move", "staff.db", "--face", 4, "Eileen")
    assert [mistaken.identify(photo)[0].name for photo in ("eileen.png", "grace.png")] == ["Eileen", "Grace"]
    assert "No face is doubted" in cli("gallery", "check", "staff.db").out


def test_two_wrong_photos_do_not_vouch_for_each_other_nor_taint_their_owner(mistaken):
    assert mistaken.add("Grace", variant(eileen(), 1)).added[0].warning is None
    (right,) = mistaken.add("Eileen", variant(eileen(), 2)).added
    assert 'matches "Grace"' in right.warning
    assert {doubt.face.id: doubt.other.name for doubt in mistaken.check()} == {4: "Eileen", 5: "Eileen"}


def test_strict_refuses_both_kinds_of_doubt(gallery, cli):
    write_image("again.png", variant(grace(), 1))
    assert (
        "does not match" in cli("gallery", "add", "staff.db", "eileen.png", "--name", "Grace", "--strict", status=1).err
    )
    assert (
        'matches "Grace"' in cli("gallery", "add", "staff.db", "again.png", "--name", "Ada", "--strict", status=1).err
    )
    cli("gallery", "add", "staff.db", "again.png", "--name", "Grace", "--strict")
    assert counts(gallery) == {"Grace": 2}
    with fp.Gallery("raw.db", fp.Recognizer(spec={"calibration": None})) as raw, pytest.raises(fp.CalibrationError):
        raw.add("Grace", "grace.png", strict=True)


def test_people_are_renamed_and_merged_and_a_failed_correction_changes_nothing(mistaken, cli):
    mistaken.move([3, 4], "G. Hopper")
    assert "gallery merge" in cli("gallery", "rename", "staff.db", "G. Hopper", "Grace", status=1).err
    assert "no face 99" in cli("gallery", "move", "staff.db", "--face", 1, "--face", 99, "X", status=1).err
    assert "no face 99" in cli("gallery", "remove", "staff.db", "--face", 1, "--face", 99, status=1).err
    cli("gallery", "remove", "staff.db", "Grace", "--face", 1, status=2)
    cli("gallery", "merge", "staff.db", "Grace", "Grace", status=1)
    cli("gallery", "merge", "staff.db", "Grace", "Nobody", status=1)
    assert counts(mistaken) == {"G. Hopper": 2, "Grace": 2}
    cli("gallery", "merge", "staff.db", "G. Hopper", "Grace")
    cli("gallery", "rename", "staff.db", "Grace", "Grace Hopper")
    assert (counts(mistaken), mistaken.identify("grace.png")[0].name) == ({"Grace Hopper": 4}, "Grace Hopper")


def test_an_erased_face_leaves_no_trace_and_its_id_is_never_given_again(gallery, cli):
    gallery.add("Eileen", "eileen.png", keep_crops=True)
    ((vector, jpeg),) = rows("staff.db", "SELECT embedding, jpeg FROM faces JOIN crops ON face = id")
    assert [face.has_crop for name in ("Grace", "Eileen") for face in gallery.faces(name)] == [False, True]
    cli("gallery", "remove", "staff.db", "--face", 2)
    left = b"".join(file.read_bytes() for file in Path().glob("staff.db*"))
    assert not any(trace in left for trace in (vector[:32], jpeg[1000:1032], jpeg[-40:], b"Eileen", b"eileen.png"))
    assert gallery.add("Eileen", "eileen.png").added[0].id == 3


def test_a_picture_comes_from_the_crop_or_from_the_unchanged_photo(gallery, recognizer):
    write_clip("clip.mp4", [scene()] * 3 + [scene((eileen(), 100, 20))] * 3)
    gallery.add("Eileen", "clip.mp4", keep_crops=True)
    assert recognizer.verify(gallery.picture(1), "grace.png")
    Path("clip.mp4").unlink()
    shutil.copy("eileen.png", "grace.png")
    assert gallery.picture(1) is None
    assert recognizer.verify(gallery.picture(2), "eileen.png")


def test_a_box_chooses_one_of_several_faces(gallery, cli):
    add = ["gallery", "add", "staff.db", "both.png", "--name"]
    cli(*add, "Eileen", "--box", "40,80,130,180")
    cli(*add, "Grace")
    assert cli(*add, "Eileen", "--box", "[45, 85, 125, 175]", "--json").json["skipped"] == ["both.png"]
    assert 'already enrolled as "Grace"' in cli(*add, "Ada", "--box", "280,90,390,210", status=1).err
    assert (counts(gallery), gallery.identify("eileen.png")[0].name) == ({"Eileen": 1, "Grace": 2}, "Eileen")
    assert "640×360" in cli(*add, "Ada", "--box", "700,0,800,100", status=1).err
    assert "blank" in cli(*add, "Ada", "--box", "500,100,600,200", status=1).err
    for box in ("1,2,3", "100,100,50,50", "a,b,c,d", "nan,0,9,9"):
        cli(*add, "Ada", "--box", box, status=2)


def test_a_box_enrols_a_face_that_the_detector_misses(here):
    photo, blind = scene((resized(eileen(), 0.8), 100, 50)), fp.Recognizer(min_face=300)
    with fp.Gallery("g.db", blind) as gallery:
        assert gallery.add("Eileen", photo).failed
        assert gallery.add("Eileen", photo, box=(160, 95, 240, 195)).added[0].warning is None
    with fp.Gallery("g.db") as gallery:
        assert [gallery.identify(name)[0].name for name in ("eileen.png", "grace.png")] == ["Eileen", None]


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_an_export_imports_whole_and_only_once(suffix, gallery, cli):
    gallery.add(
        "=Eileen, Jr.", write_clip("clip.mp4", [scene((variant(eileen(), number), 100, 20)) for number in (0, 1)])
    )
    gallery.export(f"out.{suffix}")
    done = cli("gallery", "import", "copy.db", f"out.{suffix}", "--json")
    assert (done.json["faces"], "is assumed" in done.err) == (2, suffix == "csv")
    cli("gallery", "export", "copy.db", "--out", "copy.npz")
    gallery.export("original.npz")
    copy, original = map(fp.Embeddings.load, ("copy.npz", "original.npz"))
    assert (copy.names, copy.paths) == (original.names, original.paths)
    assert np.allclose(
        copy.embeddings * copy.coherence[:, None], original.embeddings * original.coherence[:, None], atol=1e-6
    )
    for database in ("copy.db", "staff.db"):
        assert cli("gallery", "import", database, f"out.{suffix}", "--json").json == {"faces": 0, "skipped": 2}


def test_an_export_brings_its_model_and_is_refused_by_another(gallery, cli, model_files):
    cli("gallery", "add", "small.db", "eileen.png", "--name", "Eileen", "--model", "mobileface-small")
    cli("gallery", "export", "small.db", "--out", "small.npz")
    assert 'model "mobileface-small", not "dlib"' in cli("gallery", "import", "staff.db", "small.npz", status=1).err
    with fp.Gallery("new.db") as new:
        assert (new.import_faces("small.npz"), new.model, new.identify("eileen.png")[0].name) == (
            1,
            "mobileface-small",
            "Eileen",
        )


def test_a_damaged_table_imports_nothing(gallery, cli):
    gallery.export("out.csv")
    header, row = Path("out.csv").read_text().splitlines()
    for text in (f"{header}\n{row}\n{row[:-200]}", f"{header}\n{row.replace('0.', 'x', 1)}", "name,path\nA,b"):
        Path("bad.csv").write_text(text)
        assert "bad.csv" in cli("gallery", "import", "new.db", "bad.csv", status=1).err
    assert not Path("new.db").exists()


def test_after_an_addition_only_the_new_face_is_read(here, recognizer, monkeypatch):
    vectors, read, fill = np.eye(128, dtype=np.float32), [], contents.fill_faces
    monkeypatch.setattr(
        contents, "fill_faces", lambda db, faces, clauses: read.append(len(faces.people)) or fill(db, faces, clauses)
    )
    with fp.Gallery("g.db", recognizer) as gallery:

        def found():
            return [answer.name for answer in gallery.search(vectors[[0, 100, 101]], threshold=0.5)]

        gallery.add_embeddings([f"p{row}" for row in range(100)], vectors[:100])
        assert found() == ["p0", None, None]
        shutil.copy("g.db", "fork.db")
        run_python("import faceproof, numpy; faceproof.Gallery('g.db').add_embeddings(['new'], numpy.eye(128)[100])")
        assert (found(), read) == (["p0", "new", None], [100, 1])
        with fp.Gallery("fork.db", recognizer) as fork:
            fork.add_embeddings(["other", "next"], vectors[[101, 102]])
        Path("fork.db").replace("g.db")
        assert found() == ["p0", None, "other"]
        gallery.rename("p0", "first")
        assert found() == ["first", None, "other"]


def test_a_gallery_of_format_1_is_only_migrated_by_a_change(here, cli):
    shutil.copy(STORED / "gallery-1.db", "g.db")
    for command in (["show", "g.db", "Grace Hopper"], ["check", "g.db"], ["export", "g.db", "--out", "before.npz"]):
        cli("gallery", *command)
    cli("gallery", "rename", "g.db", "Nobody", "X", status=1)
    assert Path("g.db").read_bytes() == (STORED / "gallery-1.db").read_bytes()
    cli("gallery", "add", "g.db", "eileen.png", "--name", "Eileen", "--keep-crops")
    assert rows("g.db", "PRAGMA user_version") == [(2,)]
    assert [
        line["faces"][0]["name"] for line in cli("identify", "g.db", "grace.png", "eileen.png", "--json").lines
    ] == ["Grace Hopper", "Eileen"]


_KILLED_RENAME = """
import os, signal, sqlite3, sys
import faceproof as fp

def die_at(statement):
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def traced(*arguments, **options):
    db = connect(*arguments, **options)
    db.execute("PRAGMA cache_size = 1")
    db.set_trace_callback(die_at)
    return db

connect = sqlite3.connect
for left in range(1, 200):
    path = f"{left}.db"
    open(path, "wb").write(open(sys.argv[1], "rb").read())
    if not os.fork():
        gallery = fp.Gallery(path)
        sqlite3.connect = traced
        gallery.rename("Grace Hopper", "Grace")
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""


def test_a_kill_at_any_statement_of_the_migration_leaves_one_format_whole(here):
    subprocess.run([sys.executable, "-c", _KILLED_RENAME, STORED / "gallery-1.db"], check=True, timeout=120)
    files, states = list(Path().glob("*.db")), set()
    assert len(files) > 20
    for file in files:
        with fp.Gallery(file, create=False) as gallery:
            (person,) = gallery.people()
            states.add((person, *rows(file, "PRAGMA user_version")[0], len(rows(file, "PRAGMA table_info(faces)"))))
            gallery.rename(person.name, "Again")
    assert states == {(fp.Person("Grace Hopper", 1), 1, 6), (fp.Person("Grace", 1), 2, 8)}
