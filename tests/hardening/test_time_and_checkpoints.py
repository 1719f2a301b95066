"""How hardening spends its time, which weights it keeps, and that earlier runs resume."""

import json
import math
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors
import safetensors.torch
from torch import nn

import faceproof as fp
from faceproof.errors import FaceproofWarning
from faceproof.hardening.depth import freeze, frozen_layers
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.runtime.convert.weight_changes import weights_of
from faceproof.training.checkpoints import read_state, read_tensors
from faceproof.training.learners import Learner
from faceproof.training.recipe_files import load_recipe
from tests.support.graphs import exported
from tests.support.training import assert_same

pytestmark = pytest.mark.slow

COMMON = {"model": "mine.onnx", "data": "faces", "aligned": True, "precision": "float32"}


def interrupted(monkeypatch, *arguments, **settings):
    with monkeypatch.context() as patch:
        learn = Learner.learn
        patch.setattr(Learner, "learn", lambda *own: signal.raise_signal(signal.SIGINT) or learn(*own))
        with pytest.raises(KeyboardInterrupt):
            fp.train(*arguments, **settings)


def changed_weights(model):
    old, new = (onnx.load(one).graph.initializer for one in ("mine.onnx", model))
    return [before.name for before, after in zip(old, new, strict=True) if before != after]


def test_a_harmful_run_gives_back_the_original_even_after_an_interruption(mine, monkeypatch):
    settings = COMMON | {"steps": 5, "optimiser": {"rate": 5}}
    interrupted(monkeypatch, "harden", out="run", **settings)
    hardened = fp.harden(out="run", **settings)
    assert hardened.resumed_from == 1
    assert hardened.verdict[0].startswith("The hardened model is no better")
    assert "no checkpoint beat the weights that training began with" in hardened.verdict[1]
    assert changed_weights(hardened.model) == []
    assert fp.Recognizer(hardened.model).threshold() == pytest.approx(fp.Recognizer("mine.onnx").threshold(), abs=1e-5)

    kept = fp.train("harden", out="run", **settings)
    assert (kept.kept_step, kept.figures) == (0, kept.figures_before)
    assert fp.train("harden", out="next", init="run", **settings).figures_before == kept.figures


@pytest.mark.parametrize(("seconds", "frozen"), [(math.inf, 5), (300, 5), (200, 20), (100, 35), (1, 42)])
def test_less_time_freezes_more_layers(seconds, frozen):
    assert frozen_layers(50, seconds, lambda count: 0.02 * (50 - count) / 50) == frozen


def test_a_slow_machine_is_told_early_and_its_choice_of_layers_outlasts_an_interruption(mine, monkeypatch):
    settings = COMMON | {"minutes": 5, "steps": 3, "keep_best": False}
    monkeypatch.setattr("faceproof.training.loop.seconds_per_face", lambda *_: 0.55)
    with pytest.warns(FaceproofWarning, match="only about 18 steps.* Raise --minutes by 25 or more"):
        interrupted(monkeypatch, "harden", out="slow", **settings)
    monkeypatch.setattr("faceproof.training.loop.seconds_per_face", lambda *_: 1e-4)
    slow, fast = (changed_weights(fp.train("harden", out=out, **settings).model) for out in ("slow", "fast"))
    assert (slow, fast) == (["4.weight"], ["1.weight", "4.weight"])
    assert read_state(Path("slow/checkpoint.safetensors")).choices == {"frozen_layers": 2}


def test_a_run_of_the_first_release_resumes_with_the_recipe_that_it_had(mine, monkeypatch):
    earlier = Path(fp.__file__).parent / "training/recipes/earlier/harden.toml"
    fp.train(earlier, out="undisturbed", steps=4, **COMMON)
    interrupted(monkeypatch, earlier, out="run", steps=4, **COMMON)
    file = Path("run/checkpoint.safetensors")
    with safetensors.safe_open(file, "pt") as opened:
        state = json.loads(opened.metadata()["faceproof.checkpoint"])
    del state["choices"], state["recipe"]["keep_best"], state["recipe"]["filled_borders"]
    file.write_bytes(safetensors.torch.save(read_tensors(file), {"faceproof.checkpoint": json.dumps(state)}))

    with pytest.raises(fp.TrainingError, match="`seed` was 0, and is 1"):
        fp.train("harden", out="run", steps=4, seed=1, **COMMON)
    assert fp.train("harden", out="run", steps=4, **COMMON).resumed_from == 1
    assert_same("run", "undisturbed")


@pytest.mark.parametrize("name", ["robust", "robust-again"])
def test_the_recipes_of_the_shipped_weights_do_not_follow_the_default(name):
    assert load_recipe(name, {}) == load_recipe(name, {}, earlier=True)


@pytest.mark.parametrize(("best", "first_share", "last_share"), [(2, 1, 0.4), (4, 0.5, 0.5)])
def test_the_model_gets_the_shares_of_the_change_that_reject_the_fewest(
    mine, monkeypatch, best, first_share, last_share
):
    settings = COMMON | {"steps": 3}
    whole = fp.train("harden", out="whole", keep_best=False, **settings)
    rejections = iter(np.roll([(0.02, 0.12), (0.01, 0.3), *[(0.04, 0.1)] * 4], best, axis=0))
    monkeypatch.setattr("faceproof.hardening.task.HardeningTask.merit", lambda *_: None)
    monkeypatch.setattr("faceproof.hardening.task.HeldOutJudge.rejections_as_shipped", lambda *_: next(rejections))
    models = ("mine.onnx", whole.model, fp.train("harden", out="part", **settings).model)
    for name, share in (("1.weight", first_share), ("4.weight", last_share)):
        original, last, kept = (weights_of(onnx.load(one))[name] for one in models)
        assert abs(last - original).max() > 1e-5
        assert kept == pytest.approx(original + share * (last - original), abs=1e-7)


def test_the_rate_falls_from_the_first_layer_that_learns_to_the_last(mine):
    settings = COMMON | {"steps": 1, "keep_best": False, "weights": "all"}
    runs = (fp.train("harden", out=f"run{share}", last_layer_share=share, **settings) for share in (1, 0.2))
    original, even, falling = (weights_of(onnx.load(one)) for one in ("mine.onnx", *(run.model for run in runs)))
    for name, share in (("1.bias", 1), ("4.bias", 0.2)):
        assert abs(even[name] - original[name]).max() > 1e-5
        assert falling[name] - original[name] == pytest.approx(share * (even[name] - original[name]), abs=1e-7)


def test_only_the_weights_that_mix_channels_are_dense(tmp_path):
    layers = [nn.Conv2d(3, 4, 3), nn.Conv2d(4, 6, 1), nn.PReLU(6), nn.Conv2d(6, 6, 30, groups=6), nn.Flatten()]
    graph = OnnxGraph(onnx.load(exported(nn.Sequential(*layers, nn.Linear(6, 5)), tmp_path / "m.onnx")), "it")
    freeze(graph, 1, only_dense=True)
    assert {tuple(weight.shape) for weight in graph.parameters() if weight.requires_grad} == {(6, 4, 1, 1), (5, 6)}
