"""The loop with a task of another kind: two optimisers, a frozen teacher and stages."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from faceproof.recognition.options import DetectionOptions
from faceproof.training.loop import Loop
from faceproof.training.machine import Machine
from faceproof.training.outputs import Outputs
from faceproof.training.recipe import Optimiser
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources
from faceproof.training.task import Task
from tests.support.training import tensors


class Forgery(Task):
    """A student copies a teacher. In stage two, a critic learns to tell them apart, and the student to fool it."""

    def __init__(self, recipe):
        self.recipe, self.crops = (
            recipe,
            Sources(recipe, DetectionOptions(aligned=True), 1).open("people", recipe.spec),
        )
        self.rows, self.fingerprint, self.seen = np.arange(len(self.crops)), "", []
        torch.manual_seed(0)
        self.parts = {"student": nn.Linear(3, 2), "critic": nn.Linear(2, 1)}
        self.teachers = (nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Dropout()),)

    def begin(self, stage):
        self.parts["critic"].requires_grad_(not stage.freeze)

    def optimiser(self, part, stage):
        return Optimiser(kind="sgd", rate={"student": 0.1, "critic": 0.03}[part], momentum=0, weight_decay=0)

    def losses(self, part, batch, stage, progress):
        self.seen.append((part, batch))
        return {"loss": self.loss(part, batch, contested=not stage.freeze)}

    def loss(self, part, batch, *, contested):
        colours = torch.from_numpy(batch.pixels[:, 5, 5] / np.float32(255))
        real, forged, critic = self.teachers[0](colours), self.parts["student"](colours), self.parts["critic"]
        if part == "critic":
            return (critic(real) - 1).square().mean() + critic(forged).square().mean()
        return (real - forged).square().mean() + contested * (critic(forged) - 1).square().mean()

    def validate(self):
        return {}

    def export(self, path):
        raise NotImplementedError


@pytest.mark.slow
def test_each_part_follows_its_own_loss_as_in_a_plain_loop(lab):
    stages, schedule = [{"freeze": ["critic"]}, {}], {"kind": "steps", "warmup": 0}
    recipe = load_recipe("tiny.toml", {"steps": 6, "stages": stages, "schedule": schedule})
    task = Forgery(recipe)
    plain, outputs = copy.deepcopy(task), Outputs("run", recipe, writes=True)
    with outputs.claimed():
        Loop(task, Machine("cpu", "float32", None), outputs, 60).run()

    assert [part for part, _ in task.seen] == 3 * ["student"] + 3 * ["student", "critic"]
    plain.teachers[0].eval()
    for at, (part, batch) in enumerate(task.seen):
        parameters = list(plain.parts[part].parameters())
        gradients = torch.autograd.grad(plain.loss(part, batch, contested=at >= 3), parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.data -= plain.optimiser(part, recipe).rate * gradient
    expected = {
        f"weights.{name}.{key}": value for name, part in plain.parts.items() for key, value in part.state_dict().items()
    }
    torch.testing.assert_close(tensors("run"), expected)
    torch.testing.assert_close(task.teachers[0].state_dict(), plain.teachers[0].state_dict())
    assert {"student/loss", "critic/loss"} < set(
        outputs.table.read_text(encoding="utf-8-sig").splitlines()[0].split(",")
    )
