"""We remove and replace only what we made, and what holds faces is its owner's alone."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import faceproof as fp
from faceproof.datasets.crops import Crop
from faceproof.storage import temporary
from faceproof.storage.files import atomic_path, files_under, make_folder, write_bytes
from faceproof.storage.journal import Journal
from tests.support.models import write_onnx
from tests.support.photos import eileen, grace, write_clip

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def database(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        for statement in statements:
            connection.execute(statement)


def interrupted(path):
    def stop():
        with Journal(path) as journal:
            list(journal.results(Crop, "settings", ["a"], [b"a"], lambda _: iter([Crop(np.ones((1, 3)), np.zeros(2))])))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stop()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["weights.pt", "staff.db", "closed.db", "lab.db", "grace.png", "link", "work", "dir"])
def test_a_checkpoint_that_names_a_users_file_is_refused(name, recognizer, gallery):
    Path("weights.pt").write_bytes(b"PK weights")
    Path("work-journal").write_text("my diary")
    Path("link").symlink_to("weights.pt")
    Path("dir").mkdir()
    database("lab.db", "CREATE TABLE results (key BLOB, count INTEGER, value BLOB)", "CREATE TABLE mine (a)")
    with fp.Gallery("closed.db", recognizer) as closed:
        closed.add("Eileen", "eileen.png")
    before = everything()
    with pytest.raises(fp.OutputError, match="not the saved progress"):
        recognizer.embed_many("grace.png", checkpoint=name)
    with pytest.raises(fp.OutputError, match="not the saved progress"):
        fp.audit(recognizer, ".", checkpoint=name)
    assert everything() == before


def test_an_empty_file_serves_as_a_checkpoint(recognizer):
    handle, name = tempfile.mkstemp(dir=".")
    os.close(handle)
    interrupted(name)
    assert Path(name).stat().st_size
    assert len(recognizer.embed_many("grace.png", checkpoint=name)) == 1
    assert not Path(name).exists()


def test_a_journal_that_all_could_read_resumes_and_becomes_private():
    interrupted("work")
    assert mode("work") == 0o600
    Path("work").chmod(0o644)
    with Journal("work") as journal:
        (stored,) = journal.results(Crop, "settings", ["a"], [b"a"], lambda _: iter([]))
        assert (stored.pixels.tolist(), mode("work")) == ([[1, 1, 1]], 0o600)


def test_a_journal_that_cannot_be_written_costs_a_warning_and_no_result(recognizer):
    with pytest.warns(fp.FaceproofWarning, match="Progress cannot be kept"), Journal("grace.png/work") as journal:
        assert len(recognizer.embed_many(["grace.png", "eileen.png"], checkpoint=journal)) == 2


def test_a_result_that_was_saved_at_the_checkpoints_place_stays(recognizer):
    with Journal("e.npz"):
        recognizer.embed_many("grace.png").save("e.npz")
    assert len(fp.Embeddings.load("e.npz")) == 1


@pytest.mark.parametrize(
    "name", ["staff.db", "gallery.npz", "model.onnx", "model.npz", "link.npz", "grace.png", "w.npz"]
)
def test_embeddings_never_replace_a_gallery_a_model_or_an_input(name, recognizer, gallery):
    database("gallery.npz", "CREATE TABLE people (name)")
    shutil.copy(write_onnx(Path("model.onnx")), "model.npz")
    Path("link.npz").symlink_to("eileen.png")
    np.savez("w.npz", weights=np.ones(3))
    table, before = recognizer.embed_many("grace.png"), everything()
    with pytest.raises(fp.OutputError, match=name):
        table.save(name)
    assert everything() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("align grace.png --out out", "grace.png"),
        ("complete grace.png --out out", "grace.png"),
        ("detect grace.png --draw out", "grace.jpg"),
        ("detect clip.mp4 --draw out", "clip.mp4"),
        ("audit . --out out", "results.csv"),
        ("audit . --out out", "report.html"),
        ("audit . --out out", "audit.partial"),
        ("embed grace.png --out out/e.npz", "e.npz.partial"),
        ("demo --out out", "demo.png"),
        ("harden --data . --out out", "report.html"),
        ("harden --data . --out out", "held-out/0000.png"),
    ],
)
def test_a_users_file_in_the_output_folder_is_refused_before_any_work(line, file, cli):
    write_clip(Path("clip.mp4"), [grace()] * 2)
    (own := Path("out", file)).parent.mkdir(parents=True)
    if own.suffix in (".png", ".jpg"):
        Image.fromarray(eileen()[:200, :200]).save(own)
    else:
        own.write_bytes(Path("clip.mp4").read_bytes() if own.suffix == ".mp4" else b"path,identity\n")
    before = everything()
    assert str(own.parent) in cli(*line.split(), status=1).err
    assert everything() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "embed grace.png --out out/e.npz",
        "align grace.png --out out",
        "detect grace.png clip.mp4 --draw out",
        "gallery export staff.db --out out/e.csv",
    ],
)
def test_outputs_with_faces_are_private_and_can_be_written_again(line, cli, gallery):
    write_clip(Path("clip.mp4"), [grace()] * 2)
    for _ in range(2):
        cli(*line.split())
        assert {mode(file) for file in Path("out").iterdir()} == {0o600}


@pytest.mark.parametrize(("old", "private", "new"), [(0o644, True, 0o600), (0o400, True, 0o400), (0o640, False, 0o640)])
def test_replacing_a_file_never_widens_its_mode(old, private, new):
    Path("file").touch(old)
    write_bytes("file", b"new", private=private)
    assert mode("file") == new


def test_a_killed_writers_file_goes_with_the_next_write_and_a_live_one_stays():
    code = """
