"""Train any network, from a recipe and data to an ONNX file."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceproof.datasets.generated_crops import GeneratedCrops
from faceproof.errors import Failure, UsageError
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.detection.registry import DetectorArgument
from faceproof.recognition.options import DetectionOptions
from faceproof.storage.files import PathLike
from faceproof.training.recipe import Recipe
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources

if TYPE_CHECKING:
    from faceproof.training.task import Task

Announce = Callable[[str], object] | None


@dataclass(frozen=True)
class Trained:
    """What `train` made. The figures are on held-out data, and only a recogniser has the last three."""

    model: Path
    checkpoint: Path
    log: Path
    curves: Path
    steps: int
    resumed_from: int
    samples_per_second: float | None
    images: int
    people: int
    held_out_people: int
    failed: list[Failure]
    figures: dict[str, float]
    figures_before: dict[str, float]
    accuracy: float | None
    eer: float | None
    accuracy_before: float | None


def train(
    recipe: PathLike,
    /,
    *,
    data: PathLike,
    out: PathLike,
    validate: PathLike | None = None,
    detector: DetectorArgument = "mtcnn",
    min_face: int = DEFAULT_MIN_FACE,
    min_score: float | None = None,
    aligned: bool | str = False,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    checkpoint_seconds: float = 60,
    announce: Announce = None,
    **settings: Any,
) -> Trained | None:
    """Train a shipped recipe or a TOML file, with `settings` laid over it. The same call resumes an interrupted run.

    `data` is a folder per person, a CSV file, a `.rec` pack, "synthetic", or a configuration of the generator.
    `validate` names other people to validate and calibrate on, in place of some that are held out of `data`.
    Doubtful faces are learnt from too, unless `min_score` sets a limit.
    `announce` is told the size of the job. Under `torchrun`, all processes but the first return None.
    """
    chosen = load_recipe(recipe, settings)
    run = Run(chosen, out, device=device, precision=precision, workers=workers, checkpoint_seconds=checkpoint_seconds)
    aligner = Aligner.from_options(DetectionOptions(detector, min_face, min_score, aligned).for_training())
    task = run.prepare(data, validate, aligner)
    return run.train(task, 60 * (chosen.minutes or math.inf), announce)


def prepare(sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool) -> "Task":
    module = import_module(".task", type(sources.recipe).__module__.rpartition(".")[0])
    return module.prepare(sources.recipe, sources, data, validate, resuming=resuming)


class Run:
    """A recipe in its folder. Whatever can be refused without the data is refused first."""

    def __init__(
        self,
        recipe: Recipe,
        out: PathLike,
        *,
        device: str,
        precision: str,
        workers: int | None,
        checkpoint_seconds: float,
    ) -> None:
        if not checkpoint_seconds >= 0:
            raise UsageError(f"The time between checkpoints must be 0 or more seconds, not {checkpoint_seconds}.")
        import_module("faceproof.nets")  # names the extra, if it is missing
        from faceproof.training.machine import Machine
        from faceproof.training.outputs import Outputs

        self._recipe, self._checkpoint_seconds = recipe, checkpoint_seconds
        self._machine = Machine(device, precision, workers)
        for stage in recipe.staged:
            stage.check_batch(self._machine.processes)
        self._outputs = Outputs(out, recipe, writes=self._machine.rank == 0)
        self.resuming = self._outputs.earlier_state() is not None

    def prepare(self, data: PathLike, validate: PathLike | None, aligner: Aligner) -> "Task":
        sources = Sources(self._recipe, aligner, self._machine.preparers)
        task = prepare(sources, data, validate, resuming=self.resuming)
        self._outputs.mean_crops = sources.mean_crops
        return task

    def train(self, task: "Task", seconds: float, announce: Announce, *, export: bool = True) -> Trained | None:
        from faceproof.training.loop import Loop

        recipe, machine, outputs, crops = self._recipe, self._machine, self._outputs, task.crops
        with outputs.claimed():
            loop = Loop(task, machine, outputs, self._checkpoint_seconds)
            state, start, is_done = loop.state, loop.state.step, loop.state.step == loop.steps
            if announce and machine.rank == 0:
                length = f"{loop.steps:,} steps" if math.isinf(seconds) else f"Up to {seconds / 60:.1f} minutes"
                announce(
                    f"{recipe.name}: {length} on {machine}, with {task.summary}."
                    + f" {len(task.failed):,} images are left out." * bool(task.failed)
                    + (" It is trained already." if is_done else f" Resuming at step {start:,}." * bool(start))
                )
            seen = (loop.steps - start) * recipe.batch / machine.processes
            if isinstance(crops, GeneratedCrops) and machine.loaders == 1 and seen > len(crops) / 2:
                crops.keep(machine.preparers)
            with outputs.logging(start):
                loop.run(seconds)
            if machine.rank:
                return None
            failed = task.failed + [crop for crop in map(crops.read, state.failed_rows) if isinstance(crop, Failure)]
            if is_done:  # a kill may have come right after the last checkpoint
                outputs.describe(state)
            outputs.list_failures(failed)
            if export and not (is_done and outputs.model.exists()):
                task.export(outputs.model)
        before = {name: value for name, value in state.log[0].items() if name != "step"}
        figures = {name: state.log[-1][name] for name in before}
        lengths = [end - begin for begin, end in zip([0, *state.ends], state.ends, strict=False)]
        samples = sum(length * stage.batch for length, stage in zip(lengths, recipe.staged, strict=True))
        return Trained(
            model=outputs.model,
            checkpoint=outputs.checkpoint,
            log=outputs.table,
            curves=outputs.curves,
            steps=loop.steps,
            resumed_from=start,
            samples_per_second=samples / state.seconds if state.seconds else None,
            images=len(task.rows),
            people=task.people,
            held_out_people=task.held_out_people,
            failed=failed,
            figures=figures,
            figures_before=before,
            accuracy=figures.get("accuracy"),
            eer=figures.get("eer"),
            accuracy_before=before.get("accuracy"),
        )
