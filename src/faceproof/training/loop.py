"""The one training loop."""

import math
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate, count
from statistics import fmean

import torch
from torch import Tensor, distributed

from faceproof.errors import InferenceError
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import map_chunks
from faceproof.training.batches import Batch, share_of
from faceproof.training.checkpoints import OPTIMISERS, WEIGHTS, State, below, diverged, load_weights
from faceproof.training.learners import Learner
from faceproof.training.machine import Machine
from faceproof.training.outputs import Outputs
from faceproof.training.recipe import Recipe
from faceproof.training.sampling import Sampler, random_for
from faceproof.training.task import Task

_ROWS_IN_LOG = 200
_MAX_STEPS_PER_ROW = 100


class Loop:
    """Every process runs this. Only the first validates and writes."""

    def __init__(self, task: Task, machine: Machine, outputs: Outputs, checkpoint_seconds: float) -> None:
        self._task, self._machine, self._outputs, self._checkpoint_seconds = task, machine, outputs, checkpoint_seconds
        self._fabric = machine.fabric(may_skip_parameters=task.may_skip_parameters)
        self._planned = list(accumulate(task.recipe.stage_steps(len(task.rows))))
        self._learners: dict[str, Learner] = {}
        self._failed: set[int] = set()
        self._saved_at = time.monotonic()
        stored = outputs.resumable(task.fingerprint) if machine.rank == 0 else None
        stored = self._fabric.broadcast(stored)  # so other machines need not see the folder
        self.state: State = stored[0] if stored else outputs.new_state(task.fingerprint)
        self._stored: dict[str, Tensor] = stored[1] if stored else {}
        self.state.ends = self.state.ends or self._planned

    @property
    def steps(self) -> int:
        return self.state.ends[-1]

    def run(self, seconds: float = math.inf) -> None:
        """The stages shrink to fit into so many `seconds`, in which earlier sittings count."""
        task, state, fabric = self._task, self.state, self._fabric
        seconds = fabric.broadcast(seconds)  # each process has a clock of its own
        for module in (*task.parts.values(), *task.teachers):
            module.to(fabric.device, memory_format=torch.channels_last)
        for teacher in task.teachers:
            teacher.eval().requires_grad_(False)
        if self._stored:
            for name, part in task.parts.items():
                load_weights(part, below(f"{WEIGHTS}{name}.", self._stored), self._outputs.checkpoint)
            if state.loss_scaler:
                fabric.strategy.precision.load_state_dict(state.loss_scaler)
        else:
            self._log(validate=True)
            self._save()

        status: dict[str, str] = {}
        with self._machine.managing_memory(), _deferred_signals() as signals, closing(self._steps()) as steps:
            shown = progress(steps, "Training", total=lambda: self.steps, done=state.step, unit="step", status=status)
            started = time.monotonic() - state.seconds
            for losses, rate in shown if fabric.is_global_zero else steps:
                overdue = fabric.is_global_zero and time.monotonic() - self._saved_at >= self._checkpoint_seconds
                # One sum over the processes, so that all of them stop or save at the same step.
                elapsed = (time.monotonic() - started) / self._machine.processes
                flags = torch.tensor([bool(signals), overdue, elapsed], dtype=torch.float32, device=fabric.device)
                summed = fabric.all_reduce(torch.cat([flags, torch.stack(list(losses.values()))]), reduce_op="sum")
                state.step += 1
                if not summed.isfinite().all():
                    raise diverged("the loss", state.step)
                stop, save, state.seconds, *values = summed.tolist()
                state.ends = _fitted(self._planned, state, seconds)
                state.unlogged.append(dict(zip(losses, values, strict=True)) | {"rate": rate})
                validate = state.step in state.ends or self._is_due(task.recipe.validation.times)
                if validate or self._is_due(max(_ROWS_IN_LOG, self.steps // _MAX_STEPS_PER_ROW)):
                    row = self._log(validate=validate)
                    status |= {
                        name: f"{row[name]:.3f}" for name in ("loss", *state.log[0]) if name in row.keys() - {"step"}
                    }
                if save or stop or state.step in state.ends:
                    self._save()
                if stop:
                    raise KeyboardInterrupt

    def _steps(self) -> Generator[tuple[dict[str, Tensor], float], None, None]:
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
                    rate_share, losses = stage.schedule.at(state.step - start, end - start), dict[str, Tensor]()
                    for name, learner in self._learners.items():
                        of_batch = partial(
                            task.losses, name, stage=stage, progress=(state.step - start) / (end - start)
                        )
                        means = learner.learn(of_batch, passes, stage.batch, rate_share)
                        losses |= {f"{name}/" * (len(task.parts) > 1) + key: mean for key, mean in means.items()}
                    yield losses, stage.optimiser.rate * rate_share

    def _begin(self, stage: Recipe, *, resumed: bool) -> None:
        """A stage has new optimisers, and none for a part that it freezes whole."""
        self._learners = {}
        for part in self._task.parts.values():
            part.train().requires_grad_(True)
        self._task.begin(stage)
        for name, part in self._task.parts.items():
            if any(parameter.requires_grad for parameter in part.parameters()):
                share = partial(self._task.rate_share, stage=stage)
                self._learners[name] = Learner(self._fabric, part, self._task.optimiser(name, stage), share)
                if resumed:
                    self._learners[name].restore(below(f"{OPTIMISERS}{name}.", self._stored))
        self._stored = {}

    def _batches(self, stage: Recipe, number: int, start: int) -> Generator[list[Batch], None, None]:
        task, machine = self._task, self._machine
        sampler = Sampler(task.crops.people[task.rows], stage.batch, stage.per_person, task.recipe.seed, number)
        orders = (
            [share_of(step, sampler.rows(step - start), machine.rank, machine.processes, stage.accumulate)]
            for step in count(self.state.step)
        )
        yield from map_chunks(task.batch_job(stage), orders, workers=machine.loaders)

    def _is_due(self, times: int) -> bool:
        """Whether this step is one of so many that are spread evenly over the run."""
        return self.state.step * times // self.steps > (self.state.step - 1) * times // self.steps

    def _log(self, *, validate: bool) -> dict[str, float]:
        state = self.state
        row: dict[str, float] = {"step": state.step}
        row |= {name: fmean(step[name] for step in state.unlogged) for name in (state.unlogged or [{}])[0]}
        if validate and self._fabric.is_global_zero:
            try:
                row |= self._task.validate()
            except InferenceError as error:
                raise diverged("the network's output", state.step) from error
        state.log.append(row)
        state.unlogged = []
        self._outputs.log(row)
        return row

    def _save(self) -> None:
        failed = [self._failed]
        if self._machine.processes > 1:
            failed *= self._machine.processes
            distributed.all_gather_object(failed, self._failed)
        self.state.failed_rows = sorted(set(self.state.failed_rows).union(*failed))
        self.state.loss_scaler = self._fabric.strategy.precision.state_dict()
        tensors: dict[str, Tensor] = {}
        for name, part in self._task.parts.items():
            tensors |= {f"{WEIGHTS}{name}.{key}": value for key, value in part.state_dict().items()}
        for name, learner in self._learners.items():
            tensors |= {f"{OPTIMISERS}{name}.{key}": value for key, value in learner.state().items()}
        self._outputs.save(self.state, tensors)
        self._saved_at = time.monotonic()


def _fitted(planned: list[int], state: State, seconds: float) -> list[int]:
    """The stages' ends, such that the time suffices at the pace so far. Each stage to come keeps a step."""
    share = min(1, seconds / max(state.seconds, 1e-9) * state.step / planned[-1])
    done = [end for end in state.ends if end <= state.step]
    return done + [max(int(end * share), state.step + at) for at, end in enumerate(planned[len(done) :], 1)]


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C and a scheduler's SIGTERM wait for the step and a checkpoint. A second one does not."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, before[number])

    before = {
        number: signal.getsignal(number) or signal.SIG_DFL for number in map(int, (signal.SIGINT, signal.SIGTERM))
    }
    for number, handler in before.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, note)
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
