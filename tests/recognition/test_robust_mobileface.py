"""`--model mobileface --robust`, whose weights ship as a change to the downloaded ones."""

import shutil
import warnings

import numpy as np
import onnx
import pytest

import faceproof as fp
from faceproof.datasets.validation_split import validation_files
from faceproof.media.images import write_image
from faceproof.runtime.catalog import SHIPPED
from tests.support.photos import grace

pytestmark = [pytest.mark.usefixtures("model_files"), pytest.mark.xdist_group("modern")]


def stacks(**options):
    return [fp.Recognizer("mobileface", robust=robust, **options) for robust in (False, True)]


def fronts(recognizer, data, expression):
    paths = sorted(path for path in validation_files(data, "london") if path.parent.name == f"{expression}_front")
    return [recognizer.align(path) for path in paths]


@pytest.mark.slow
def test_it_tells_occluded_and_partial_faces_apart_better_against_the_originals_clean_ones(data):
    plain, robust = stacks()
    references, probes = plain.embed_crops(fronts(plain, data, "neutral")), fronts(plain, data, "smiling")
    same, landmarks = np.eye(len(probes), dtype=bool), plain.spec.alignment.landmarks

    def margin(recognizer, crops):
        scores = recognizer.embed_crops(crops) @ references.T
        return scores[same].mean() - scores[~same].mean()

    assert margin(robust, probes) > 0.95 * margin(plain, probes)
    for occlusion, gain in [(("rectangle", 0.15, "nose"), 1.05), (("centred_patch", 0.25, "left_eye"), 3)]:
        crops = [fp.Degradation(*occlusion)(crop, landmarks, item=index) for index, crop in enumerate(probes)]
        assert margin(robust, crops) > gain * margin(plain, crops) > 0


@pytest.mark.slow
def test_it_makes_fewer_errors_on_real_masked_faces(data):
    plain, robust = (fp.evaluate(recognizer, data / "mfr2") for recognizer in stacks())
    assert robust.accuracy > plain.accuracy
    assert robust.eer < plain.eer


@pytest.mark.slow
def test_a_gallery_of_mobileface_opens_without_a_warning_and_knows_its_person_behind_a_mask(here, cli):
    cli("gallery", "add", "staff.db", "grace.png", "--name", "Grace", "--model", "mobileface")
    write_image("masked.png", fp.Degradation("mask", 0.7)(grace(), stacks()[0].detect(grace())[0].landmarks))
    run = cli("identify", "staff.db", "masked.png", "eileen.png", "--robust", "--json")
    assert [line["faces"][0]["name"] for line in run.lines] == ["Grace", None]
    assert "warning" not in run.err
    cli("gallery", "add", "staff.db", "eileen.png", "--name", "Eileen", "--robust")
    assert cli("identify", "staff.db", "eileen.png", "--json").lines[0]["faces"][0]["name"] == "Eileen"


def test_it_decides_with_thresholds_of_its_own_stack(here):
    with warnings.catch_warnings(action="error"):
        plain, robust = stacks()
        assert repr(robust).endswith("detector='yunet-robust')")
        assert robust.verify("grace.png", "both.png")
        assert not robust.verify("grace.png", "eileen.png")
    assert robust.threshold() != plain.threshold()


@pytest.mark.slow
def test_engines_and_precisions_agree_also_on_a_patch_that_is_moved():
    fast, exact = (fp.Recognizer("mobileface-robust", engine=engine) for engine in ("auto", "onnxruntime"))
    crop = exact.align(grace())
    crops = [crop, fp.Degradation("centred_patch", 0.3, "mouth")(crop, exact.spec.alignment.landmarks)]
    assert np.sum(fast.embed_crops(crops) * exact.embed_crops(crops), axis=1).min() > 0.97


def test_the_makers_file_is_told_how_to_get_the_robust_form(model_files, tmp_path):
    file = shutil.copy(model_files / "human_face_feat_mbf_s8_v1.espdl", tmp_path)
    with pytest.warns(fp.FaceproofWarning, match="by its name and not as a file: --model mobileface$"):
        fp.Recognizer(file, robust=True)


def test_only_small_changes_are_shipped_and_none_of_the_makers_layers():
    files = [SHIPPED / f"{name}.onnx" for name in ("mobileface-robust", "yunet-robust")]
    assert sum(file.stat().st_size for file in files) < 5e6
    for graph in (onnx.load(file).graph for file in files):
        owners = {entry.name.partition("/")[0] for entry in (*graph.node, *graph.initializer)}
        assert "change" in owners
        assert owners <= {"change", "left", "right", "faceproof"}
