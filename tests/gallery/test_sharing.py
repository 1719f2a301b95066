"""A gallery file among forks, other users and full disks."""

import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tempfile
import textwrap
import time
import warnings
from contextlib import closing, contextmanager
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import faceproof as fp
from faceproof.gallery import connections, contents, database
from tests.support.processes import run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, modes and resource limits")

# The face of person number n is the nth unit vector.
PRELUDE = """
import os, sys, json, sqlite3, threading, time, numpy as np, faceproof as fp
FACES = np.eye(128, dtype="float32")
def names(gallery):
    return [found.name for found in gallery.search(FACES[:4], threshold=0.9)]
"""
FACES = np.eye(128, dtype=np.float32)


def script(code):
    return PRELUDE + textwrap.dedent(code)


def names(gallery):
    return [found.name for found in gallery.search(FACES[:4], threshold=0.9)]


def folder_content(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_intact(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.fixture
def owner(tmp_path, monkeypatch, recognizer):
    monkeypatch.chdir(tmp_path)
    with fp.Gallery("g.db", recognizer) as gallery:
        gallery.add_embeddings(["Ada", "Ben"], FACES[:2])
        yield gallery


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
@pytest.mark.parametrize("parent", ["gallery.close()", "gallery.add_embeddings(['Dev'], FACES[3])"])
def test_what_a_forked_child_adds_is_kept(owner, parent, leave):
    code = f"""
        gallery = fp.Gallery("g.db")
        names(gallery)
        wait, go = os.pipe()
        with gallery._store.database.kept_open():  # as during an enrolment
            gallery.people()
            child = os.fork()
        if not child:
            os.read(wait, 1)
            assert gallery.add_embeddings(["Cleo"], FACES[2]) == 1
            {leave}
        {parent}
        os.write(go, b"x")
        assert os.wait()[1] == 0
    """
    run_python(script(code))
    assert names(owner) == ["Ada", "Ben", "Cleo", "Dev" if "Dev" in parent else None]
    assert_intact("g.db")


@linux_only
def test_forks_beside_a_writing_thread_lose_nothing(owner):
    code = """
        import multiprocessing
        gallery, done, added = fp.Gallery("g.db"), threading.Event(), []
        random = np.random.default_rng(0)
        def write():
            while not done.is_set():
                added.append(gallery.add_embeddings(["thread"] * 50, random.normal(size=(50, 128))))
        gallery.search(FACES[0], threshold=0.9)
        (thread := threading.Thread(target=write)).start()
        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=gallery.add_embeddings, args=(["child"], FACES[n])) for n in range(2, 10)]
        for child in children:
            child.start()
        done.set()
        for one in (thread, *children):
            one.join()
        print(sum(added))
    """
    added = int(run_python(script(code)))
    assert {person.name: person.faces for person in owner.people()} == {"Ada": 1, "Ben": 1, "child": 8, "thread": added}
    assert_intact("g.db")


@pytest.mark.slow
@linux_only
def test_a_transaction_that_outlasts_a_fork_is_left_to_the_parent(owner):
    code = """
        from faceproof.gallery import database
        database._SECONDS_BEFORE_FORK = 0.1
        gallery, inside, finish = fp.Gallery("g.db"), threading.Event(), threading.Event()
        def write():
            with gallery._store.database.write():  # enough to spill from SQLite's cache into the log
                gallery.add_embeddings(["Cleo"] * 5000, np.random.default_rng(0).normal(size=(5000, 128)))
                inside.set()
                finish.wait()
        (thread := threading.Thread(target=write)).start()
        inside.wait()
        if not os.fork():
            for use in (gallery.people, lambda: fp.Gallery("g.db")):
                try:
                    use()
                except fp.GalleryError as error:
                    print(error)
            gallery.close()
            sys.exit(0)
        assert os.wait()[1] == 0
        finish.set()
    """
    assert run_python(script(code)).count("forked in the middle of a transaction") == 2
    assert {person.name: person.faces for person in owner.people()} == {"Ada": 1, "Ben": 1, "Cleo": 5000}
    assert_intact("g.db")


def test_without_create_what_is_no_gallery_is_refused_and_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"empty.db": b"", "byte.db": b"x", "text.db": b"name,photo\n" * 99}.items():
        Path(name).write_bytes(content)
    code = """
        import os, sqlite3
        sqlite3.connect("blank.db").execute("PRAGMA journal_mode = WAL").connection.close()
        sqlite3.connect("other.db").executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)").connection.close()
        killed = sqlite3.connect("killed.db").executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
        os._exit(0)
    """
    run_python(code)
    before = folder_content()
    causes = dict.fromkeys(["empty", "blank"], "is empty") | dict.fromkeys(["byte", "text"], "not a database")
    for name, cause in (causes | dict.fromkeys(["other", "killed"], "another program")).items():
        for create in (False,) if cause == "is empty" else (False, True):
            with pytest.raises(fp.GalleryError, match=cause):
                fp.Gallery(f"{name}.db", create=create)
    after = folder_content()
    assert before.keys() == after.keys()
    assert {name for name in before if before[name] != after[name]} <= {"killed.db-shm"}  # only an index


@linux_only
def test_an_empty_file_becomes_a_private_gallery(tmp_path, recognizer):
    (path := tmp_path / "g.db").touch()
    path.chmod(0o644)
    with fp.Gallery(path, recognizer) as gallery, gallery._store.database.kept_open():
        gallery.add_embeddings(["Ada"], FACES[0])
        assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600] * 3


