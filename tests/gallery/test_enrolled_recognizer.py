"""A gallery finds the model and detector that enrolled it, and never runs code for that."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest

import faceproof as fp
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.catalog import SHIPPED, named_settings
from tests.support.models import expected, write_onnx

STORED = Path(__file__).parents[1] / "stored"
pytestmark = pytest.mark.usefixtures("here")

CODE = """
from pathlib import Path
Path(__file__).with_name("was-run").touch()
def embed(batch):
    return batch.reshape(len(batch), -1)[:, ::997] + 2
def detect(photo):
    marks = [[90, 110], [150, 110], [120, 140], [95, 170], [145, 170]]
    return [{"box": [60, 60, 180, 200], "landmarks": marks}]
"""


def sql(statement, *values, path="g.db"):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def change_record(**changes):
    ((text,),) = sql("SELECT record FROM recognizer")
    sql("UPDATE recognizer SET record = ?", json.dumps(json.loads(text) | changes))


def calibrated(spec, threshold):
    """The spec with this threshold at a false match rate of 0.01, which is the default for a gallery of one face."""
    curve = {"fmr": (0.1, 0.01), "threshold": (0.1, threshold), "fnmr": (), "fingerprint": spec.fingerprint}
    return spec.model_copy(update={"calibration": fp.Recognizer().spec.calibration.model_copy(update=curve)})


def enrol(recognizer, dimensions=128):
    with fp.Gallery("g.db", recognizer) as gallery:
        gallery.add_embeddings(["Ada"], np.ones(dimensions))


def own_threshold(recognizer, probe):
    """The threshold that a recogniser gives the pair of a probe and the face that `enrol` stores."""
    point = backend_of(recognizer).operating_point(0.01, None)
    return round(point.thresholds(probe[None] / np.linalg.norm(probe), np.ones((1, 128)) / 128**0.5).item(), 3)


def threshold(path="g.db", dimensions=128):
    with fp.Gallery(path) as gallery:
        return round(gallery.search(np.ones(dimensions))[0].candidates[0].threshold, 3)


@pytest.fixture
def run(cli):
    def add_or_identify(command, *flags, status=0):
        start = ["gallery", "add", "--name", "Grace"] if command == "add" else ["identify", "--threshold", 0.9]
        return cli(*start, "g.db", "grace.png", "--workers", 1, *flags, status=status)

    return add_or_identify


@pytest.fixture
def code(here, monkeypatch):
    """A module that leaves a file behind when it is imported. Calling this forgets that it was."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("own_code.py").write_text(CODE)

    def was_run():
        sys.modules.pop("own_code", None)
        existed = (here / "was-run").exists()
        (here / "was-run").unlink(missing_ok=True)
        return existed

    yield was_run
    was_run()


@pytest.mark.parametrize("given_as", ["spec file", "--spec", "file beside", "dict", "ModelSpec"])
def test_the_model_and_its_preprocessing_are_found_from_another_folder(given_as, here, monkeypatch):
    write_onnx(Path("mine.onnx"))
    Path("mine.toml" if given_as == "file beside" else "s.toml").write_text('source="mine.onnx"\nchannel_order="bgr"')
    model, spec = {
        "spec file": ("s.toml", None),
        "--spec": ("mine.onnx", "s.toml"),
        "file beside": ("mine.onnx", None),
        "dict": ("mine.onnx", {"channel_order": "bgr"}),
        "ModelSpec": (fp.ModelSpec(source="mine.onnx", channel_order="bgr"), None),
    }[given_as]
    first = fp.Recognizer(model, spec=spec)
    with fp.Gallery("g.db", first) as gallery:
        gallery.add_embeddings(["Grace"], expected(first.align("grace.png"), bgr=True))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with fp.Gallery(here / "g.db") as gallery:
        assert gallery.identify(here / "grace.png", threshold=0.9)[0].candidates[0].similarity > 0.9999


