import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from faceproof.training.checkpoints import read_state
from faceproof.training.learners import Learner
from tests.support.processes import FACEPROOF, wait_until
from tests.support.training import assert_same

pytestmark = pytest.mark.slow

STAGES = [
    {"epochs": 1, "loss": {"head": "softmax", "centre": 0.01}, "optimiser": {"kind": "sgd"}},
    {"epochs": 1, "per_person": 2, "freeze": ["stem"], "accumulate": 2, "loss": {"triplet": 1}},
]


def command(recipe, out, *more):
    return ["train", recipe, "--data", "people", "--aligned", "--precision", "float32", "--out", out, *map(str, more)]


def test_a_run_that_is_interrupted_after_every_step_ends_as_an_undisturbed_one(train, monkeypatch):
    train("tiny.toml", stages=STAGES, steps=6, out="undisturbed")
    learn = Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *arguments: signal.raise_signal(signal.SIGINT) or learn(*arguments))
    for step in range(1, 7):
        with pytest.raises(KeyboardInterrupt):
            train("tiny.toml", stages=STAGES, steps=6)
        assert read_state(Path("run/checkpoint.safetensors")).step == step
    train("tiny.toml", stages=STAGES, steps=6)
    assert_same("run", "undisturbed")
    assert Path("run/log.csv").read_text() == Path("undisturbed/log.csv").read_text()


@contextmanager
def running(arguments, beyond):
    """Until it has saved a step beyond that one."""
    checkpoint = Path("run/checkpoint.safetensors")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(
                lambda: process.poll() is not None or (checkpoint.exists() and read_state(checkpoint).step > beyond)
            )
            assert process.poll() is None, process.stderr.read()
            yield process
        finally:
            process.kill()


def test_a_run_that_is_killed_and_then_terminated_ends_as_an_undisturbed_one(train, cli):
    arguments = command("tiny.toml", "run", "--steps", 40)
    with running([*FACEPROOF, *arguments, "--checkpoint-seconds", "0"], 2):
        assert "Another run is writing" in cli(*arguments, status=1).err
    killed_at = read_state(Path("run/checkpoint.safetensors")).step
    with running([*FACEPROOF, *arguments, "--checkpoint-seconds", "0"], killed_at) as process:
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert killed_at < cli(*arguments, "--json").json["resumed_from"] < 40
    train("tiny.toml", steps=40, out="undisturbed")
    assert_same("run", "undisturbed")
    assert sorted(path.name for path in Path("run").iterdir()) == sorted(
        path.name for path in Path("undisturbed").iterdir()
    )


def test_two_processes_on_loopback_train_as_one_does(train):
    Path("staged.toml").write_text(
        'base = "own.toml"\nbatch = 14\nloss.centre = 0.01\n'
        'stages = [{ epochs = 1 }, { epochs = 1, freeze = ["2"], loss = { head = "arcface" } }]'
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m faceproof"
    done = subprocess.run(
        [sys.executable, *torchrun.split(), *command("staged.toml", "run", "--json")],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    assert "2 processes" in done.stderr
    assert Path(json.loads(done.stdout)["model"]).is_file()
    train("staged.toml", out="alone")
    assert_same("run", "alone", within=1e-4)
