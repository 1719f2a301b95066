"""Gates: a stored baseline, requirements on one model and on each group, and the files that CI systems read."""

import json
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from tests.support.models import write_onnx
from tests.support.people import PEOPLE

pytestmark = pytest.mark.slow

OPTIONS = {"conditions": "noise/50", "by": "sex", "fmr": 0.05}
CALL = ["audit", "people.csv", "--aligned", "--condition", "noise/50", "--by", "sex", "--fmr", 0.05]


@pytest.fixture
def old(model):
    fp.audit(model, "people.csv", **OPTIONS).save("old", faces=False)


def function_model(model, change, name="new"):
    """The toy model, shown its crops after `change`."""

    def embed(batch):
        crops = (batch.transpose(0, 2, 3, 1) * 127.5 + 127.5).round().astype(np.uint8)
        return model.embed_crops([change(crop) for crop in crops])

    return fp.Recognizer(embed, spec={"name": name}, aligned=True)


def test_the_same_model_passes_without_the_old_one_and_with_moved_and_shuffled_data(old, cli):
    Path("toy.onnx").rename("new.onnx")
    header, *lines = Path("people.csv").read_text().splitlines()
    shutil.move("people", "moved/people")
    Path("moved/people.csv").write_text("\n".join([header, *reversed(lines)]))
    call = ["audit", "moved/people.csv", *CALL[2:], "--model", "new.onnx", "--baseline", "old", "--tolerance", 0]
    assert "new passes the comparison with the baseline." in cli(*call, "--out", "new").out
    differences = json.loads(Path("new/summary.json").read_text())["baseline"]
    assert {row["first_rate"] - row["second_rate"] for row in differences} == {0}
    assert {row["group"] for row in differences} == {"", "F", "M"}


def test_a_model_with_the_wrong_scaling_fails_in_every_file(old, cli):
    write_onnx(Path("new.onnx"))
    Path("new.toml").write_text("mean = -3000\nstd = 1")
    fp.audit(fp.Recognizer("toy.onnx", aligned=True), "people.csv", threshold=0.4, **OPTIONS).save("old", faces=False)
    call = [*CALL, "--model", "new.onnx", "--baseline", "old", "--out", "new", "--junit", "new.xml", "--threshold", 0.4]
    assert "new is worse than the baseline: false matches" in cli(*call, status=3).err
    summary = json.loads(Path("new/summary.json").read_text())
    assert (summary["passed"], summary["recommendation"]["headline"]) == (False, "Do not release new.")
    assert "## Do not release new." in Path("new/summary.md").read_text()
    suite = ElementTree.parse("new.xml").getroot()[0]
    assert len(suite.findall("testcase/failure")) == int(suite.get("failures")) == len(summary["unmet"])
    assert len(suite) == int(suite.get("tests")) > len(summary["unmet"])
    cli(*call, "--tolerance", 1)


def test_the_manuals_gate_passes_a_real_model_and_fails_it_with_the_wrong_scaling(data, model_files, here, cli):
    folders = [folder for folder in sorted((data / "lfw").glob("A*")) if len(list(folder.iterdir())) > 1][:20]
    rows = [f"{photo},{folder.name}" for folder in folders for photo in sorted(folder.iterdir())[:2]]
    Path("photos.csv").write_text("\n".join(["path,identity", *rows]))
    shutil.copy(fp.export_model("mobileface", "old.onnx"), "new.onnx")
    manual = (Path(__file__).parents[2] / "docs/gate.md").read_text("utf-8")
    old, new = ([*shlex.split(line), "--condition", "clean"] for line in re.findall(r"\$ faceproof (.*)", manual))
    cli(*old)
    cli(*new)
    Path("new.toml").write_text("mean = 0\nstd = 1")
    errors = cli(*new, status=3).err
    assert "new is worse than the baseline: rejections" in errors.replace("mobileface", "new")
    assert "not met: clean:fnmr<=0.05" in errors


def test_a_loss_in_one_group_alone_is_found_and_named(model):
    options = OPTIONS | {"conditions": "clean", "threshold": 0.2}
    fp.audit(model, "people.csv", **options).save("old", faces=False)
    women = {fp.read_image(f"people/{p}/{photo}.png").tobytes() for p in range(1, PEOPLE, 2) for photo in (1, 2)}
    biased = function_model(model, lambda crop: crop[::-1, ::-1] if crop.tobytes() in women else crop)
    unmet = fp.audit(biased, "people.csv", baseline="old", **options).unmet
    assert "rejections for sex “F” on unaltered photos rose" in unmet[0]
    assert not any("“M”" in line for line in unmet)


