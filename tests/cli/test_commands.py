import os
import signal
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from faceproof.media.video import Video
from faceproof.recognition.pipeline import Pipeline
from tests.support.photos import both, eileen, encoded, grace, scene, variant, write_clip
from tests.support.processes import FACEPROOF, run_python, wait_until

pytestmark = pytest.mark.usefixtures("here")


def test_detect_gives_a_line_per_file_and_goes_on_after_a_bad_one(cli):
    Path("empty.jpg").touch()
    write_clip("clip.mp4", [grace()] * 2)
    empty, group, wall, clip = cli("detect", "empty.jpg", "./both.png", "blank.png", "clip.mp4", "--json").lines
    assert empty == {"path": "empty.jpg", "error": "empty.jpg is empty."}
    assert group["path"] == "./both.png"
    assert [(np.shape(face["box"]), np.shape(face["landmarks"])) for face in group["faces"]] == [((4,), (5, 2))] * 2
    assert (wall["faces"], wall["error"]) == ([], "No face was found in blank.png.")
    assert [face["time"] for face in clip["faces"]] == [0, 0.1]


@pytest.mark.slow
def test_embed_and_verify_agree(cli):
    write_clip("clip.mp4", [variant(grace(), n) for n in range(4)])
    assert "blank.png" in cli("embed", "eileen.png", "blank.png", "clip.mp4", "--out", "out/e.npz").err
    with np.load("out/e.npz") as file:
        assert (file["paths"].tolist(), file["failed"].tolist()) == (["eileen.png", "clip.mp4"], ["blank.png"])
        first, second = file["embeddings"]
    assert np.linalg.norm([first, second], axis=1) == pytest.approx([1, 1])
    verdict = cli("verify", "eileen.png", "clip.mp4", "--json").json
    assert (verdict["match"], verdict["fmr"]) == (False, 0.001)
    assert verdict["similarity"] == pytest.approx(first @ second, abs=1e-6)
    assert os.listdir("out") == ["e.npz"]  # noqa: PTH208


def test_verify_tells_of_the_choice_among_faces_and_of_the_device(cli):
    run = cli("verify", "both.png", "grace.png")
    assert run.out.startswith("Match: similarity 0.99")
    assert "the most prominent was used, at [2" in run.out
    assert "on CPU" in run.err


def test_align_mirrors_folders_and_no_two_inputs_share_an_output(cli):
    for name, photo in {"in/a/x.png": grace(), "in/a/x.jpg": eileen(), "in/b/x.png": both()}.items():
        write_image(name, photo)
    write_clip("in/clip.mp4", [grace()] * 2)
    for _ in range(2):  # the second run must not take the first one's crops for input
        cli("align", "in", "--out", "in/crops", "--all-faces", "--template", "arcface")
    crops = {path.relative_to("in/crops").as_posix(): fp.read_image(path) for path in Path("in/crops").rglob("*.png")}
    assert set(crops) == {"a/x.png", "a/x~2.png", "b/x.png", "b/x.2.png", "clip/00000.000s.png", "clip/00000.100s.png"}
    assert {crop.shape for crop in crops.values()} == {(112, 112, 3)}


@pytest.mark.slow
def test_the_gallery_from_enrolment_to_removal(cli):
    write_image("people/Zoë [bold]李/1.jpg", grace())
    write_image("people/loose.jpg", eileen())
    report = cli("gallery", "add", "g.db", "people", "--json").json
    assert (len(report["added"]), [failure["path"] for failure in report["failed"]]) == (1, ["people/loose.jpg"])
    assert [face["name"] for face in cli("identify", "g.db", "both.png", "--json").json["faces"]] == [
        "Zoë [bold]李",
        None,
    ]
    cli("gallery", "add", "g.db", "eileen.png", "--name", "Eileen")
    assert "Zoë [bold]李" in cli("gallery", "list", "g.db").out
    faces = cli("identify", "g.db", "both.png", "--json", "--top", 1).json["faces"]
    assert [[one["name"] for one in face["candidates"]] for face in faces] == [["Zoë [bold]李"], ["Eileen"]]
    cli("gallery", "remove", "g.db", "Zoë [bold]李")
    assert cli("gallery", "list", "g.db", "--json").json["people"] == [{"name": "Eileen", "faces": 1}]
    assert cli("gallery", "export", "g.db", "--out", "all.npz", "--json").json["faces"] == 1
    assert [path.name for path in Path().glob("g.db*")] == ["g.db"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [["detect"], ["identify", "staff.db"]])
