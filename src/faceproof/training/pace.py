"""How long a task will take to train here, from a few trial passes."""

import time

import torch

from faceproof.training.batches import share_of
from faceproof.training.machine import Machine
from faceproof.training.sampling import Sampler
from faceproof.training.task import Task

_QUICK = 0.25  # seconds for a few faces, below which a whole batch is timed
_TYPES = {"bf16": torch.bfloat16, "float16": torch.float16}


def seconds_per_face(task: Task, machine: Machine, threads: int) -> float:
    """Forward and backward, in the last stage. This spoils the task for training."""
    stage, before = task.recipe.staged[-1], torch.get_num_threads()
    for module in (*task.parts.values(), *task.teachers):
        module.to(machine.device, memory_format=torch.channels_last).train(module not in task.teachers)
    task.begin(stage)
    groups = Sampler(task.crops.people[task.rows], stage.batch, stage.per_person, 0, 0).rows(0)

    def timed(faces: int) -> float:
        ((batch,),) = task.batch_job(stage)([share_of(0, groups[: faces // stage.per_person], 0, 1, 1)])
        for _ in range(2):  # the first pass also plans and allocates
            started = time.perf_counter()
            for name in task.parts:
                with torch.autocast(machine.device, _TYPES.get(machine.precision), machine.precision in _TYPES):
                    loss = task.losses(name, batch, stage, 1)["loss"]
                if loss.requires_grad:
                    loss.backward()
                loss.item()  # waits for a GPU
        return (time.perf_counter() - started) / len(batch)

    torch.set_num_threads(threads)
    try:
        with machine.managing_memory():
            pace = timed(stage.least_in_pass)
            return timed(stage.batch // stage.accumulate) if pace * stage.least_in_pass < _QUICK else pace
    finally:
        torch.set_num_threads(before)
