import csv
import shutil
import sqlite3
import subprocess
import unicodedata
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faceproof as fp
from faceproof.evaluation.calibration import measure_calibration
from faceproof.gallery.contents import StoredFaces
from faceproof.gallery.search import nearest_people
from faceproof.media.images import write_image
from tests.support.models import features, write_onnx
from tests.support.photos import blank, both, eileen, grace, variant
from tests.support.processes import FACEPROOF, wait_until


def counts(gallery):
    return {person.name: person.faces for person in gallery.people()}


def unit_vectors(count, seed=0, dimensions=128):
    vectors = np.random.default_rng(seed).normal(size=(count, dimensions)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_the_enrolled_are_named_and_strangers_are_not(gallery):
    known, stranger = gallery.identify(both())
    assert (known.name, stranger.name) == ("Grace", None)
    assert [(one.name, one.match) for one in stranger.candidates] == [("Grace", False)]
    assert gallery.identify(blank()) == []


def test_an_empty_gallery_knows_nobody(here):
    with fp.Gallery("new.db") as gallery:
        assert [(one.name, one.candidates) for one in gallery.identify(grace())] == [(None, [])]


def test_a_photo_is_stored_once_and_may_move(gallery):
    shutil.copy("grace.png", "copy.png")
    Path("grace.png").rename("moved.png")
    report = gallery.add("Grace", ["copy.png", "moved.png", "both.png", "both.png"])
    assert (len(report.added), len(report.skipped), counts(gallery)) == (1, 3, {"Grace": 2})
    assert 'already enrolled as "Grace"' in str(gallery.add("Ada", "moved.png").failed[0].error)
    assert gallery.identify("moved.png")[0].name == "Grace"


def test_names_come_back_unchanged_and_both_spellings_of_an_accent_are_one_person(gallery):
    names = [unicodedata.normalize("NFD", "Zoë 李"), "x'); DROP TABLE faces; --", "=cmd()", "<script>"]
    gallery.add_embeddings([*names, "Zoë 李"], unit_vectors(5))
    assert counts(gallery) == dict.fromkeys([*names, "Grace"], 1) | {names[0]: 2}
    gallery.export("all.csv")
    with Path("all.csv").open(encoding="utf-8", newline="") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {"Grace", names[0], names[1], "'=cmd()", "<script>"}
    for name in ("", "  ", "a\x00b"):
        with pytest.raises(fp.GalleryError, match="name"):
            gallery.add(name, eileen())


def test_an_export_fills_a_new_gallery(gallery):
    gallery.export("all.npz")
    table = fp.Embeddings.load("all.npz")
    with fp.Gallery("copy.db") as copy:
        assert copy.add_embeddings(table.names, table.embeddings) == 1
        assert copy.identify(grace())[0].name == "Grace"


def test_a_refused_batch_of_embeddings_stores_none(gallery):
    with pytest.raises(fp.GalleryError, match="name"):
        gallery.add_embeddings(["Ada", ""], unit_vectors(2))
    with pytest.raises(fp.GalleryError, match="128 numbers, not of 64"):
        gallery.add_embeddings(["Ada"], unit_vectors(1, dimensions=64))
    assert counts(gallery) == {"Grace": 1}


def test_another_model_is_refused_by_name_but_another_engine_is_not(gallery):
    with pytest.raises(
        fp.GalleryError, match=r'staff\.db was enrolled with model "dlib", not "mine"\. Leave out --model'
    ):
        fp.Gallery("staff.db", fp.Recognizer(write_onnx(Path("mine.onnx")), spec={}))
    with pytest.raises(fp.GalleryError, match='another pre-processing of "dlib"'):
        fp.Gallery("staff.db", fp.Recognizer(spec={"channel_order": "bgr"}))
    with fp.Gallery("staff.db", fp.Recognizer(engine="onnxruntime")) as same:
        assert same.identify(grace())[0].candidates[0].similarity > 0.999


def test_code_with_other_weights_under_the_same_name_is_refused(here):
    def model(seed):
        return fp.Recognizer(lambda batch: features(batch, seed), spec={})

    with fp.Gallery("g.db", model(0)) as gallery:
        gallery.add("Grace", grace())
    fp.Gallery("g.db", model(0)).close()
    with pytest.raises(fp.GalleryError, match="other weights"):
        fp.Gallery("g.db", model(1))


def test_a_pipeline_is_known_by_what_it_computes_and_not_by_its_name(here, recognizer):
    def pipeline(shift):
        return fp.Recognizer(lambda photo: np.roll(recognizer.embed(photo), shift))

    with fp.Gallery("g.db", pipeline(0)) as gallery:
        gallery.add("Grace", grace())
    fp.Gallery("g.db", fp.Recognizer(recognizer.embed)).close()
    with pytest.raises(fp.GalleryError, match="other weights"):
        fp.Gallery("g.db", pipeline(1))


def test_files_that_are_no_gallery_are_named_and_left_alone(gallery):
    gallery.add_embeddings([str(n) for n in range(99)], unit_vectors(99))
    gallery.close()
    Path("cut.db").write_bytes(Path("staff.db").read_bytes()[:9000])
    for name, statement in (("other.db", "CREATE TABLE t (x)"), ("staff.db", "PRAGMA user_version = 3")):
        with closing(sqlite3.connect(name)) as db:
            db.execute(statement)
    causes = {"grace.png": "not a database", "other.db": "another program", "staff.db": "Upgrade", "cut.db": "damaged"}
    for name, cause in causes.items():
        before = Path(name).read_bytes()
        with pytest.raises(fp.GalleryError, match=cause), fp.Gallery(name) as opened:
            opened.people()
        assert Path(name).read_bytes() == before


def test_remove_leaves_no_trace_on_disk_even_while_others_have_it_open(gallery):
    vectors = unit_vectors(600)
    gallery.add_embeddings(["Secret Person" if n % 7 == 0 else f"other {n}" for n in range(600)], vectors)
    shutil.copy("eileen.png", "secret-holiday.png")
    gallery.add("Secret Person", "secret-holiday.png")
    gallery.export("all.npz")
    table = fp.Embeddings.load("all.npz")
    own = [
        row.tobytes()[:16] for name, row in zip(table.names, table.embeddings, strict=True) if name == "Secret Person"
    ]
    traces = [b"Secret Person", b"secret-holiday", *own]

    def on_disk():
        content = b"".join(path.read_bytes() for path in Path().glob("staff.db*"))
        return [trace in content for trace in traces]

    assert all(on_disk())
    with fp.Gallery("staff.db") as other:
        assert other.identify(eileen())[0].name == "Secret Person"
        assert gallery.remove("Secret Person") == 87
        assert not any(on_disk())
        assert other.identify(eileen())[0].name is None
    assert sum(counts(gallery).values()) == 515


def test_removing_an_unknown_name_removes_nobody(gallery):
    with pytest.raises(fp.GalleryError, match='nobody called "Ada"'):
        gallery.remove("Grace", "Ada")
    assert counts(gallery) == {"Grace": 1}


def test_readers_work_during_a_write_and_then_see_it(gallery):
    with closing(sqlite3.connect("staff.db", isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM faces")
        with fp.Gallery("staff.db") as reader:
            assert reader.identify(grace())[0].name == "Grace"
            writer.execute("COMMIT")
            assert reader.identify(grace())[0].name is None


@pytest.mark.slow
def test_a_killed_enrolment_loses_nothing_and_a_second_run_finishes_it(gallery):
    for number in range(150):
        write_image(f"people/person {number // 5}/{number}.jpg", variant(eileen(), number))
    process = subprocess.Popen([*FACEPROOF, "gallery", "add", "staff.db", "people", "--workers", "1"])
    wait_until(lambda: len(gallery.people()) > 1)
    seen = sum(counts(gallery).values())
    process.kill()
    process.wait()
    stored = sum(counts(gallery).values())
    assert seen <= stored < 151
    report = gallery.add_folders("people")
    assert (len(report.skipped), len(report.added), report.failed) == (stored - 1, 151 - stored, [])
    assert counts(gallery) == {"Grace": 1} | {f"person {n}": 5 for n in range(30)}


@pytest.mark.slow
def test_two_first_enrolments_at_once_both_succeed(here):
    runs = [
        subprocess.Popen([*FACEPROOF, "gallery", "add", "g.db", f"{n}.png", "--name", n]) for n in ("grace", "eileen")
    ]
    assert [run.wait(120) for run in runs] == [0, 0]
    with fp.Gallery("g.db") as gallery:
        assert counts(gallery) == {"eileen": 1, "grace": 1}


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(1, 900), st.integers(1, 300), st.integers(1, 8))
def test_search_equals_brute_force(seed, count, queries, top):
    rng = np.random.default_rng(seed)
    people = np.sort(rng.integers(0, 1 + count // 3, count))
    faces = StoredFaces(people, unit_vectors(count, seed, 8), rng.choice(np.float32([1, 0.9]), count))
    probes = unit_vectors(queries, seed + 1, 8)
    for probe, rows in zip(probes, nearest_people(faces, probes, top), strict=True):
        scores = faces.embeddings @ probe * faces.coherence
        best = np.maximum.reduceat(scores, np.flatnonzero(np.diff(people, prepend=-1)))
        np.testing.assert_allclose(scores[rows], np.sort(best)[::-1][:top], atol=1e-6)
        assert len(set(people[rows])) == len(rows)


@pytest.mark.slow
def test_the_false_alarm_rate_holds_as_the_gallery_grows(recognizer, tmp_path):
    calibration = measure_calibration(recognizer, unit_vectors(4000, 1), np.arange(4000), "sphere")
    with fp.Gallery(tmp_path / "g.db", fp.Recognizer(spec={"calibration": calibration})) as gallery:
        for size in (10, 200, 4000):
            gallery.add_embeddings([str(n) for n in range(size)], unit_vectors(size, 2))
            alarms = np.mean([one.name is not None for one in gallery.search(unit_vectors(4000, 3), fpir=0.05, top=1)])
            assert alarms == pytest.approx(0.05, rel=0.3)