def test_drawing_marks_the_faces_and_nothing_else(command, cli, gallery):
    write_clip("clip.mp4", [both(), both(), scene()])
    cli(*command, "both.png", "clip.mp4", "--draw", "marked")
    first, _, last = (frame.image for frame in Video("marked/clip.mp4").frames())
    for picture in (fp.read_image("marked/both.jpg"), first):
        changed = np.abs(picture.astype(int) - both()).max(axis=2) > 80
        assert changed[:230, :200].any()
        assert changed[:230, 200:420].any()
        assert not changed[240:, 470:].any()
    assert np.abs(last.astype(int) - scene()).max() < 20


@pytest.mark.slow
def test_boxes_do_not_flicker_between_the_searched_frames(cli):
    write_clip("clip.mp4", [grace()] * 75, [n / 25 for n in range(75)])
    cli("detect", "clip.mp4", "--draw", "marked")
    changes = [np.abs(frame.image.astype(int) - grace()).max() for frame in Video("marked/clip.mp4").frames()]
    assert len(changes) == 75
    assert min(changes) > 120


def test_what_a_model_prints_stays_out_of_the_json(cli, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("chatty.py").write_text("print('loading')\ndef embed(photo):\n    print('working')\n    return [1, 2]")
    run = cli("verify", "grace.png", "both.png", "--model", "chatty:embed", "--threshold", 0.5, "--json")
    assert (run.json["fmr"], run.err.split()) == (None, ["loading", "working", "working"])


@pytest.mark.slow
def test_file_names_that_are_not_text_or_hold_control_codes_come_back_safely(cli):
    names = [os.fsdecode(b"odd/caf\xe9.png"), "odd/x\x1b[31m.png"]
    Path("odd").mkdir()
    for name in names:
        Path(name).write_bytes(encoded(variant(grace(), len(name))))
    assert [line["path"] for line in cli("detect", "odd", "--json").lines] == names
    assert "\x1b" not in cli("detect", "odd").out
    assert len(cli("gallery", "add", "g.db", "odd", "--name", "G", "--json").json["added"]) == 2


def test_models_lists_licences_and_prints_a_spec_that_loads(cli):
    listed = {row["name"]: row["licence"] for row in cli("models", "--json").json["models"]}
    assert listed == {
        "dlib": "CC0-1.0",
        "dlib-robust": "CC-BY-4.0",
        "mobileface": "MIT",
        "mobileface-robust": "MIT AND CC-BY-4.0",
        "mobileface-small": "MIT",
        "sface": "Apache-2.0",
        "auraface": "Apache-2.0",
        "mtcnn": "MIT",
        "mtcnn-robust": "MIT AND CC-BY-4.0",
        "c2f-dan-cpu": "CC-BY-4.0",
        "pifan-cpu": "CC-BY-4.0",
        "spotter": "CC-BY-4.0",
        "yunet": "MIT",
        "yunet-large": "Apache-2.0",
        "yunet-robust": "Apache-2.0 AND CC-BY-4.0",
    }
    Path("copy.toml").write_text(cli("models", "dlib").out)
    assert tomllib.loads(Path("copy.toml").read_text())["channel_order"] == "rgb"
    assert fp.Recognizer("copy.toml").spec == fp.Recognizer().spec


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("verify grace.png blank.png", 1, "No face was found in blank.png"),
        ("verify grace.png gone.png", 1, "gone.png does not exist"),
        ("verify grace.png grace.png --model arcface", 1, 'no model "arcface"'),
        ("verify grace.png grace.png --model grace.png", 1, "not an ONNX model"),
        ("verify grace.png grace.png --model gone.toml", 1, "gone.toml cannot be read"),
        ("verify grace.png grace.png --model gone:embed", 1, "No module named 'gone'"),
        ("verify grace.png grace.png --detector retina", 1, 'no detector "retina"'),
        ("verify grace.png grace.png --fmr 5", 2, "fraction"),
        ("verify grace.png grace.png --fmr nan", 2, "fraction"),
        ("verify grace.png grace.png --threshold 2", 2, "-1 to 1"),
        ("verify grace.png grace.png --engine tpu", 2, 'no engine "tpu"'),
        ("verify grace.png grace.png --workers 0", 2, "at least 1"),
        ("verify grace.png", 2, "Missing argument"),
        ("detect gone.png", 1, "None of the inputs"),
        ("detect grace.png --draw .", 1, "could be overwritten"),
        ("detect grace.png --every -1", 2, "0 or more"),
        ("align grace.png --out blank.png", 1, "cannot be written"),
        ("align grace.png --out crops --template mine", 2, 'no template "mine"'),
        ("embed blank.png --out e.npz", 1, "was not written"),
        ("embed grace.png --out eileen.png", 2, "must end in .npz"),
        ("identify gone.db grace.png", 1, "no gallery gone.db"),
        ("identify grace.png grace.png", 1, "not a database"),
        ("identify staff.db grace.png --top 0", 2, "at least 1"),
        ("gallery add new.db gone", 1, "gone does not exist"),
        ("gallery list gone.db", 1, "no gallery gone.db"),
        ("gallery add staff.db eileen.png", 1, "pass --name"),
        ("gallery add staff.db blank.png --name Wall", 1, "No face"),
        ("gallery add . eileen.png --name E", 1, "is a folder"),
        ("gallery remove staff.db Ada", 1, 'nobody called "Ada"'),
        ("gallery export staff.db --out staff.db", 2, "must end in"),
        ("evaluate .", 1, "4 photos and no identities"),
        ("evaluate grace.png", 1, "one photo or video"),
        ("evaluate staff.db", 1, "is not UTF-8, UTF-16 or Windows-1252 text"),
        ("evaluate . --protocol mine", 2, 'no protocol "mine"'),
        ("audit gone --out o", 1, "does not exist"),
        ("audit . --out blank.png", 1, "cannot be written"),
        ("audit . --out o --suite audio", 2, 'no suite "audio"'),
        ("audit . --out o --suite partial", 1, "no identities"),
        ("audit . --out o --condition fog", 2, 'no condition "fog"'),
        ("audit . --out o --condition jpeg/500", 2, "from 1 to 100"),
        ("audit . --out o --condition word/ears", 2, "one of the regions"),
        ("audit . --out o --by sex", 1, "no column `sex`"),
        ("audit . --out o --require fnmr", 2, "not a requirement"),
        ("audit . --out o --require fmnr<0.1", 2, "Did you mean"),
        ("audit . --out o --require accuracy>95", 2, "is a fraction"),
        ("audit . --out o --require mask/0.3:fnmr<0.1", 2, "names no condition"),
        ("audit . --out o --threshold 0.9 --threshold 0.8", 2, "need 1 thresholds"),
        ("evaluate . --pairs grace.png", 1, "not UTF-8"),
        ("calibrate gone", 1, "does not exist"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(line, status, cause, cli, gallery):
    before = {path: path.read_bytes() for path in Path().rglob("*.png")}, set(Path().iterdir())
    assert cause in cli(*line.split(), status=status).err
    assert before == ({path: path.read_bytes() for path in Path().rglob("*.png")}, set(Path().iterdir()))


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_ctrl_c_ends_quietly_and_keeps_the_work(workers):
    command = [*FACEPROOF, "embed", *["grace.png"] * 5000, "--out", "e.npz", "--workers", workers]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_until(Path("e.npz.partial").exists)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=30)  # returns only once every worker has let go of the pipe
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert Path("e.npz.partial").stat().st_size > 0


@pytest.mark.slow
def test_help_loads_no_model_and_no_heavy_package():
    code = """
        import sys
        from faceproof.cli import app, main
        for command in ["", *(one.callback.__name__ for one in app.registered_commands)]:
            try:
                main([*command.split(), "--help"])
            except SystemExit as ended:
                assert not ended.code
        heavy = {"torch", "numba", "onnx", "onnxruntime", "openvino", "matplotlib", "distributed", "scipy"}
        print(sorted(heavy & {*sys.modules}))
    """
    assert run_python(code).splitlines()[-1] == "[]"


def test_a_result_that_cannot_be_saved_keeps_its_work(cli, monkeypatch):
    def full_disk(*_):
        raise fp.OutputError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(fp.Embeddings, "save", full_disk)
        cli("embed", "grace.png", "--out", "e.npz", status=1)
    monkeypatch.setattr(Pipeline, "embed_images", full_disk)
    assert cli("embed", "grace.png", "--out", "e.npz", "--json").json["embeddings"] == 1
    assert not Path("e.npz.partial").exists()


@pytest.mark.parametrize("names", [("both.png", "both.2.png"), ("both.2.png", "both.png")])
def test_a_further_face_never_overwrites_another_photos_crop(names, cli):
    Path("grace.png").rename("both.2.png")
    crops = [
        crop for line in cli("align", *names, "--all-faces", "--out", "c", "--json").lines for crop in line["crops"]
    ]
    assert len(set(crops)) == len(crops) == 3