@pytest.mark.parametrize("given_as", ["model", "spec"])
def test_a_site_calibration_is_followed_while_its_file_describes_the_model(given_as, recognizer):
    calibrated(recognizer.spec, 0.5).save("site.toml")
    enrol(fp.Recognizer(**{given_as: "site.toml"}))
    assert threshold() == 0.5
    calibrated(recognizer.spec, 0.6).save("site.toml")
    assert threshold() == 0.6
    for text in ('source = "dlib"\nchannel_order = "bgr"', 'source = "dlib"\nsha256 = "0"', "not TOML", None):
        Path("site.toml").write_text(text) if text else Path("site.toml").unlink()
        with pytest.warns(fp.FaceproofWarning, match=r"site\.toml is gone or has changed"):
            assert threshold() == 0.5


def test_a_calibration_given_in_python_is_kept_but_a_shipped_one_is_not(recognizer):
    enrol(fp.Recognizer(spec={"calibration": calibrated(recognizer.spec, 0.5).calibration}))
    assert threshold() == 0.5
    change_record(given_keys=[])  # as if an earlier release had shipped that calibration
    assert threshold() == own_threshold(recognizer, np.ones(128))


def test_a_model_file_that_is_calibrated_after_the_enrolment_decides():
    first = fp.Recognizer(write_onnx(Path("mine.onnx")), spec={})
    enrol(first, 32)
    calibrated(first.spec, 0.4).save("mine.toml")
    assert threshold(dimensions=32) == 0.4


@pytest.mark.slow
def test_flags_win_over_the_record(recognizer, cli):
    calibrated(recognizer.spec, 0.5).save("site.toml")
    calibrated(recognizer.spec, 0.7).save("other.toml")
    enrol(fp.Recognizer("site.toml"))

    def identify(*flags):
        result = cli("identify", "g.db", "grace.png", "--json", "--workers", 1, *flags)
        return round(result.json["faces"][0]["candidates"][0]["threshold"], 3), result.err

    assert identify() == (0.5, "")
    assert identify("--spec", "other.toml") == (0.7, "")
    assert identify("--model", "dlib", "--flat-threshold") == (round(recognizer.threshold(0.01), 3), "")
    hardened, notes = identify("--robust", "--flat-threshold")
    assert hardened == round(fp.Recognizer(robust=True).threshold(0.01), 3)
    assert "--robust takes another model" in notes


def test_a_moved_or_changed_model_is_named_and_stops_only_what_needs_it(run, cli):
    write_onnx(Path("mine.onnx"))
    fp.Recognizer("mine.onnx", spec={}).spec.save("mine.toml")
    run("add", "--model", "mine.onnx")
    file = Path("mine.onnx").absolute()
    file.rename("moved.onnx")
    assert f"{file}, which is no longer there. Pass it as --model" in run("identify", status=1).err
    assert cli("gallery", "list", "g.db", "--json").json["model"] == "mine"
    assert cli("gallery", "export", "g.db", "--out", "all.csv", "--json").json["faces"] == 1
    for damage in (lambda: write_onnx(file, seed=1), lambda: file.write_bytes(file.read_bytes()[:99])):
        damage()
        assert f"{file}, which has changed. Pass the original as --model" in run("add", status=1).err
    assert "Grace at" in run("identify", "--model", "moved.onnx").out
    assert cli("gallery", "remove", "g.db", "Grace", "--json").json["faces"] == 1


@pytest.mark.slow
def test_a_detector_file_is_used_again_until_it_moves_or_changes(run, cli):
    write_onnx(Path("mine.onnx"))
    detector, file = onnx.load(SHIPPED / "mtcnn-robust.onnx"), Path("det.onnx").absolute()
    detector.doc_string = "This gives the file a checksum of its own."
    onnx.save(detector, file)
    box = run("add", "--model", "mine.onnx", "--detector", "det.onnx", "--json").json["added"][0]["box"]
    assert run("identify", "--json").json["faces"][0]["box"] == box
    assert run("identify", "--json", "--detector", "mtcnn").json["faces"][0]["box"] != box
    assert f"enrolled with mine and the detector {file}." in cli("gallery", "list", "g.db").out
    assert f"but mtcnn is used, so people may be missed. Pass --detector {file}" in (
        run("identify", "--model", "mine.onnx").err
    )
    file.rename("moved.onnx")
    assert f"{file}, which is no longer there. Pass it as --detector" in run("identify", status=1).err
    file.write_bytes(b"other")
    assert f"{file}, which has changed" in run("identify", status=1).err
    assert run("identify", "--json", "--detector", "moved.onnx").json["faces"][0]["box"] == box