def test_a_baseline_holds_no_picture_embedding_or_name(model):
    Path("people.csv").write_text(Path("people.csv").read_text().replace(".png,", ".png,Person "))
    fp.audit(model, "people.csv", **OPTIONS).save("old")
    text = Path("old/baseline.json").read_text()
    assert (json.loads(text)["format"], ".png" in text, "Person" in text, "base64" in text) == (1, False, False, False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "It was made with --seed 0, and this audit with --seed 1"),
        ({"quick": True}, "without --quick, and this audit with --quick"),
        ({"fmr": 0.01}, "with --fmr 0.05, and this audit with --fmr 0.01"),
        ({"probes": 9}, "without --probes, and this audit with --probes 9"),
        ({"conditions": "mask/0.5"}, "Only it has --condition noise/50. Only this audit has --condition mask/0.5"),
        ({"by": "camera"}, "split by sex, and this audit by camera"),
        ({"threshold": 0.3}, "no calibration and no --threshold, so leave out --threshold"),
        ({"baseline_model": "other"}, 'holds the models "toy"'),
        ("photo", "differ in their names or contents"),
        (("7/1.png,7,", "7/1.png,9,"), "other identities"),
        ((",7,probe,F", ",7,probe,M"), "other groups in the columns sex"),
    ],
)
def test_other_data_or_settings_are_refused_by_name_before_anything_is_embedded(change, cause, model, old):
    if change == "photo":
        write_image("people/3/1.png", fp.read_image("people/3/2.png"))
    elif isinstance(change, tuple):
        Path("people.csv").write_text(Path("people.csv").read_text().replace(*change))
    options = OPTIONS | (change if isinstance(change, dict) else {})
    never_run = function_model(model, lambda crop: pytest.fail("A photo was embedded."))
    with pytest.raises(fp.UsageError, match=cause):
        fp.audit(never_run, "people.csv", baseline="old", **options)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:500], "is not valid JSON"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace('"trials": [', '"trials": [1, ', 1), "are not those of 40 people"),
        (lambda text: text.replace('"condition": ["noise"', '"condition": ["other"'), "has results missing"),
        (lambda text: "{}", "is not the baseline of an audit"),
    ],
)
def test_a_damaged_baseline_is_named(edit, cause, model, old):
    Path("old/baseline.json").write_text(edit(Path("old/baseline.json").read_text()))
    with pytest.raises(fp.DatasetError, match=cause):
        fp.audit(model, "people.csv", baseline="old", **OPTIONS)


def test_a_baseline_opens_as_editors_save_it_and_by_any_file_of_its_report(model, old):
    content = json.loads(Path("old/baseline.json").read_text())
    Path("copy.json").write_text(json.dumps(content, indent=1), encoding="utf-16", newline="\r\n")
    for baseline in ("copy.json", "old/report.html"):
        assert fp.audit(model, "people.csv", baseline=baseline, **OPTIONS).unmet == []


def test_neither_the_baseline_nor_a_users_file_is_overwritten(old, cli):
    call, stored = [*CALL, "--model", "toy.onnx"], Path("old/baseline.json").read_bytes()
    assert "holds the baseline" in cli(*call, "--baseline", "old", "--out", "old/.", status=1).err
    assert "holds no baseline.json" in cli(*call, "--baseline", "people", "--out", "new", status=1).err
    assert "is no JUnit file" in cli(*call, "--junit", "people.csv", "--out", "new", status=1).err
    assert (Path("old/baseline.json").read_bytes(), Path("new").exists()) == (stored, False)
    Path("old/summary.md").write_text("My notes")
    assert "left as it is" in cli(*call, "--out", "old").err
    assert Path("old/summary.md").read_text() == "My notes"


def test_a_gate_uses_the_deployed_thresholds_if_both_sides_have_them(model):
    calibrated = fp.Recognizer("toy.onnx", spec=fp.calibrate(model, "people"), aligned=True)
    options = OPTIONS | {"seed": 3, "probes": 30}
    on_sample = fp.audit(calibrated, "people.csv", **options)
    on_sample.save("old", faces=False)
    gated = fp.audit(calibrated, "people.csv", baseline="old", **options)
    assert gated.rows[0]["threshold"] == calibrated.threshold(0.05) != on_sample.rows[0]["threshold"]
    assert {row["first_rate"] - row["second_rate"] for row in gated.summary["baseline"]} == {0}
    uncalibrated = fp.audit(model, "people.csv", baseline="old", **options)
    assert uncalibrated.summary["models"][0]["deployed"] is False
    assert any("as toy is not calibrated" in note for note in uncalibrated.notes)
    with pytest.raises(fp.CalibrationError, match="is not calibrated"):
        fp.audit(model, "people.csv", deployed=True)


def test_a_requirement_binds_one_model_or_each_group_and_the_banner_admits_unbound_groups(model):
    blind = function_model(model, lambda crop: np.tile(crop[:16, :32], (7, 4, 1))[:, :112], "for | <b>")
    rows = fp.audit(model, "people.csv", **OPTIONS).rows
    overall, worst = rows[0]["fnmr"], max(rows[1:3], key=lambda row: row["fnmr"])
    assert worst["fnmr"] > overall
    rule = f"clean:fnmr<={overall}"
    both = fp.audit([model, blind], "people.csv", require=[f"{rule} for toy.onnx", f"{rule} for for | <b>"], **OPTIONS)
    assert [line.partition(": ")[2].partition(" has")[0] for line in both.unmet] == ["for | <b>"]
    page = both.save("both", faces=False).read_text()
    assert "for \\| \\<b\\>" in Path("both/summary.md").read_text()
    assert f"but not in these groups: sex “{worst['group']}”" in page
    assert (
        "All requirements are met" not in fp.audit(model, "people.csv", require=rule, **OPTIONS).save("a").read_text()
    )
    (line,) = fp.audit(model, "people.csv", require=f"{rule} in each group for toy", **OPTIONS).unmet
    assert line.endswith(f"by sex, in the group “{worst['group']}”.")
    for text, cause in ((f"{rule} for other", "names no model"), (f"{rule} in each group", "this audit has none")):
        with pytest.raises(fp.UsageError, match=cause):
            fp.audit(model, "people", require=text)
