import csv
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import faceproof as fp
from faceproof.training.classification.task import ClassificationTask
from tests.support.training import tensors

pytestmark = pytest.mark.slow


def study(name="my.toml", *, workers=1, **options):
    return fp.study(name, out="out", runs="runs", workers=workers, **options)


def rates(done):
    return {row["yaw"]: row["accuracy"] for row in done.rows}


def test_a_users_study_and_network_fail_exactly_where_they_must(lab, cli):
    run = cli("study", "my.toml", "--out", "out", "--runs", "runs", "--seeds", 2, "--workers", 1, "--json")
    assert "2 runs on 48 photos of 3 people" in run.err
    assert "50 steps to train" in run.err
    (total,) = run.json["totals"]
    assert (total["accuracy"], total["seen"], total["unseen"], total["std"]) == (0.75, 1, 0, 0)
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert [(float(row["yaw"]), float(row["light"]), float(row["accuracy"])) for row in rows] == 2 * [
        (-10, 15, 1),
        (0, 15, 1),
        (10, 15, 1),
        (60, 15, 0),
    ]
    assert {(row["images"], row["training_images"]) for row in rows} == {("3", "9"), ("3", "0")}
    assert Path("out/plots/frontal-by-yaw.svg").read_text().count("Recognition rate") == 1


def test_studies_share_a_run_until_its_recipe_data_or_code_changes(lab):
    assert study().trained == 1
    Path("other.toml").write_text(Path("my.toml").read_text().replace("Frontal", "Renamed"))
    assert study("other.toml", settings={"seeds": 2, "groups": {"a": 0.5}}).trained == 1
    assert study(settings={"training": {"steps": 3}}, dry_run=True).estimated_seconds > 0
    assert study(dry_run=True).estimated_seconds == 0
    with Path("colour_net.py").open("a") as file:
        file.write("    def forward(self, x):\n        return 0 * super().forward(x)\n")
    blind = study()
    assert blind.totals[0]["accuracy"] == pytest.approx(1 / 3)
    assert "learnt only 33.3%" in blind.notes[0]


def test_an_interrupted_study_goes_on_to_the_same_weights(lab, monkeypatch):
    losses, calls = ClassificationTask.losses, []

    def counted(task, *arguments, **options):
        calls.append(options.get("progress"))
        if calls[-1] == 0.4 and task.recipe.seed == 1 and calls.count(0.4) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return losses(task, *arguments, **options)

    monkeypatch.setattr(ClassificationTask, "losses", counted)
    with pytest.raises(KeyboardInterrupt):
        study(settings={"seeds": 2})
    assert study(settings={"seeds": 2}).trained == 1
    assert len([progress for progress in calls if progress is not None]) == 50
    fp.study("my.toml", out="out", runs="whole", workers=1, settings={"seeds": [1]})
    (whole,) = (folder for folder in Path("whole").iterdir() if folder.is_dir())
    np.testing.assert_equal(*({k: v.numpy() for k, v in tensors(at).items()} for at in (whole, f"runs/{whole.name}")))


def test_a_copy_of_a_test_photo_is_not_trained_on_and_a_broken_one_counts_as_missed(lab):
    shutil.copy("photos/0_0_1.png", "photos/0_0_0.png")
    Path("photos/1_10_1.png").write_bytes(b"no photo")
    with pytest.warns(fp.FaceproofWarning, match="Copies of test photos.*: 1 found"):
        done = study(settings={"test": {"site": "North"}})
    assert rates(done) == {-10: 1, 0: 1, 10: 5 / 6, 60: 0}
    assert [row["training_images"] for row in done.rows] == [6, 5, 6, 0]
    assert [Path(failure.path).name for failure in done.failed] == ["1_10_1.png"]


