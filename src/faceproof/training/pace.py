"""Estimate from a few trial passes how long a task will take to train on this machine."""

import time

import torch

from faceproof.training.batches import share_of
from faceproof.training.machine import Machine, move_to
from faceproof.training.sampling import sample_batches
from faceproof.training.task import Task

_QUICK_SECONDS = 0.25  # If the smallest possible pass takes less, a whole pass is timed too.
_DTYPES = {"bf16": torch.bfloat16, "float16": torch.float16}


def seconds_per_face(task: Task, machine: Machine, threads: int) -> float:
    """Time a forward and a backward pass of the last stage. That moves any statistics of batch normalisation."""
    stage = task.recipe.staged[-1]
    threads_before = torch.get_num_threads()
    for module in (*task.parts.values(), *task.teachers):
        move_to(module, machine.device, torch.channels_last).train(module not in task.teachers)
    task.begin(stage)
    groups = next(sample_batches(task.crops.people[task.rows], stage, 0, 0))

    def timed(faces: int) -> float:
        ((batch,),) = task.batch_job(stage)([share_of(0, groups[: faces // stage.per_person], 0, 1, 1)])
        for _ in range(2):  # Only the second pass counts, as the first also plans and allocates.
            started = time.perf_counter()
            for name in task.parts:
                with torch.autocast(machine.device, _DTYPES.get(machine.precision), machine.precision in _DTYPES):
                    loss = task.losses(name, batch, stage, 1)["loss"]
                if loss.requires_grad:
                    loss.backward()
                loss.item()  # This waits for the GPU.
        return (time.perf_counter() - started) / len(batch)

    torch.set_num_threads(threads)
    try:
        with machine.managing_memory():
            pace = timed(stage.min_pass_size)
            is_quick = pace * stage.min_pass_size < _QUICK_SECONDS
            return timed(stage.batch // stage.accumulate) if is_quick else pace
    finally:
        for part in task.parts.values():
            part.zero_grad()
        torch.set_num_threads(threads_before)
