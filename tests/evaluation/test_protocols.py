from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.media.images import write_image
from tests.support.models import write_onnx
from tests.support.people import write_people
from tests.support.photos import blank, eileen, grace, variant


def test_unreadable_and_faceless_photos_count_as_rejected(recognizer, tmp_path):
    for name, person in (("G", grace()), ("E", eileen())):
        for number in (1, 2):
            write_image(tmp_path / name / f"{name}_000{number}.jpg", variant(person, number))
    write_image(tmp_path / "G/G_0003.jpg", blank())
    (tmp_path / "E/E_0003.jpg").write_bytes(b"not a photo")
    fold = "G 1 2\nE 1 2\nG 1 3\nE 3 3\nG 1 E 1\nG 2 E 2\nG 3 E 3\nG 1 E 2\n"
    (tmp_path / "pairs.txt").write_text("2 4\n" + fold * 2)
    result = fp.evaluate(recognizer, tmp_path)
    assert (result.accuracy, result.eer) == (0.75, 0.5)
    assert (result.pairs, result.failed_images, result.failed_pairs) == (16, 2, 6)


@pytest.mark.slow
def test_a_tenth_of_lfw_is_near_the_published_accuracy_and_equals_a_direct_computation(data, recognizer, tmp_path):
    rows = [line.split() for line in (data / "lfw/pairs.txt").read_text().splitlines()[1::10]]
    (tmp_path / "pairs.txt").write_text("\n".join(" ".join(row) for row in rows))
    result = fp.evaluate(recognizer, data / "lfw", pairs=tmp_path / "pairs.txt")

    sides = [side for row in rows for side in (row[:2], (row[0] if len(row) == 3 else row[2], row[-1]))]
    vectors = recognizer.embed_many([data / f"lfw/{name}/{name}_{int(n):04}.jpg" for name, n in sides]).embeddings
    scores, genuine = (vectors[::2] * vectors[1::2]).sum(axis=1), np.array([len(row) == 3 for row in rows])
    right = (scores >= np.arange(0.85, 0.97, 1e-4)[:, None]) == genuine
    folds = np.arange(600) // 60
    direct = [right[right[:, folds != k].sum(axis=1).argmax(), folds == k].mean() for k in range(10)]
    assert result.accuracy == pytest.approx(np.mean(direct), abs=0.004)
    assert result.accuracy > 0.98


def link_people(folder, people):
    folder.mkdir()
    for person in people:
        (folder / person.name).symlink_to(person)
    return folder


@pytest.mark.slow
def test_calibration_holds_for_other_people(data, recognizer, tmp_path):
    people = [path for path in sorted((data / "lfw").iterdir()) if path.is_dir() and len(list(path.iterdir())) <= 3]
    calibrated = fp.Recognizer(fp.calibrate(recognizer, link_people(tmp_path / "own", people[::10])))
    assert calibrated.spec.calibration.data == "own"
    others = recognizer.embed_many([next(person.iterdir()) for person in people[5::10]]).embeddings
    scores = (others @ others.T)[np.triu_indices(len(others), 1)]
    for rate in (1e-2, 1e-3):
        assert rate / 2 < np.mean(scores >= calibrated.threshold(rate)) < rate * 2


@pytest.fixture
def strangers(here):
    write_people("people")


@pytest.mark.slow
def test_calibrate_lets_an_onnx_file_decide_and_marks_what_it_could_not_measure(strangers, cli):
    model = ["--model", write_onnx(Path("mine.onnx")), "--aligned"]
    same, different = ["people/0/0.png", "people/0/1.png"], ["people/0/0.png", "people/1/0.png"]
    assert "calibrate" in cli("verify", *same, *model, status=1).err
    assert cli("calibrate", "people", *model, "--json").json["impostor_pairs"] == 594
    assert Path("mine.toml").exists()
    run = cli("verify", *same, *model, "--json")
    assert (run.json["match"], run.json["extrapolated"], run.err) == (True, True, "")
    assert cli("verify", *different, *model, "--json").json["match"] is False
    assert cli("verify", *same, *model, "--fmr", 0.1, "--json").json["extrapolated"] is False
    assert "beyond the calibration" in cli("verify", *same, *model, "--fmr", 1e-6, status=1).err


@pytest.mark.parametrize("takes", ["crop", "photo"])
def test_calibrate_writes_a_spec_for_code(takes, strangers, cli, monkeypatch):
    monkeypatch.syspath_prepend(".")
    body = "x[:, :, ::16, ::16].reshape(len(x), -1)" if takes == "crop" else "x[::16, ::16].ravel() - 127.5"
    Path(f"by_{takes}.py").write_text(f"def embed(x):\n    return {body}\n")
    Path("crops.toml").write_text("size = 112")
    spec = ["--spec", "crops.toml"] * (takes == "crop")
    cli("calibrate", "people", "--model", f"by_{takes}:embed", *spec, "--aligned", "--out", "specs/mine.toml")
    assert cli("verify", "people/3/0.png", "people/3/1.png", "--model", "specs/mine.toml", "--aligned", "--json").json[
        "match"
    ]


def test_too_few_people_are_refused(recognizer, here):
    with pytest.raises(fp.DatasetError, match="4 photos and no sub-folder"):
        fp.calibrate(recognizer, ".")
    write_image("people/Grace/1.png", grace())
    with pytest.raises(fp.DatasetError, match=r"has 1 people\. Calibration needs at least 5"):
        fp.calibrate(recognizer, "people")