def test_a_run_that_diverges_ends_no_other_and_names_stay_text(lab):
    wild = {"training": {"optimiser": {"rate": 1e38, "clip": 0}}}
    done = study(settings={"cases": {"=<b>$x$": wild, "=<i>$y^$": {}}, "axes": ["yaw", "site", "light"]})
    assert {total["case"] for total in done.totals} == {"Frontal", "=<i>$y^$"}
    assert 'failed in "=<b>$x$"' in done.notes[0]
    assert "<i>" not in done.report.read_text()
    assert "\n'=<i>" in Path("out/results.csv").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("train.yaw = { from = -10, to = 10 }", 'train.identity = ["p0", "p2"]', "leaves p1 without training images"),
        ("from = -10, to = 10", "from = 70", "leaves p0 and 2 more without"),
        ('["yaw"]', '["pitch"]', "no axis `pitch`. It has: yaw, light, site, identity"),
        ("train.yaw", "train.jaw", "no axis `jaw`. Did you mean `yaw`?"),
        ("train.yaw", "trian.yaw", "unknown key `cases.trian` (did you mean `train`?)"),
        ("to = 10", "too = 10", "unknown key `cases.train.too` (did you mean `to`?)"),
        ("axes", "axis", "unknown key `axis` (did you mean `axes`?)"),
        ("steps", "stepz", "unknown key `stepz`"),
        ("{ from = -10, to = 10 }", "[0, 30]", "No picture has `yaw` 30. Among its values are -10, 0, 10, 60"),
        ("{ from = -10, to = 10 }", "{ normal = [200, 1] }", "200 is outside the limits"),
        ("from = -10, to = 10", "from = 10, to = -10", "range from 10 to -10 is empty"),
        ("train.yaw", "train.site", '`site` holds text, such as "south"'),
        ("size = 32", "size = 32, augment.flip = 0.5", "`augment.flip`"),
        ("colour_net.py:Colour", "lenet", 'no architecture "lenet"'),
        ("colour_net.py:Colour", "colour_net.py:Color", "cannot be loaded"),
        ("photos.csv", "absent.csv", 'needs the data "absent.csv"'),
        ("[data]", "format = 2\n[data]", "Upgrade"),
        ("[data]", 'groups.a = ["p9"]\n[data]', '"p9", who the data lacks'),
        ("[data]", "[data]\nbackgrounds = 3", "`backgrounds` does not go with `photos`"),
    ],
)
def test_a_fault_is_named_before_anything_trains(old, new, cause, lab):
    Path("my.toml").write_text(Path("my.toml").read_text().replace(old, new))
    with pytest.raises(fp.FaceproofError) as raised:
        study()
    assert cause in str(raised.value)
    assert not Path("runs").exists()
    assert not Path("out").exists()


def test_train_exports_a_classifier_and_l1_shrinks_its_weights(lab, monkeypatch):
    settings = {"size": 32, "steps": 30, "batch": 8, "network": {"backbone": "colour_net.py:Colour"}}
    lines = Path("photos.csv").read_text().splitlines(keepends=True)
    Path("frontal.csv").write_text("".join(line for line in lines if ",60," not in line))
    made = fp.train("alexnet-cpu", data="frontal.csv", out="plain", optimiser={"rate": 0.5}, **settings)
    assert made.figures == {"recognition_rate": 1}
    pictures = np.stack([fp.read_image(f"photos/{person}_0_0.png") for person in (2, 0, 1)]).transpose(0, 3, 1, 2)
    (logits,) = onnxruntime.InferenceSession(made.model).run(None, {"pictures": np.float32(pictures / 127.5 - 1)})
    assert logits.argmax(1).tolist() == [2, 0, 1]
    monkeypatch.setattr(ClassificationTask, "export", lambda task, path: None)
    fp.train("alexnet-cpu", data="frontal.csv", out="l1", optimiser={"rate": 0.5}, loss={"l1": 0.2}, **settings)
    plain, shrunk = (tensors(run)["weights.classifier.1.weight"].abs().sum() for run in ("plain", "l1"))
    assert shrunk < plain / 3


def test_a_measured_axis_is_split_into_bins(lab):
    header, *lines = Path("photos.csv").read_text().splitlines()
    cells = [line.split(",") for line in lines]
    jittered = [f"{path},{person},{float(yaw) + at / 100},15,x" for at, (path, person, yaw, *_) in enumerate(cells)]
    Path("photos.csv").write_text("\n".join([header, *jittered]))
    done = study(settings={"cases": {"Frontal": {"train": {"yaw": {"to": 11}}}}})
    assert rates(done) == {-10: 1, 0: 1, 10: 1, 60: 0}