@pytest.mark.slow
def test_a_gallery_of_crops_is_searched_with_photos(recognizer):
    with fp.Gallery("g.db", fp.Recognizer(aligned=True)) as gallery:
        gallery.add("Grace", recognizer.align("grace.png"))
    with fp.Gallery("g.db") as gallery:
        assert (gallery.detector, [one.name for one in gallery.identify("both.png")]) == ("none", ["Grace", None])


def test_a_model_that_is_code_must_be_named(run, code):
    Path("s.toml").write_text('source = "own_code:embed"')
    run("add", "--model", "s.toml")
    assert code()
    assert "code own_code:embed, and opening a gallery never runs code" in run("identify", status=1).err
    assert "Pass --model own_code:embed" in run("identify", "--model", "dlib", status=1).err
    assert not code()
    assert "Grace at" in run("identify", "--model", "s.toml").out


def test_a_detector_that_is_code_gives_way_to_the_models_own_with_a_warning(run, code):
    run("add", "--detector", "own_code:detect")
    assert code()
    assert "but mtcnn is used, so people may be missed. Pass --detector own_code:detect" in run("identify").err
    assert not code()


@pytest.mark.parametrize("source", ["own_code:embed", "{}/own_code.py:embed", "{}/s.toml", "{}/S.TOML/.", "s.toml"])
def test_no_source_in_the_file_runs_code(source, recognizer, code, here):
    for name in ("s.toml", "S.TOML"):
        Path(name).write_text('source = "own_code:embed"')
    enrol(recognizer)
    sql("UPDATE model SET source = ?", source.format(here))
    with pytest.raises(fp.GalleryError, match="--model"):
        threshold()
    assert not code()


def test_no_spec_or_detector_in_the_record_runs_code(recognizer, code, here):
    calibrated(recognizer.spec, 0.5).save("site.toml")
    enrol(fp.Recognizer("site.toml"))
    Path("site.toml").write_text('source = "own_code:embed"')
    with pytest.warns(fp.FaceproofWarning, match="gone or has changed"):
        assert threshold() == 0.5
    change_record(model_file=None, detector=f"{here}/own_code.py:detect", detector_sha256="0")
    with pytest.raises(fp.GalleryError, match="--detector"):
        threshold()
    spec = {"source": "own_code:embed", "detector": "own_code:detect"}
    change_record(detector="none", detector_sha256="", spec=spec, given_keys=list(spec))
    with pytest.raises(fp.ModelError, match="--detector"):
        threshold()
    assert not code()


def test_a_stored_record_gives_its_detector_and_thresholds():
    shutil.copy(STORED / "gallery-record-1.db", "g.db")
    with fp.Gallery("g.db") as gallery:
        assert (gallery.detector, threshold()) == ("mtcnn-robust", 0.5)


def test_a_damaged_record_loses_no_faces(recognizer):
    enrol(recognizer)
    sql("UPDATE recognizer SET record = '[1'")
    with pytest.warns(fp.FaceproofWarning, match="damaged"):
        assert threshold() == own_threshold(recognizer, np.ones(128))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "flags", "model"),
    [
        ("gallery-1.db", [], "dlib"),
        ("gallery-1.db", ["--robust"], "dlib-robust"),
        ("gallery-robust-1.db", [], "dlib-robust"),
        ("gallery-robust-1.db", ["--robust"], "dlib-robust"),
    ],
)
def test_released_galleries_need_no_model_and_are_not_written_to(file, flags, model, run, cli):
    shutil.copy(STORED / file, "g.db")
    result = run("identify", *flags)
    assert ("Grace Hopper at" in result.out, f"Model {model}," in result.err) == (True, True)
    assert "detector" not in result.err
    assert cli("gallery", "list", "g.db", "--json").json["detector"] is None
    assert Path("g.db").read_bytes() == (STORED / file).read_bytes()


