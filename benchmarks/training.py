"""Measure a short run of `resnet18-cpu`: its time, what it learns, and its loop's speed against a bare loop's."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.nn import functional

import faceproof as fp
from benchmarks.common import publish
from benchmarks.speed import seconds
from faceproof.nets.margins import MarginHead
from faceproof.training.machine import Machine
from faceproof.training.recipe_files import load_recipe
from faceproof.training.recognition.task import build_network

STEPS = 600
NEW_PEOPLE = {"seed": 200, "identities": 100, "per_identity": 10}

# The command as a user runs it, with a clock around the whole loop: augmentation, validation, logs and checkpoints.
TIMED_COMMAND = """
import runpy, time
from faceproof.training.loop import Loop
def timed(loop, seconds, run=Loop.run):
    started = time.perf_counter()
    run(loop, seconds)
    open("loop-seconds", "w").write(str(time.perf_counter() - started))
Loop.run = timed
runpy.run_module("faceproof", run_name="__main__")
"""


def figures(recognizer, data):
    result = fp.evaluate(recognizer, data)
    return {"accuracy": result.accuracy, "eer": result.eer}


def untrained(recipe):
    return fp.Recognizer(build_network(recipe, resuming=False), spec=recipe.spec)


def bare_seconds(recipe, people, steps):
    """Time a bare loop with the same network, head, optimiser, precision and memory format, on one fixed batch."""
    network = build_network(recipe, resuming=False).train().to(memory_format=torch.channels_last)
    head = MarginHead(recipe.network.features, people, **recipe.loss.margins)
    optimiser = torch.optim.AdamW([*network.parameters(), *head.parameters()], 1e-4, fused=True)
    crops = torch.randn(recipe.batch, 3, recipe.input.size, recipe.input.size).to(memory_format=torch.channels_last)
    labels, bf16 = torch.randint(people, (recipe.batch,)), Machine("cpu", "auto", None).precision == "bf16"

    def run(count):
        for _ in range(count):
            with torch.autocast("cpu", enabled=bf16):
                loss = functional.cross_entropy(head(network(crops), labels), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    run(5)
    return seconds(run, steps)


def short_run(scratch):
    """Half of the bare loop's steps come before the run and half after, so that other load slows both alike."""
    recipe = load_recipe("resnet18-cpu", {})
    arguments = f"train resnet18-cpu --data synthetic --steps {STEPS} --out run --device cpu --json".split()
    bare, started = bare_seconds(recipe, 160, STEPS // 2), time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", TIMED_COMMAND, *arguments], cwd=scratch, check=True, stdout=subprocess.PIPE
    )
    total_seconds, summary = time.perf_counter() - started, json.loads(process.stdout)
    bare += bare_seconds(recipe, summary["people"], STEPS // 2)
    loop = float((scratch / "loop-seconds").read_text())
    fp.generate(out=scratch / "new", **NEW_PEOPLE)
    return {
        "precision": Machine("cpu", "auto", None).precision,
        "seconds": total_seconds,
        "samples_per_second": {"loop": STEPS * recipe.batch / loop, "bare": STEPS * recipe.batch / bare},
        "share_of_bare": bare / loop,
        "held out": {key: summary[key] for key in ("people", "held_out_people", "accuracy_before", "accuracy")},
        "new people, untrained": figures(untrained(recipe), scratch / "new"),
        "new people, trained": figures(fp.Recognizer(scratch / summary["model"]), scratch / "new"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        publish("training", {"torch": torch.__version__} | short_run(Path(folder)))
