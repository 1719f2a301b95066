import csv
import errno
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import faceproof as fp
from faceproof.training.checkpoints import read_state
from faceproof.training.recognition.task import RecognitionTask
from tests.support.packs import write_pack
from tests.support.people import write_people
from tests.support.training import BACKBONE, assert_same, tensors

pytestmark = pytest.mark.slow

TRAIN = ("train", "own.toml", "--data", "people", "--aligned", "--out", "run")


def step_of(folder="run"):
    return read_state(Path(folder, "checkpoint.safetensors")).step


def test_a_run_learns_and_its_model_works_everywhere(cli, lab):
    Path("crowd.toml").write_text("identities = 80\nper_identity = 8\nsize = 96")
    Path("small.toml").write_text('base = "resnet18-cpu"\nbatch = 32\ninput.size = 48\nnetwork.width = 0.25')
    command = ("train", "small.toml", "--data", "crowd.toml", "--out", "run", "--steps", 150)
    made = cli(*command, "--set", "licence=MIT", "--json").json
    assert (made["people"], made["held_out_people"], made["steps"], made["failed"]) == (64, 16, 150, [])
    assert made["accuracy"] > made["accuracy_before"] + 0.1

    rows = list(csv.DictReader(Path(made["log"]).read_text(encoding="utf-8-sig").splitlines()))
    assert [row["step"] for row in rows if row["accuracy"]] == ["0", "30", "60", "90", "120", "150"]
    board = EventAccumulator("run/tensorboard").Reload()
    assert [event.value for event in board.Scalars("loss")] == pytest.approx([float(row["loss"]) for row in rows[1:]])
    assert fp.read_image(made["curves"]).std() > 10

    model = shutil.copy(made["model"], "moved.onnx")
    assert str(lab).encode() not in Path(model).read_bytes()
    assert onnx.load(model).graph.input[0].type.tensor_type.shape.dim[0].dim_param
    recognizer = fp.Recognizer(model, aligned=True)
    assert (recognizer.spec.name, recognizer.spec.size, recognizer.spec.licence) == ("small", 48, "MIT")
    assert recognizer.spec.figures["held-out accuracy"] == pytest.approx(made["accuracy"], abs=0.01)
    cli("generate", "--out", "new", "--identities", 8, "--per-identity", 4)
    photo = min(Path("new").rglob("*.png"))
    assert cli("verify", photo, photo, "--model", model, "--fmr", 0.05, "--json").json["match"]
    assert cli("evaluate", "new", "--model", model, "--json").json["accuracy"] > 0.7

    before = Path(made["model"]).stat().st_mtime_ns
    assert "trained already" in cli(*command).err
    assert Path(made["model"]).stat().st_mtime_ns == before


def test_thresholds_in_a_file_are_void_for_other_weights(lab):
    made = fp.train("own.toml", data="people", aligned=True, out="run", network={"arguments": {"features": 5}})
    assert fp.Recognizer(made.model, aligned=True).embed("people/0/0.png").shape == (5,)
    assert -1 < fp.Recognizer(made.model, aligned=True).threshold(0.1) < 1
    model = onnx.load(made.model)
    weight = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weight.raw_data = bytes(4) + weight.raw_data[4:]
    onnx.save(model, "edited.onnx")
    with pytest.raises(fp.CalibrationError, match="not calibrated for these weights"):
        fp.Recognizer("edited.onnx", aligned=True).threshold(0.1)


def test_a_graph_that_differs_from_pytorch_is_not_written(lab):
    Path("leaky_backbone.py").write_text(
        BACKBONE + "    def forward(self, x):\n        return super().forward(x - x.mean(0) / 2)"
    )
    with pytest.raises(fp.TrainingError, match="differ from PyTorch's"):
        fp.train("own.toml", data="people", aligned=True, out="run", network={"backbone": "leaky_backbone:Coarse"})
    assert step_of() == 12
    assert not Path("run/model.onnx").exists()


@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize(
    "loss",
    [{"head": "softmax", "centre": 0.01}, {"head": "arcface"}, {"head": "sphereface"}, {"head": "none", "triplet": 1}],
    ids=lambda loss: loss["head"],
)
def test_every_loss_falls(train, loss, precision):
    train("own.toml", steps=60, batch=16, per_person=2, loss=loss | {"margin_warmup": 0}, precision=precision)
    losses = [row["loss"] for row in read_state(Path("run/checkpoint.safetensors")).log[1:]]
    assert np.mean(losses[-15:]) < 0.9 * np.mean(losses[:10])


def test_accumulation_and_workers_change_nothing(train):
    train("own.toml", batch=14, out="whole")
    train("own.toml", batch=14, accumulate=3, out="thirds")
    train("own.toml", batch=14, workers=2, out="workers")
    train("own.toml", batch=14, seed=1, out="other")
    assert_same("whole", "thirds", within=1e-4)
    assert_same("whole", "workers")
    with pytest.raises(AssertionError):
        assert_same("whole", "other", within=1e-2)


def test_a_run_starts_from_another_and_leaves_frozen_layers_alone(train):
    train("tiny.toml", out="first")
    train("tiny.toml", init="first", freeze=["stem", "blocks.0"], seed=1)
    old, new = tensors("first", "weights.recogniser.network."), tensors("run")
    kept = {name.split(".", 3)[3] for name in old if torch.equal(old[name], new[name])}
    assert kept == {name.split(".", 3)[3] for name in old if ".stem." in name or ".blocks.0." in name}
    with pytest.raises(fp.TrainingError, match="holds another network"):
        train("own.toml", init="first", out="third")
    with pytest.raises(fp.ConfigError, match="Choose from stem"):
        train("tiny.toml", freeze=["head"], out="third")


