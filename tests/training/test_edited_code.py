"""A run that is resumed notices that the user's code has changed under its name."""

from pathlib import Path

import numpy as np
import pytest

import faceproof as fp
from faceproof.geometry.alignment import TEMPLATES
from faceproof.studies.ablation import _AblationJob
from faceproof.studies.training_jobs import files_digest
from faceproof.training.checkpoints import read_state, read_tensors, save_checkpoint
from faceproof.training.recipe_files import load_recipe
from tests.support.models import write_onnx


def detector_with(shift):
    points = TEMPLATES["arcface"].landmarks + shift
    return lambda image: [{"box": np.array([0, 0, 112, 112]), "landmarks": points}]


@pytest.mark.slow
def test_a_run_resumes_with_the_same_detector_and_not_with_an_edited_one(train):
    steps = train("tiny.toml", aligned=False, detector=detector_with(0), steps=2).steps
    assert train("tiny.toml", aligned=False, detector=detector_with(1e-5), steps=2).resumed_from == steps
    with pytest.raises(fp.TrainingError, match="the detector has changed"):
        train("tiny.toml", aligned=False, detector=detector_with(2), steps=2)

    file = Path("run/checkpoint.safetensors")
    state = read_state(file)
    del state.mean_crops, state.backbone  # as version 0.1.0 wrote it
    save_checkpoint(file, state, read_tensors(file))
    assert train("tiny.toml", aligned=False, detector=detector_with(0), steps=2).resumed_from == steps


@pytest.mark.slow
def test_resuming_with_an_edited_backbone_warns(train):
    train("own.toml", steps=2)
    train("own.toml", steps=2)
    file = Path("coarse_backbone.py")
    file.write_text(file.read_text() + "\nSCALE = 2\n")
    with pytest.warns(fp.FaceproofWarning, match="backbone's code has changed"):
        train("own.toml", steps=2)


def test_a_study_keeps_no_figures_of_a_model_in_code(lab):
    Path("own_pipeline.py").write_text("def embed(photo): return photo.mean(axis=(0, 1))")

    def key(model):
        return _AblationJob(None, "people", model, None, {}).tested_on

    assert key("dlib") == key("dlib")
    assert key("own_pipeline.py:embed") != key("own_pipeline.py:embed")


def test_a_study_notices_new_weights_behind_a_spec(lab):
    Path("mine.toml").write_text('source = "mine.onnx"')
    recipe, digests = load_recipe("harden", {"model": "mine.toml"}), set()
    for seed in (0, 0, 1):
        write_onnx(Path("mine.onnx"), seed=seed)
        digests.add(files_digest(recipe))
    assert len(digests) == 2
