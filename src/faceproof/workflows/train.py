"""Train a recogniser, from a recipe and data to an ONNX file."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.datasets.generated_crops import GENERATED, GeneratedCrops
from faceproof.errors import FaceproofWarning, Failure, UsageError
from faceproof.media.files import PathLike
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE, DetectorArgument
from faceproof.recognition.recognizer import Recognizer
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sampling import Split, hold_out, validation_rows
from faceproof.training.sources import Sources


@dataclass(frozen=True)
class Trained:
    """What `train` made. The figures are on held-out people; `resumed_from` is 0 for a new run."""

    model: Path
    checkpoint: Path
    log: Path
    curves: Path
    steps: int
    resumed_from: int
    images: int
    people: int
    held_out_people: int
    accuracy: float
    eer: float
    accuracy_before: float
    failed: list[Failure]


def train(
    recipe: PathLike,
    /,
    *,
    data: PathLike,
    out: PathLike,
    validate: PathLike | None = None,
    detector: DetectorArgument = "mtcnn",
    min_face: int = DEFAULT_MIN_FACE,
    aligned: bool | str = False,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    checkpoint_seconds: float = 60,
    announce: Callable[[str], object] | None = None,
    **settings: Any,
) -> Trained | None:
    """Train a shipped recipe or a TOML file, with `settings` laid over it. The same call resumes an interrupted run.

    `data` is a folder per person, a CSV file, a `.rec` pack, "synthetic", or a configuration of the generator.
    `validate` names other people to validate and calibrate on, in place of some that are held out of `data`.
    `announce` is told the size of the job. Under `torchrun`, all processes but the first return None.
    """
    chosen = load_recipe(recipe, settings)
    if not checkpoint_seconds >= 0:
        raise UsageError(f"The time between checkpoints must be 0 or more seconds, not {checkpoint_seconds}.")
    import_module("faceproof.nets")  # names the extra, if it is missing
    from faceproof.training.loop import Loop
    from faceproof.training.machine import Machine
    from faceproof.training.outputs import Outputs
    from faceproof.training.recognition import RecognitionTask, build_network
    from faceproof.training.verification import HeldOut

    machine = Machine(device, precision, workers)
    for stage in chosen.staged:
        stage.check_batch(machine.processes)
    first = machine.rank == 0
    outputs = Outputs(out, chosen, writes=first)
    earlier = outputs.earlier_state()
    network = build_network(chosen, resuming=earlier is not None)
    finder = Recognizer(detector=detector, min_face=min_face, aligned=aligned).pipeline
    sources = Sources(chosen, finder, machine.preparers)

    others = None if validate is None else sources.open(validate)
    crops = sources.open(data)
    if others is None:
        split = hold_out(crops.people, chosen.validation.people, crops.name)
    elif others.fingerprint == crops.fingerprint:
        raise UsageError("The data to validate on are those to train on. Leave them out, and some people are held out.")
    else:
        split = Split(np.arange(len(crops)), validation_rows(others.people, chosen.validation.people, others.name))
    held_out = HeldOut(others or crops, split.validation)
    task = RecognitionTask(chosen, network, crops, split.training, held_out)
    failed = [*crops.failures, *(others.failures if others else ()), *held_out.failures]
    held_out_people = len(np.unique(held_out.people))

    with outputs.claimed():
        loop = Loop(task, machine, outputs, checkpoint_seconds)
        state, start = loop.state, loop.state.step
        if announce and first:
            announce(
                f"{chosen.name}: {loop.steps:,} steps on {len(task.rows):,} faces of {task.people:,} people, on "
                f"{machine}. {held_out_people:,} other people validate it."
                + f" {len(failed):,} images are left out." * bool(failed)
                + (" It is trained already." if start == loop.steps else f" Resuming at step {start:,}." * bool(start))
            )
        seen = (loop.steps - start) * chosen.batch / machine.processes
        if isinstance(crops, GeneratedCrops) and machine.loaders == 1 and seen > len(crops) / 2:
            crops.keep(machine.preparers)
        with outputs.logging(start):
            loop.run()
        if not first:
            return None
        failed += [crop for crop in map(crops.read, state.failed_rows) if isinstance(crop, Failure)]
        if start == loop.steps:  # a kill may have come right after the last checkpoint
            outputs.describe(state)
        outputs.list_failures(failed)
        if start < loop.steps or not outputs.model.exists():
            task.export(outputs.model)
    if held_out.name == GENERATED:
        message = "The model's thresholds are those of generated people. For photos, run `faceproof calibrate` on some."
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    return Trained(
        model=outputs.model,
        checkpoint=outputs.checkpoint,
        log=outputs.table,
        curves=outputs.curves,
        steps=loop.steps,
        resumed_from=start,
        images=len(task.rows),
        people=task.people,
        held_out_people=held_out_people,
        accuracy=state.log[-1]["accuracy"],
        eer=state.log[-1]["eer"],
        accuracy_before=state.log[0]["accuracy"],
        failed=failed,
    )