def test_layers_that_a_backbone_freezes_by_itself_stay_frozen_in_every_stage(train):
    Path("frozen_backbone.py").write_text(BACKBONE + "        self[2].requires_grad_(False)")
    network = {"backbone": "frozen_backbone:Coarse"}
    train("own.toml", network=network, steps=1, out="short")
    train("own.toml", network=network, stages=[{"epochs": 1}, {"epochs": 1}])
    old, new = tensors("short", "weights.recogniser.network."), tensors("run")
    assert {name.split(".", 3)[3] for name in old if torch.equal(old[name], new[name])} == {"2.weight", "2.bias"}


def test_bad_images_are_counted_and_listed_and_the_run_goes_on(train, cli):
    Path("people/3/=broken.png").write_bytes(b"junk")
    result = cli(*TRAIN)
    assert "Left out: 1 image, listed in" in result.out
    assert "=broken.png" in Path("run/failures.csv").read_text()

    people = [[path.read_bytes() for path in sorted(folder.iterdir())] for folder in sorted(Path("people").iterdir())]
    made = train("tiny.toml", data=write_pack(Path("a.rec"), [[b"junk", *own[:3]] for own in people]), out="packed")
    assert [failure.path for failure in sorted(made.failed, key=lambda one: int(one.path[6:]))] == [
        f"a.rec#{1 + 4 * person}" for person in range(16)
    ]


def test_generated_people_need_no_files_and_others_can_validate(train):
    synthetic = {"identities": 6, "per_identity": 3}
    assert train("own.toml", data="synthetic", synthetic=synthetic).people == 4
    made = train("own.toml", data="synthetic", synthetic=synthetic, validate="people", out="other")
    assert (made.people, made.held_out_people) == (6, 16)
    with pytest.raises(fp.UsageError, match="are those to train on"):
        train("own.toml", validate="people", out="third")


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(train, monkeypatch):
    losses = RecognitionTask.losses

    def spoilt(task, part, batch, stage, progress):
        return {"loss": losses(task, part, batch, stage, progress)["loss"] * (torch.nan if progress > 0.7 else 1)}

    monkeypatch.setattr(RecognitionTask, "losses", spoilt)
    with pytest.raises(fp.TrainingError, match="at step 10, as the loss is not finite"):
        train("tiny.toml", checkpoint_seconds=0)
    assert step_of() == 9
    assert all(tensor.isfinite().all() for tensor in tensors("run").values())


def test_a_full_disk_keeps_the_checkpoint_before_and_the_run_goes_on_from_it(train, monkeypatch):
    train("tiny.toml", out="undisturbed")
    sync = os.fsync

    def filling(descriptor):
        if Path("run/curves.png").exists():
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        with pytest.raises(fp.OutputError, match="No space left"):
            train("tiny.toml", checkpoint_seconds=0)
    assert train("tiny.toml").resumed_from == 1
    assert_same("run", "undisturbed")


def test_another_recipe_other_data_or_a_strangers_folder_is_refused(train):
    train("tiny.toml")
    before = Path("run/checkpoint.safetensors").read_bytes()
    with pytest.raises(fp.TrainingError, match=r"`optimiser.rate` was 0.004, and is 0.1"):
        train("tiny.toml", optimiser={"rate": 0.1})
    shutil.move("people/1/0.png", "people/0/9.png")
    with pytest.raises(fp.TrainingError, match="other data"):
        train("tiny.toml")
    assert Path("run/checkpoint.safetensors").read_bytes() == before

    Path("run/checkpoint.safetensors").write_bytes(before[:-9])
    with pytest.raises(fp.TrainingError, match="damaged"):
        train("tiny.toml")
    Path("model.onnx").write_text("the user's own")
    with pytest.raises(fp.OutputError, match="no part of a run"):
        train("tiny.toml", out=".")


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ("absent:Net", "cannot be loaded"),
        ("builtins:dict", "not a PyTorch module"),
        ("torch.nn:Identity", "gives shape"),
    ],
)
def test_a_backbone_that_is_none_is_named(train, backbone, message):
    with pytest.raises(fp.ModelError, match=message):
        train("own.toml", network={"backbone": backbone})


def test_too_few_people_are_named(train):
    write_people("few", 3)
    with pytest.raises(fp.DatasetError, match="faces of 3 people"):
        train("tiny.toml", data="few")


def test_a_pfrn_goes_through_both_stages_and_exports_with_a_word_on_its_thresholds(lab):
    small = {"input": {"size": 32}, "network": {"width": 0.1}, "synthetic": {"identities": 8, "per_identity": 3}}
    with pytest.warns(fp.FaceproofWarning, match="those of generated people"):
        made = fp.train("pfrn-cpu", data="synthetic", out="run", steps=6, batch=4, **small)
    rows = read_state(made.checkpoint).log[1:]
    assert all(row["loss"] == pytest.approx(row["head"] + row["diversity"], abs=1e-4) for row in rows)
    assert fp.Recognizer(made.model).embed_crops([np.indices((32, 32, 3), np.uint8).sum(0, np.uint8)]).shape == (1, 256)
