"""Train any network, from a recipe and data to an ONNX file."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from faceproof.datasets.generated_crops import GeneratedCrops
from faceproof.errors import Failure, UsageError
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.detection.registry import DetectorArgument
from faceproof.recognition.options import DetectionOptions
from faceproof.storage.files import PathLike, write_csv
from faceproof.training.recipe import Recipe
from faceproof.training.recipe_files import load_recipe
from faceproof.training.registry import TASKS
from faceproof.training.sources import Sources, TaskInputs

if TYPE_CHECKING:
    from faceproof.training.checkpoints import State
    from faceproof.training.task import Task

Announce = Callable[[str], object] | None


@dataclass(frozen=True)
class RunOptions:
    """Where a run computes and how often it saves. The fields are the arguments of `train` with the same names."""

    device: str = "auto"
    precision: str = "auto"
    workers: int | None = None
    checkpoint_seconds: float = 60


@dataclass(frozen=True)
class Trained:
    """The files and figures of a finished training run.

    Attributes:
        model: The ONNX file.
        checkpoint: The safetensors file, from which another run can start with the recipe key `init`.
        log: The CSV file of losses and figures by step.
        curves: The PNG file that plots them.
        steps: The length of the whole run.
        resumed_from: The step at which this call began, which is 0 for a new run.
        samples_per_second: The mean speed of training, or None if no time was measured.
        images: The number of faces, pictures or clips that were trained on.
        people: The number of people that a recogniser was trained on. It is 0 for other tasks.
        held_out_people: The number of people that a recogniser was validated on. It is 0 for other tasks.
        failed: The images that could not be read or show no face, each with its error.
        figures: The task's figures on held-out data at `kept_step`, as fractions.
        figures_before: The same figures before the first step.
        accuracy: A recogniser's verification accuracy on the held-out people. It is None for other tasks.
        eer: A recogniser's equal error rate on them, or None.
        accuracy_before: A recogniser's accuracy before the first step, or None.
        kept_step: The step that the model comes from. It is the last, unless hardening found an earlier one better.
    """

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
    kept_step: int = 0


def train(
    recipe: PathLike,
    /,
    *,
    data: PathLike,
    out: PathLike,
    validate: PathLike | None = None,
    detector: DetectorArgument | None = None,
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
    """Train a network from a recipe, and export it to ONNX. The same call resumes an interrupted run.

    Args:
        recipe: A name from `recipes()`, or a TOML file.
        data: A folder with a sub-folder for each person, a CSV file, a `.rec` pack, "synthetic", or a configuration
            file of the face generator. Only recognisers and classifiers need to know who is in the photos.
        out: The folder for the model, the checkpoint and the logs.
        validate: Other people to validate and calibrate a recogniser on. By default, some are held out of `data`.
        detector: The face detector, as for `Recognizer`.
        min_face: The side of the smallest face to look for, in pixels.
        min_score: The lowest detection score, from 0 to 1, of a face to learn from. By default all faces count.
        aligned: True if the images are aligned crops already, or the name of the template that they follow.
        device: "cpu", "cuda", or "auto" for a GPU if PyTorch sees one.
        precision: "float32", "bf16", "float16" (on a GPU), or "auto" for the fastest.
        workers: The number of processes that align, render and augment. By default it follows from the cores.
        checkpoint_seconds: The time between checkpoints.
        announce: A function that is called before the first step, with a sentence on the size of the run.
        **settings: Recipe keys to change. A section is a dict, such as `optimiser={"rate": 0.01}`.

    Returns:
        The run's files and figures. Under `torchrun`, every process but the first returns None.

    Raises:
        MissingExtraError: The `train` extra is not installed.
        ConfigError: The recipe does not exist or is not valid.
        UsageError: An argument or a setting is not valid.
        DatasetError: The data cannot be read, or hold too few faces or people.
        ModelError: A backbone or a recogniser that the recipe names cannot be used.
        OutputError: `out` cannot be written, or holds files that are no part of a run.
        TrainingError: `out` holds a run with another recipe or other data, the loss diverged, or the export failed.

    Example:
        >>> trained = faceproof.train("resnet18-cpu", data="people/", out="run/", epochs=4)
        >>> recognizer = faceproof.Recognizer(trained.model)
    """
    run = Run(recipe_for_run(recipe, settings, out), out, RunOptions(device, precision, workers, checkpoint_seconds))
    task = run.prepare(data, validate, DetectionOptions(detector, min_face, min_score, aligned))
    return run.train(task, 60 * (task.recipe.minutes or math.inf), announce)


def recipe_for_run(source: PathLike, settings: dict[str, Any], out: PathLike) -> Recipe:
    """Load a recipe. If version 0.1.0 began a hardening in `out`, its defaults hold, so that the same call resumes."""
    recipe = load_recipe(source, settings)
    if recipe.task != "hardening" or not os.path.isdir(out):  # noqa: PTH112 (never raises)
        return recipe
    import faceproof.training.machine  # noqa: F401 (it names the extra that is missing)
    from faceproof.training.checkpoints import CHECKPOINT, read_state

    state = read_state(file) if (file := Path(out, CHECKPOINT)).exists() else None
    is_earlier = state and state.step and "keep_best" not in state.recipe
    return load_recipe(source, settings, earlier=True) if is_earlier else recipe


def prepare(sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool) -> "Task":
    """Build the task of `sources.recipe`. This opens the data, and may take hours to align them."""
    recipe, entry = sources.recipe, TASKS[sources.recipe.task]
    if validate is not None and not entry.takes_validate:
        raise UsageError(f'The task "{recipe.task}" is validated on a part of its own data. Leave out --validate.')
    build = resolve_name(f"faceproof.{entry.package}.task:{entry.builder}")
    return build(recipe, TaskInputs(sources, data, validate, resuming))


class Run:
    """A recipe in its output folder. The constructor refuses whatever can be refused without reading the data."""

    def __init__(self, recipe: Recipe, out: PathLike, options: RunOptions) -> None:
        self._options = options
        if not (interval := options.checkpoint_seconds) >= 0:
            raise UsageError(f"The time between checkpoints must be 0 or more seconds, not {interval}.")
        from faceproof.training.machine import Machine
        from faceproof.training.outputs import Outputs

        self._recipe = recipe
        self._machine = Machine(options.device, options.precision, options.workers)
        for stage in recipe.staged:
            stage.check_batch(self._machine.processes)
        self._outputs = Outputs(out, recipe, writes=self._machine.rank == 0)
        self.resuming = self._outputs.earlier_state() is not None

    def prepare(self, data: PathLike, validate: PathLike | None, detection: DetectionOptions) -> "Task":
        sources = Sources(self._recipe, detection, self._machine.setup_workers)
        self._outputs.mean_crops = sources.mean_crops  # The list is filled as the task opens its data.
        return prepare(sources, data, validate, resuming=self.resuming)

    def train(self, task: "Task", seconds: float, announce: Announce, *, export: bool = True) -> Trained | None:
        """Train for at most `seconds`, and write the model. Every process but the first returns None."""
        from faceproof.training.loop import Loop

        recipe, machine, outputs, crops = self._recipe, self._machine, self._outputs, task.crops
        with outputs.claimed():
            loop = Loop(task, machine, outputs, self._options.checkpoint_seconds)
            state = loop.state
            first_step = state.step
            was_finished = first_step == loop.steps
            if announce and machine.rank == 0:
                announce(self._announcement(task, state, seconds))
            faces_to_read = (loop.steps - first_step) * recipe.batch / machine.processes
            if isinstance(crops, GeneratedCrops) and machine.loaders == 1 and faces_to_read > len(crops) / 2:
                crops.keep(machine.setup_workers)  # All cores render them once, instead of one core at every step.
            with outputs.logging(first_step):
                loop.run(seconds)
            if machine.rank:
                return None
            failed = task.failed + [crop for crop in map(crops.read, state.failed_rows) if isinstance(crop, Failure)]
            if was_finished:  # The run may have been killed right after its last checkpoint.
                outputs.write_log(state)
            write_csv(outputs.failures, ("path", "error"), ((failure.path, str(failure.error)) for failure in failed))
            if export and not (was_finished and outputs.model.exists()):
                task.export(outputs.model)
        before = {name: value for name, value in state.log[0].items() if name != "step"}
        kept = loop.best_row or state.log[-1]
        figures = {name: kept[name] for name in before}
        spans = zip([0, *state.ends], state.ends, recipe.staged, strict=False)
        samples = sum((end - start) * stage.batch for start, end, stage in spans)
        return Trained(
            model=outputs.model,
            checkpoint=outputs.checkpoint,
            log=outputs.table,
            curves=outputs.curves,
            steps=loop.steps,
            resumed_from=first_step,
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
            kept_step=int(kept["step"]),
        )

    def _announcement(self, task: "Task", state: "State", seconds: float) -> str:
        length = f"{state.ends[-1]:,} steps" if math.isinf(seconds) else f"Up to {seconds / 60:.1f} minutes"
        text = f"{self._recipe.name}: {length} on {self._machine}, with {task.summary}."
        if task.failed:
            text += f" {len(task.failed):,} images are left out."
        if state.step == state.ends[-1]:
            return f"{text} It is trained already."
        return f"{text} Resuming at step {state.step:,}." if state.step else text
