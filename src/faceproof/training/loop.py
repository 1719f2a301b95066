"""The one training loop."""

import math
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate
from statistics import fmean

import torch
from torch import Tensor, distributed

from faceproof.errors import InferenceError
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import map_chunks
from faceproof.training.batches import Batch, share_of
from faceproof.training.checkpoints import BEST, OPTIMISERS, WEIGHTS, State, diverged, load_weights, with_prefix
from faceproof.training.learners import Learner
from faceproof.training.machine import Machine, move_to
from faceproof.training.outputs import Outputs
from faceproof.training.pace import seconds_per_face
from faceproof.training.recipe import Recipe
from faceproof.training.sampling import random_for, sample_batches
from faceproof.training.task import Losses, Task

_ROWS_IN_LOG = 200
_MAX_STEPS_PER_ROW = 100


class Loop:
    """Trains a task, or resumes it. Every process runs the loop, and only the first validates and writes."""

    def __init__(self, task: Task, machine: Machine, outputs: Outputs, checkpoint_seconds: float) -> None:
        self._task, self._machine, self._outputs = task, machine, outputs
        self._checkpoint_seconds = checkpoint_seconds
        self._fabric = machine.fabric(may_skip_parameters=task.may_skip_parameters)
        self._planned_ends = list(accumulate(task.recipe.stage_steps(len(task.rows))))
        self._learners: dict[str, Learner] = {}
        # Parameters that a user's backbone has frozen by itself stay frozen in every stage.
        self._trainable = [value for part in task.parts.values() for value in part.parameters() if value.requires_grad]
        self._failed: set[int] = set()
        self._best: dict[str, Tensor] = {}  # The weights of `best_row`, if the task scores its rows.
        self._saved_at = time.monotonic()
        # Only the first process reads the folder and sends what it found, so other machines need not see it.
        start = outputs.starting_point(task.fingerprint) if machine.rank == 0 else (State({}, ""), {})
        self.state, self._stored = self._fabric.broadcast(start)
        self.state.ends = self.state.ends or self._planned_ends

    @property
    def steps(self) -> int:
        return self.state.ends[-1]

    @property
    def best_row(self) -> dict[str, float] | None:
        """The row of the log with the highest merit, or None if the task scores none. The later of equals counts."""
        scored = [(merit, row) for row in self.state.log[::-1] if (merit := self._task.merit(row)) is not None]
        return max(scored, key=lambda pair: pair[0])[1] if scored else None

    def run(self, seconds: float = math.inf) -> None:
        """Train to the end, and leave the best weights in the task.

        The stages shrink to fit into `seconds`, which include the time before a resumption.
        """
        task, state, fabric = self._task, self.state, self._fabric
        seconds = fabric.broadcast(seconds)  # All processes must plan with the same limit.
        for module in (*task.parts.values(), *task.teachers):
            move_to(module, fabric.device, torch.channels_last)
        for teacher in task.teachers:
            teacher.eval().requires_grad_(False)
        if self._stored:
            task.choices, weights = state.choices, with_prefix(WEIGHTS, self._stored)
            self._load(weights)
            self._best = (with_prefix(BEST, self._stored) or weights) if self.best_row else {}
            if state.loss_scaler:
                fabric.strategy.precision.load_state_dict(state.loss_scaler)
        else:
            threads = torch.get_num_threads()
            task.choose(seconds, lambda: fabric.broadcast(seconds_per_face(task, self._machine, threads)))
            state.choices = dict(task.choices)
            self._log(validate=True)
            self._save()

        status: dict[str, str] = {}
        with self._machine.managing_memory(), _deferred_signals() as signals, closing(self._steps()) as steps:
            bar = progress(steps, "Training", total=lambda: self.steps, done=state.step, unit="step", status=status)
            started = time.monotonic() - state.seconds
            for losses, rate in bar if fabric.is_global_zero else steps:
                overdue = fabric.is_global_zero and time.monotonic() - self._saved_at >= self._checkpoint_seconds
                # The flags are summed over the processes with the losses, so that all stop or save at the same step.
                elapsed = (time.monotonic() - started) / self._machine.processes
                flags = torch.tensor([bool(signals), overdue, elapsed], dtype=torch.float32, device=fabric.device)
                local = torch.cat([flags, torch.stack(list(losses.values()))])
                summed = fabric.strategy.all_reduce(local, reduce_op="sum")
                state.step += 1
                if not summed.isfinite().all():
                    raise diverged("the loss", state.step)
                stop, save, state.seconds, *values = summed.tolist()
                state.ends = _ends_in_time(self._planned_ends, state, seconds)
                state.unlogged.append(dict(zip(losses, values, strict=True)) | {"rate": rate})
                validate = state.step in state.ends or self._is_due(task.recipe.validation.times)
                if validate or self._is_due(max(_ROWS_IN_LOG, self.steps // _MAX_STEPS_PER_ROW)):
                    row = self._log(validate=validate)
                    shown_names = [name for name in ("loss", *state.log[0]) if name in row and name != "step"]
                    status |= {name: f"{row[name]:.3f}" for name in shown_names}
                if save or stop or state.step in state.ends:
                    self._save()
                if stop:
                    raise KeyboardInterrupt
        if self._best:
            self._load(self._best)

    def _steps(self) -> Generator[tuple[Losses, float], None, None]:
        """Update the parts, and yield their losses and the learning rate. The caller counts the step."""
        task, recipe, state = self._task, self._task.recipe, self.state
        for number, stage in enumerate(recipe.staged):
            start = state.ends[number - 1] if number else 0
            if state.step >= state.ends[number]:
                continue
            self._begin(stage, resumed=state.step > start)
            with closing(self._batches(stage, number, start)) as batches:
                while state.step < (end := state.ends[number]):
                    passes = next(batches)
                    self._failed.update(row for batch in passes for row in batch.failed)
                    seed = random_for("torch", recipe.seed, state.step, self._machine.rank).integers(2**63)
                    torch.manual_seed(int(seed))
                    rate_share = stage.schedule.at(state.step - start, end - start)
                    stage_progress = (state.step - start) / (end - start)
                    losses: Losses = {}
                    for name, learner in self._learners.items():
                        losses_of = partial(task.losses, name, stage=stage, progress=stage_progress)
                        means = learner.learn(losses_of, passes, stage.batch, rate_share)
                        prefix = f"{name}/" if len(task.parts) > 1 else ""
                        losses |= {prefix + key: mean for key, mean in means.items()}
                    yield losses, stage.optimiser.rate * rate_share

    def _begin(self, stage: Recipe, *, resumed: bool) -> None:
        """Start a stage with a new optimiser for each part that it does not freeze entirely."""
        self._learners = {}
        for part in self._task.parts.values():
            part.train()
        for parameter in self._trainable:
            parameter.requires_grad_(True)
        self._task.begin(stage)
        for name, part in self._task.parts.items():
            if any(parameter.requires_grad for parameter in part.parameters()):
                share = partial(self._task.rate_share, stage=stage)
                self._learners[name] = Learner(self._fabric, part, self._task.optimiser(name, stage), share)
                if resumed:
                    self._learners[name].restore(with_prefix(f"{OPTIMISERS}{name}.", self._stored))
        self._stored = {}

    def _batches(self, stage: Recipe, number: int, start: int) -> Generator[list[Batch], None, None]:
        task, machine = self._task, self._machine
        samples = sample_batches(task.crops.people[task.rows], stage, number, self.state.step - start)
        requests = (
            [share_of(step, groups, machine.rank, machine.processes, stage.accumulate)]
            for step, groups in enumerate(samples, self.state.step)
        )
        yield from map_chunks(task.batch_job(stage), requests, workers=machine.loaders)

    def _is_due(self, times: int) -> bool:
        """Whether this step is one of `times` steps that are spread evenly over the run."""
        return self.state.step * times // self.steps > (self.state.step - 1) * times // self.steps

    def _log(self, *, validate: bool) -> dict[str, float]:
        state = self.state
        row: dict[str, float] = {"step": state.step}
        if state.unlogged:
            row |= {name: fmean(step[name] for step in state.unlogged) for name in state.unlogged[0]}
        if validate and self._fabric.is_global_zero:
            try:
                row |= self._task.validate()
            except InferenceError as error:
                raise diverged("the network's output", state.step) from error
        state.log.append(row)
        if validate and self.best_row is row:
            self._best = {name: tensor.clone() for name, tensor in self._weights().items()}
        state.unlogged = []
        self._outputs.log(row)
        return row

    def _weights(self) -> dict[str, Tensor]:
        parts = self._task.parts.items()
        return {f"{name}.{key}": tensor for name, part in parts for key, tensor in part.state_dict().items()}

    def _load(self, weights: dict[str, Tensor]) -> None:
        for name, part in self._task.parts.items():
            load_weights(part, with_prefix(f"{name}.", weights), self._outputs.checkpoint)

    def _save(self) -> None:
        failed = [self._failed] * self._machine.processes
        if self._machine.processes > 1:
            distributed.all_gather_object(failed, self._failed)
        self.state.failed_rows = sorted(set(self.state.failed_rows).union(*failed))
        self.state.loss_scaler = self._fabric.strategy.precision.state_dict()
        tensors = {WEIGHTS + name: tensor for name, tensor in self._weights().items()}
        if (best := self.best_row) and best["step"] < self.state.step:
            tensors |= {BEST + name: tensor for name, tensor in self._best.items()}
        for name, learner in self._learners.items():
            tensors |= {f"{OPTIMISERS}{name}.{key}": value for key, value in learner.state().items()}
        self._outputs.save(self.state, tensors)
        self._saved_at = time.monotonic()


def _ends_in_time(planned: list[int], state: State, seconds: float) -> list[int]:
    """Return each stage's last step, such that `seconds` suffice at the pace so far. No stage to come is left empty."""
    share = min(1, seconds / max(state.seconds, 1e-9) * state.step / planned[-1])
    done = [end for end in state.ends if end <= state.step]
    return done + [max(int(end * share), state.step + number) for number, end in enumerate(planned[len(done) :], 1)]


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and a scheduler's SIGTERM, so that the step ends and is saved. A second signal acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, handlers[number])

    handlers = {int(number): signal.getsignal(number) or signal.SIG_DFL for number in (signal.SIGINT, signal.SIGTERM)}
    for number, handler in handlers.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, note)
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
