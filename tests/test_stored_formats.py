"""Files that version 1 of each format wrote; the faces are Matplotlib's sample portrait. They must always open."""

import csv
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.detector_files import extract_network
from faceproof.runtime.engines import Engine, Network
from tests.support.photos import eileen, grace
from tests.support.training import stored_runs_data

STORED = Path(__file__).with_name("stored")


def test_a_normalisation_of_version_1_gives_the_threshold_that_it_gave():
    point = backend_of(fp.Recognizer(STORED / "normalised-1.toml")).operating_point(1e-3, None)
    first, second = np.eye(128, dtype=np.float32)[:2, None]  # Its cohort was made up.
    assert point.thresholds(first, second).item() == pytest.approx(0.262009, abs=1e-5)


def test_a_gallery_of_version_1_opens_and_still_knows_its_person(recognizer, tmp_path):
    with fp.Gallery(shutil.copy(STORED / "gallery-1.db", tmp_path), recognizer) as gallery:
        assert [(person.name, person.faces) for person in gallery.people()] == [("Grace Hopper", 1)]
        assert [gallery.identify(photo)[0].name for photo in (grace(), eileen())] == ["Grace Hopper", None]
        assert gallery.identify(grace())[0].candidates[0].similarity > 0.995


def test_embeddings_of_version_1_open_and_lie_in_todays_space(recognizer):
    table = fp.Embeddings.load(STORED / "embeddings-1.npz")
    assert (table.paths, [failure.path for failure in table.failed]) == (["grace.png"], ["blank.png"])
    assert table.fingerprint == recognizer.spec.fingerprint
    assert table.embeddings[0] @ recognizer.embed(grace()) > 0.995


def test_a_job_whose_journal_version_0_1_0_left_finishes_and_removes_it(here, cli):
    shutil.copy(STORED / "journal-1.partial", "e.npz.partial")
    cli("embed", "grace.png", "--out", "e.npz")
    assert fp.Embeddings.load("e.npz").paths == ["grace.png"]
    assert not list(here.glob("e.npz.*"))


def test_a_spec_of_version_1_keeps_its_calibration():
    assert round(fp.Recognizer(STORED / "spec-1.toml").threshold(1e-3), 4) == 0.9261


@pytest.mark.slow
def test_a_gallery_that_earlier_robust_weights_began_opens(tmp_path):
    with fp.Gallery(shutil.copy(STORED / "gallery-robust-1.db", tmp_path), fp.Recognizer(robust=True)) as gallery:
        assert [gallery.identify(photo)[0].name for photo in (grace(), eileen())] == ["Grace Hopper", None]
        assert gallery.identify(grace())[0].candidates[0].similarity > 0.99


def test_a_spec_of_earlier_robust_weights_keeps_its_thresholds_and_says_so():
    with pytest.warns(fp.FaceproofWarning, match="earlier weights"):
        renewed = fp.Recognizer(STORED / "spec-robust-1.toml", robust=True)
    assert renewed.spec.space == fp.Recognizer(robust=True).spec.space
    assert (round(renewed.threshold(1e-3), 6), renewed.spec.figures) == (0.925486, {})
    with pytest.raises(fp.ModelError, match="other weights"):
        fp.Recognizer(STORED / "spec-robust-1.toml", spec={"sha256": fp.Recognizer().spec.sha256})


def test_a_generator_run_of_version_1_renders_its_row_again():
    run = STORED / "generator-1"
    (row,) = csv.DictReader((run / "metadata.csv").read_text(encoding="utf-8-sig").splitlines())
    assert fp.psnr(fp.GeneratedFaces(run).render(row).image, fp.read_image(run / row["file_name"])) > 40


@pytest.mark.slow
def test_a_checkpoint_and_a_recipe_of_version_1_resume(tmp_path):
    out = shutil.copytree(STORED / "run-1", tmp_path / "run")
    made = fp.train(STORED / "run-1/recipe.toml", data=stored_runs_data(tmp_path / "a.rec"), out=out)
    assert (made.resumed_from, made.steps) == (3, 6)
    crop = np.indices((32, 32, 3)).sum(axis=0).astype(np.uint8) * 3
    then, now = (fp.Recognizer(model).embed_crops([crop])[0] for model in (STORED / "trained-1.onnx", made.model))
    assert then @ now > 0.99


def test_an_exported_model_of_version_1_keeps_its_spec_and_thresholds():
    recognizer = fp.Recognizer(STORED / "trained-1.onnx", aligned=True)
    assert (recognizer.spec.name, recognizer.spec.size, round(recognizer.threshold(0.4), 3)) == ("stored", 32, 0.999)


def test_a_detector_of_version_1_gives_its_three_networks():
    """Each of these stand-ins multiplies the mean of its input by a number of its own."""
    fp.Recognizer(detector=STORED / "detector-1.onnx")
    for factor, name in enumerate(("pnet", "rnet", "onet"), 1):
        network = Network(name, partial(extract_network, STORED / "detector-1.onnx", name), Engine("onnxruntime"))
        assert network(np.full((1, 12, 12, 3), 7, np.float32)) == 7 * factor


@pytest.mark.slow
def test_a_completer_of_version_1_still_removes_a_block(recognizer):
    clean = recognizer.align(grace(), size=32)
    covered = clean.copy()
    covered[10:20, 10:20] = 0, 255, 0
    done = fp.Recognizer(complete=STORED / "completer-1.onnx", aligned="dlib").complete(covered)
    assert fp.psnr(clean, done.image) > fp.psnr(clean, covered) + 3


@pytest.mark.slow
def test_a_spotter_of_version_1_still_has_a_word_removed(recognizer):
    clean = recognizer.align(eileen())
    covered = fp.Degradation("word", 0.3, "eyes")(clean, recognizer.spec.alignment.landmarks)
    (done,) = backend_of(fp.Recognizer(spotter=STORED / "spotter-1.onnx")).pipeline.inpaint([covered])
    assert fp.psnr(clean, done) > fp.psnr(clean, covered) + 3


def test_a_study_of_version_1_finds_its_kept_run_from_another_folder(tmp_path):
    folder = shutil.copytree(STORED / "study-1", tmp_path / "moved")
    done = fp.study(folder / "study.toml", out=tmp_path / "out", runs=folder / "runs", workers=1)
    assert (done.trained, {row["yaw"]: row["accuracy"] for row in done.rows}) == (0, {0: 1, 60: 0})