def test_a_released_gallery_of_a_file_opens_and_asks_for_a_spec_that_it_lacks(run):
    write_onnx(Path("mine.onnx"))
    Path("mine.toml").write_text("mean = 0")
    run("add", "--model", "mine.onnx")
    sql("DROP TABLE recognizer")
    assert "Grace at" in run("identify").out
    Path("mine.toml").rename("s.toml")
    assert "Pass the --model and --spec that enrolled it" in run("identify", status=1).err
    assert "Grace at" in run("identify", "--spec", "s.toml").out


def test_an_open_gallery_follows_the_first_enrolment_of_another():
    with fp.Gallery("g.db") as waiting:
        assert waiting.search(np.ones(128))[0].candidates == []
        enrol(fp.Recognizer(write_onnx(Path("mine.onnx")), spec={}), 32)
        assert waiting.search(np.ones(32), threshold=0.9)[0].name == "Ada"


def test_a_first_enrolment_that_another_model_overtakes_stores_nothing(recognizer):
    def overtake(photo):
        enrol(fp.Recognizer(spec={"channel_order": "bgr"}))
        return recognizer.detect(photo)

    with fp.Gallery("g.db", fp.Recognizer(detector=overtake)) as late:
        with pytest.raises(fp.GalleryError, match="another pre-processing"):
            late.add("Grace", "grace.png")
        assert ([person.name for person in late.people()], late.detector) == (["Ada"], "mtcnn")


def test_a_model_that_cannot_be_loaded_makes_no_gallery(run):
    run("add", "--detector", "gone.onnx", status=1)
    assert not Path("g.db").exists()
    Path("g.db").touch()
    run("add", "--spec", "gone.toml", status=1)
    assert Path("g.db").read_bytes() == b""
    assert "Enrolled 1 face" in run("add").out


def test_the_stored_default_is_for_new_galleries_on_the_command_line(run, cli, here, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(here))
    run("add")
    fp.Recognizer(write_onnx(Path("mine.onnx")), spec={}).spec.save("mine.toml")
    fp.set_default_model("mine.onnx")
    assert "Model dlib," in run("identify").err
    for name in ("empty.db", "python.db"):
        fp.Gallery(name).close()
    assert cli("gallery", "add", "empty.db", "grace.png", "--name", "Grace", "--json").json["model"] == "mine"
    with fp.Gallery("python.db") as gallery:
        gallery.add_embeddings(["Ada"], np.ones(128))
        assert gallery.model == "dlib"


@pytest.mark.slow
def test_a_pack_is_found_again_and_may_be_named_where_it_has_moved(model_files, run):
    Path("pack").mkdir()
    write_onnx(Path("pack/w600k.onnx"))
    shutil.copy(model_files / "scrfd_2.5g_bnkps.onnx", "pack/det.onnx")
    box = run("add", "--model", "pack", "--json").json["added"][0]["box"]
    assert "Model pack," in run("identify").err
    result = run("identify", "--json")
    assert (result.json["faces"][0]["box"], result.err) == (box, "")
    Path("pack").rename("moved")
    assert run("identify", "--json", "--model", "moved") == result


@pytest.mark.slow
def test_a_mobileface_gallery_keeps_its_stack(model_files, run, cli):
    run("add", "--model", "mobileface")
    listing = cli("gallery", "list", "g.db", "--json").json
    assert (listing["model"], listing["detector"]) == ("mobileface", named_settings("mobileface")["detector"])
    for flags in ([], ["--robust"], ["--detector", "mtcnn"]):
        result, model = run("identify", *flags), "mobileface-robust" if "--robust" in flags else "mobileface"
        assert ("Grace at" in result.out, f"Model {model}," in result.err) == (True, True)
    refusal = run("identify", "--model", "dlib", status=1).err
    assert 'g.db was enrolled with model "mobileface", not "dlib". Leave out --model, or' in refusal