@contextmanager
def files_limited_to(size):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@linux_only
def test_on_a_full_disk_searches_work_and_remove_tells_the_truth(owner, recognizer):
    owner.add_embeddings(["many"] * 500, np.random.default_rng(0).normal(size=(500, 128)))
    outcomes = []
    for size in (0, 20_000, 100_000, 10**7):
        shutil.copy("g.db", path := f"{size}.db")
        with fp.Gallery(path, recognizer) as gallery:
            with warnings.catch_warnings(record=True, action="always") as caught, files_limited_to(size):
                before = names(gallery)[0]
                try:
                    gallery.remove("Ada")
                    said = str(caught[0].message) if caught else "done"
                except fp.GalleryError as error:
                    said = str(error)
                after = names(gallery)[0]
            assert (before, after) == ("Ada", names(gallery)[0])
            assert ("Nobody was removed" in said) == (after == "Ada")
            outcomes.append(said)
            if "remove the name again" in said:
                with pytest.raises(fp.GalleryError, match="earlier removals left on the disk is erased"):
                    gallery.remove("Ada")
                assert not any(FACES[0].tobytes() in file.read_bytes() for file in Path().glob(f"{path}*"))
        assert_intact(path)
    assert "Nobody was removed" in outcomes[0]
    assert outcomes[2].startswith("Removed from")
    assert outcomes[3] == "done"


class Reader:
    """A process that keeps g.db open, and may write neither to it nor, unless `writable_folder`, beside it."""

    def __init__(self, *, writable_folder):
        code = """
            recognizer = fp.Recognizer()
            if os.geteuid() == 0:
                with fp.Gallery("g.db", recognizer) as warm:  # imports all that a search needs
                    names(warm)
                os.setgid(65534), os.setuid(65534)
            gallery = fp.Gallery("g.db", recognizer, create=False)
            for line in sys.stdin:
                try:
                    print(json.dumps(eval(line)), flush=True)
                except fp.GalleryError as error:
                    print(json.dumps(str(error)), flush=True)
        """
        Path("g.db").chmod(0o644)
        Path().chmod(0o777 if writable_folder else 0o755)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, "-c", script(code)], **pipes)

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, expression="names(gallery)"):
        self.send(expression)
        return self.answer()


