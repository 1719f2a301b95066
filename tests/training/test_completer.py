from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import faceproof as fp
from faceproof.datasets.crops import Crop
from faceproof.geometry.alignment import align
from faceproof.training.completion.occlusions import OcclusionJob, source_spec
from faceproof.training.completion.task import CompletionTask
from faceproof.training.muon import Muon
from faceproof.training.recipe_files import load_recipe
from tests.support.photos import grace
from tests.support.training import tensors
from tests.test_stored_formats import STORED

SMALL = {
    "aligned": "custom",
    "size": 32,
    "model": str(STORED / "trained-1.onnx"),
    "batch": 4,
    "discriminator_width": 4,
    "validation": {"people": 8, "times": 1},
}
NARROW = {"width": 8, "mask_width": 8, "fine_width": 8, "depth": 1}


@pytest.fixture
def unexported(train, monkeypatch):
    monkeypatch.setattr(CompletionTask, "export", lambda task, path: None)
    return train


@pytest.mark.parametrize("name", ["c2f-dan", "c2f-dan-cpu"])
def test_the_mask_of_a_scene_is_where_it_differs_from_the_clean_face(name, recognizer):
    recipe = load_recipe(name, {"augment": {"afterwards": []}})
    template = source_spec(recipe).alignment
    pixels = align(grace(), recognizer.detect(grace())[0].landmarks, template)
    job = OcclusionJob(None, None, recipe.augment, 0, recipe.alignment, recipe.scenes)
    changed_inside = []
    for seed in range(40):
        occluded, clean, mask, _ = job._example(Crop(pixels, template.landmarks), np.random.default_rng(seed))
        change = np.abs(occluded.astype(int) - clean).max(axis=2)
        assert change[~mask].max() <= (12 if recipe.scenes.photographic else 0)
        changed_inside += [np.mean(change[mask] > 0)] if mask.any() else []
    assert 30 < len(changed_inside) < 40
    assert np.mean(changed_inside) > 0.95


@pytest.mark.slow
def test_the_thesiss_stages_train_the_coarse_network_and_then_all_with_the_discriminators(unexported):
    settings = SMALL | {"network": NARROW, "loss": {"style": 240, "depths": [1, 2]}}
    first, second = load_recipe("c2f-dan", {}).stages
    unexported("c2f-dan", out="start", **settings, stages=[first | {"optimiser": {"rate": 1e-12}}], steps=1)
    unexported("c2f-dan", out="coarse", **settings, stages=[first], steps=2)
    made = unexported("c2f-dan", **settings, stages=[first, second], steps=6)

    def moved(run, network):
        prefix = f"weights.generator.{network}"
        start, end = tensors("start", prefix), tensors(run, prefix)
        return np.mean([not torch.allclose(start[name], end[name], rtol=0, atol=1e-9) for name in start])

    assert (moved("coarse", "coarse"), moved("coarse", "fine")) == (1, 0)
    assert moved("run", "fine") > 0.9
    discriminators = {name.split(".")[3] for name in tensors("run", "optimisers.discriminators.")}
    assert discriminators == set("0123456")
    columns = Path(made.log).read_text().splitlines()[0]
    assert all(f"generator/{term}" in columns for term in ("adversarial", "perceptual", "style", "mask"))


@pytest.mark.slow
def test_a_small_network_learns_to_remove_blocks_and_its_export_does_so(train):
    blocks = {"degradations": [{"kind": "rectangle", "region": "anywhere", "level": 0.1}], "afterwards": []}
    stages = [{"epochs": 30, "freeze": ["fine"]}, {"epochs": 1, "loss": {"embedding": 0.1, "depths": [1]}}]
    settings = SMALL | {"network": NARROW | {"fold": 1}, "augment": blocks, "stages": stages}
    made = train("c2f-dan-cpu", **settings, steps=160, optimiser={"rate": 0.01})
    assert made.figures_before["error_removed"] < 0.1 < 0.4 < made.figures["error_removed"]
    clean = fp.Recognizer().align(grace(), size=32)
    occluded = clean.copy()
    occluded[10:20, 10:20] = 0, 255, 0
    done = fp.Recognizer(complete=made.model, aligned="dlib").complete(occluded)
    assert fp.psnr(clean, done.image) > fp.psnr(clean, occluded) + 3


@pytest.mark.slow
def test_a_residual_network_starts_at_the_coarse_picture_and_its_output_layers_have_their_own_rate(unexported):
    def weights(out, **optimiser):
        settings = SMALL | {"network": NARROW, "stages": [], "loss": {"fine_occluded": 1}}
        unexported("c2f-dan-cpu", out=out, **settings, steps=1, optimiser={"kind": "sgd"} | optimiser)
        return tensors(out, "weights.generator.")

    whole, quarter = weights("whole"), weights("quarter", outputs=0.25)
    differing = {name.rpartition(".")[0] for name in whole if not torch.equal(whole[name], quarter[name])}
    assert differing == {f"weights.generator.{name}.2" for name in ("coarse.ends.0", "coarse.ends.1", "fine.end")}
    last = "weights.generator.fine.end.2.weight"
    assert torch.allclose(whole[last], 4 * quarter[last], atol=1e-9)


def test_what_completion_cannot_train_on_is_named(train):
    with pytest.raises(fp.UsageError, match="takes only occlusions"):
        train("c2f-dan-cpu", augment={"degradations": "noise"})
    with pytest.raises(fp.UsageError, match="Leave out --validate"):
        train("c2f-dan-cpu", validate="people")
    with pytest.raises(fp.ModelError, match=r"`loss\.depths` names 40"):
        train("c2f-dan", **SMALL, loss={"depths": [40]})


def test_muon_steps_as_pytorchs_does_on_a_matrix_and_takes_convolutions_too():
    torch.manual_seed(0)
    start, gradients = torch.randn(6, 20), torch.randn(4, 6, 20)
    matrix, kernel, bias = nn.Parameter(start.clone()), nn.Parameter(start.reshape(6, 5, 2, 2).clone()), torch.zeros(6)
    reference = torch.optim.Muon([matrix], 0.1, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    muon = Muon([kernel, bias := nn.Parameter(bias)], 0.1, weight_decay=0.1)
    for gradient in gradients:
        matrix.grad, kernel.grad, bias.grad = gradient.clone(), gradient.reshape(kernel.shape).clone(), torch.ones(6)
        reference.step()
        muon.step()
    assert (matrix - start).abs().mean() > 0.03
    torch.testing.assert_close(kernel.flatten(1), matrix, rtol=0, atol=0.01)  # PyTorch's computes in bf16.
    torch.testing.assert_close(bias.data, torch.full((6,), -0.394), rtol=0, atol=0.002)