from faceproof.storage.files import atomic_path
with atomic_path("out/names.csv") as path:
    path.write_text("Ada")
    print(path, flush=True)
    input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        half = Path(writer.stdout.readline().decode().strip())
        Path("out/.mine.tmp").touch()
        with atomic_path("out/a") as own:
            write_bytes("out/b", b"")
            assert (mode(half), own.exists()) == (0o600, True)
        writer.kill()
    (released := Path("out/.0123456789abcdef.tmp")).touch()
    os.utime(released, (0, 0))
    write_bytes("out/a", b"")
    assert sorted(path.name for path in Path("out").iterdir()) == [".mine.tmp", "a", "b"]


def test_a_large_folder_is_not_listed_for_each_file(monkeypatch):
    for number in range(2000):
        Path(str(number)).touch()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(temporary.os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for number in range(40):
        write_bytes(str(number), b"")
    assert len(listed) == 2


@pytest.mark.parametrize("line", ["align in --out out", "detect in --draw out"])
def test_names_that_would_be_too_long_are_cut_and_kept_apart(line, cli):
    Path("in").mkdir()
    for name in ("é" * 126 + "a.j", "é" * 126 + "b.j", "z" * 251 + ".png"):
        shutil.copy("grace.png", Path("in", name))
    cli(*line.split())
    stems = sorted(path.stem for path in Path("out").iterdir())
    assert [stem[:100] for stem in stems] == ["z" * 100, "é" * 100, "é" * 100]
    assert stems[0] == "z" * 251


def test_a_name_that_cannot_be_written_fails_alone(recognizer):
    Path("out/eileen.png").mkdir(parents=True)
    failed, written = fp.write_crops(recognizer, ["eileen.png", "grace.png"], "out")
    assert "is a folder" in str(failed.error)
    assert Path(written.crops[0]).is_file()


@pytest.mark.slow
def test_a_photo_under_1100_folders_is_aligned(cli):
    deep = Path(*["d"] * 1100)
    make_folder("in" / deep)
    shutil.copy("grace.png", "in" / deep)
    try:
        cli("align", "in", "--out", "out")
        assert list(files_under("out")) == [str("out" / deep / "grace.png")]
    finally:
        subprocess.run(["rm", "-rf", "in", "out"], check=True)  # pytest's own removal would recurse