@pytest.fixture(params=["read-only folder", "writable folder"])
def shared(request, monkeypatch, recognizer):
    """The owner's gallery, and another user's process that reads it."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("needs root on Linux, to start a process as another user")
    with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as patch:  # tmp_path is closed to others
        patch.chdir(folder)
        with fp.Gallery("g.db", recognizer) as gallery:
            gallery.add_embeddings(["Ada", "Ben"], FACES[:2])
            reader = Reader(writable_folder=request.param == "writable folder")
            with reader.process:
                yield gallery, reader


@pytest.mark.slow
def test_another_user_sees_every_change_and_leaves_no_files(shared, recognizer):
    owner, reader = shared
    assert reader.ask() == ["Ada", "Ben", None, None]
    assert "read-only for you" in reader.ask("gallery.remove('Ada')")
    owner.remove("Ben")
    owner.add_embeddings(["Cleo"], FACES[2])
    assert reader.ask() == ["Ada", None, "Cleo", None]
    assert list(folder_content()) == ["g.db"]

    with owner._store.database.kept_open():
        owner.remove("Cleo")
        owner.add_embeddings(["Dev"], FACES[3])
        assert reader.ask() == ["Ada", None, None, "Dev"]

    killed = """
        gallery = fp.Gallery("g.db")
        with gallery._store.database.kept_open():
            gallery.remove("Ada")
            gallery.add_embeddings(["Ben"], FACES[1])
            os._exit(0)
    """
    run_python(script(killed))
    assert Path("g.db-wal").stat().st_size
    assert reader.ask() == names(owner) == [None, "Ben", None, "Dev"]

    with fp.Gallery("new.db", recognizer) as new:
        new.add_embeddings(["Esi"], FACES[0])
    Path("new.db").chmod(0o644)
    Path("new.db").replace("g.db")
    assert reader.ask() == ["Esi", None, None, None]
    assert list(folder_content()) == ["g.db"]


@pytest.mark.slow
def test_another_user_never_reads_half_of_a_change(shared):
    owner, reader = shared
    random = np.random.default_rng(0)
    reader.ask()
    reader.send(
        "list({str(names(gallery)) + str({one.faces for one in gallery.people()} - {1, 200})"
        " for _ in iter(lambda: os.path.exists('stop'), True)})"
    )
    try:
        for _ in range(25):
            crowd = random.normal(size=(200, 128))
            owner.add_embeddings(["crowd"] * 200 + ["Cleo", "Dev"], np.vstack([crowd, FACES[2:4]]))
            owner.remove("crowd", "Cleo", "Dev")
    finally:
        Path("stop").touch()
    assert set(reader.answer()) == {"['Ada', 'Ben', None, None]set()", "['Ada', 'Ben', 'Cleo', 'Dev']set()"}
    assert {path.stat().st_uid for path in Path().iterdir()} == {0}


def test_a_read_without_writing_is_repeated_if_a_writer_came_and_went(owner):
    seen = []

    def read(db):
        seen.append(db.execute("SELECT count(*) FROM people").fetchall()[0][0])
        if len(seen) == 1:
            run_python(script("fp.Gallery('g.db').remove('Ada')"))
        return seen[-1]

    assert connections.read_without_writing(Path("g.db"), read) == 1
    assert seen == [2, 1]


def test_faces_that_were_read_while_a_writer_came_and_went_are_not_kept(owner, monkeypatch):
    database = owner._store.database
    state, read_faces, counts = database.file_state(), contents.fill_faces, []

    def read_beside_a_writer(*arguments):
        faces = read_faces(*arguments)
        counts.append(len(faces.people))
        if len(counts) == 1:
            run_python(script("fp.Gallery('g.db').remove('Ada')"))
        return faces

    monkeypatch.setattr(database, "file_state", lambda: state)
    monkeypatch.setattr(database, "_may_write", lambda: False)
    monkeypatch.setattr(contents, "fill_faces", read_beside_a_writer)
    assert names(owner) == names(owner) == [None, "Ben", None, None]
    assert counts == [2, 1]


@pytest.mark.parametrize("may_write", [True, False])
def test_changes_are_seen_though_the_file_system_shows_none(owner, recognizer, monkeypatch, may_write):
    with fp.Gallery("g.db", recognizer) as reader:
        state = reader._store.database.file_state()._replace(modified_ns=0)  # a clock that ticks in whole seconds
        monkeypatch.setattr(reader._store.database, "file_state", lambda: state)
        monkeypatch.setattr(reader._store.database, "_may_write", lambda: may_write)
        assert names(reader) == ["Ada", "Ben", None, None]
        with owner._store.database.write() as db:
            db.execute("UPDATE faces SET embedding = ? WHERE id = 1", [FACES[2].tobytes()])
        assert names(reader) == [None, "Ben", "Ada", None]


def test_a_warm_search_reads_nothing_and_still_sees_the_next_change(owner, recognizer, monkeypatch):
    assert owner._store.contents.get().faces is owner._store.contents.get().faces
    time.sleep(0.15 if Path("g.db").stat().st_mtime_ns % 10**9 else 2.2)
    names(owner)
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", None)
        assert names(owner) == ["Ada", "Ben", None, None]
    with fp.Gallery("g.db", recognizer) as other, other._store.database.kept_open():
        other.add_embeddings(["Cleo"], FACES[2])
        assert names(owner) == ["Ada", "Ben", "Cleo", None]


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_file_that_takes_the_gallerys_place_is_seen(owner, recognizer, put):
    assert names(owner)[0] == "Ada"
    with fp.Gallery("new.db", recognizer) as new:
        new.add_embeddings(["Cleo"], FACES[2])
    put("new.db", "g.db")
    assert names(owner) == [None, None, "Cleo", None]
    Path("g.db").unlink()
    with pytest.raises(fp.GalleryError, match="No such file"):
        names(owner)
    assert not list(Path().glob("g.db*"))


@linux_only
@pytest.mark.parametrize("name", ["a?mode=ro.db", "a#b.db", "100%25 é.db", "file:x.db", ":memory:", "\udcff.db"])
def test_any_file_name_works(tmp_path, monkeypatch, recognizer, name):
    monkeypatch.chdir(tmp_path)
    with fp.Gallery(name, recognizer) as gallery:
        gallery.add_embeddings(["Ada"], FACES[0])
        monkeypatch.setattr(database, "is_writable", lambda _: False)
        assert names(gallery)[0] == "Ada"
    assert list(folder_content()) == [name]


def test_a_unc_path_reaches_sqlite_unchanged_and_without_a_host(monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", lambda address, *_, **__: urlsplit(address))
    uri = connections.connect(PureWindowsPath(r"\\server\share\a b#1.db"), "mode=ro")
    assert (uri.netloc, unquote(uri.path), uri.query) == ("", r"\\server\share\a b#1.db", "mode=ro")
