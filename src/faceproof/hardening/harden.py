"""Harden a recogniser on unlabelled faces, and audit it before and after."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from faceproof.auditing.audit import Audit
from faceproof.auditing.sampling import choose_photos
from faceproof.datasets.layouts import read_dataset
from faceproof.errors import DatasetError, Failure, OutputError, UsageError, warn
from faceproof.evaluation.calibration import calibrate
from faceproof.geometry.alignment import central_window
from faceproof.hardening.closing_audit import audit_conditions, closing_audit
from faceproof.hardening.conditions import degradations_against
from faceproof.hardening.recipe import HardeningRecipe
from faceproof.hardening.verdict import BETTER
from faceproof.media.discovery import list_folder
from faceproof.media.earlier_outputs import refuse_users_file
from faceproof.media.images import write_image
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.detection.registry import DetectorArgument
from faceproof.recognition.options import DetectionOptions, RecognizerOptions
from faceproof.recognition.recognizer import Recognizer, backend_of, build_recognizer
from faceproof.report.folder import check_report_folder
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal
from faceproof.training.recipe_files import load_recipe
from faceproof.training.train import Announce, Run, RunOptions, recipe_for_run

if TYPE_CHECKING:
    from faceproof.hardening.task import HardeningTask

_FACES_PER_MINUTE = 500  # More could be aligned in a minute, but not learnt from.
_MIN_TRAINING_SHARE = 0.25  # Training gets this share of the minutes, however slow the rest is.
_PROBES_PER_MINUTE, _MIN_PROBES, _MAX_PROBES = 10, 30, 300
# These estimate the closing audit's time. Both models embed each probe, and degrading and detecting add half to that.
_AUDIT_CROPS_PER_PROBE = 2 * 1.5
_REPORT_SECONDS = 10
_EXPORT_CROPS_PER_FACE = 2 * 10  # The export embeds each held-out face and its degraded copy about ten times.


@dataclass(frozen=True)
class Hardened:
    """The files and the verdict of a finished run of `harden`.

    Attributes:
        model: The hardened ONNX file, which holds its own spec.
        report: The HTML report of the closing audit, which compares the original with the hardened model.
        results: The CSV file of that audit's figures.
        curves: The PNG file of the training curves.
        verdict: Sentences that say what got better and what got worse. The first is the conclusion.
        worse: Whether the hardened model surely rejects more genuine pairs than the original, on clean faces or on
            average over the conditions, or lets more strangers match under most of them.
        steps: The length of the whole training.
        resumed_from: The step at which this call began, which is 0 for a new run.
        samples_per_second: The mean speed of training, or None if no time was measured.
        images: The number of faces that were trained on.
        failed: The images that could not be read or show no face, each with its error.
        audit: The closing audit.
    """

    model: Path
    report: Path
    results: Path
    curves: Path
    verdict: list[str]
    worse: bool
    steps: int
    resumed_from: int
    samples_per_second: float | None
    images: int
    failed: list[Failure]
    audit: Audit


def harden(
    model: PathLike | None = None,
    *,
    data: PathLike,
    out: PathLike,
    against: PathLike | Audit | Sequence[str] | None = None,
    minutes: float | None = None,
    validate: PathLike | None = None,
    recipe: PathLike = "harden",
    spec: PathLike | None = None,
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
) -> Hardened | None:
    """Fine-tune a copy of a recogniser on degraded faces, without labels, and audit it beside the original.

    The copy stays in the original's embedding space, so galleries need not be enrolled again. The same call resumes
    an interrupted run.

    Args:
        model: An ONNX file, its spec, an InsightFace pack, or a name from `models()`. The default is the
            recipe's, which is dlib.
        data: Photos of at least 40 faces in any folders, or anything else that `train` reads.
        out: The folder for the model, the checkpoint, the logs and the report.
        against: The conditions to train on, such as `["mask", "word/eyes"]`. For an `Audit`, its folder or its
            `results.csv`, they are its six worst. The default is the recipe's mix of occlusions and camera faults.
        minutes: The time for the whole run. The default is the recipe's, which is 30.
        validate: Labelled photos for the closing audit. By default, it predicts pairs from faces held out of `data`.
        recipe: A recipe whose task is "hardening", such as a TOML file with `base = "harden"`.
        spec: The model's spec file, if the model holds none and none lies beside it.
        detector: The face detector, as for `Recognizer`. The default is the one that the model's spec names.
        min_face: The side of the smallest face to look for, in pixels.
        min_score: The lowest detection score, from 0 to 1. By default, training uses doubtful faces too.
        aligned: True if the images are aligned crops already, or the name of the template that they follow.
        device: "cpu", "cuda", or "auto" for a GPU if PyTorch sees one.
        precision: "float32", "bf16", "float16" (on a GPU), or "auto" for the fastest. It applies to training.
        workers: The number of processes that align, augment and audit. By default it follows from the cores.
        checkpoint_seconds: The time between checkpoints.
        announce: A function that is called before the first step, with a sentence on the size of the run.
        **settings: Recipe keys to change, such as `steps=2000` or `optimiser={"rate": 0.002}`.

    Returns:
        The files and the verdict. A model that got worse is returned too, with `worse` set. Under `torchrun`, every
        process but the first returns None.

    Raises:
        MissingExtraError: The `train` extra is not installed.
        ModelError: The model is no recogniser, or no ONNX graph that can be trained.
        ConfigError: The recipe does not exist or is not valid.
        UsageError: An argument or a setting is not valid.
        DatasetError: `data` holds too few faces, `validate` names nobody, or the audit in `against` shows no harm.
        OutputError: `out` cannot be written, or holds the model, an audit or other files that would be replaced.
        TrainingError: `out` holds a run with another recipe or other data, the loss diverged, or the export failed.

    Example:
        >>> hardened = faceproof.harden("mine.onnx", data="photos/", out="hard/", against=["mask"], minutes=10)
        >>> print(hardened.verdict[0])
        >>> recognizer = faceproof.Recognizer(hardened.model)
    """
    started = time.monotonic()
    chosen = _load_recipe(recipe, settings, against, out, model=model, spec=spec, minutes=minutes)
    _check_output_folder(Path(out), Path(chosen.model))
    journal = Journal(Path(out, "audit.partial"))
    if validate is not None:
        _check_labelled(validate)
    run = Run(chosen, out, RunOptions(device, precision, workers, checkpoint_seconds))
    audit_data = Path(out, "held-out") if validate is None else validate
    if validate is None:
        _check_held_out_folder(Path(audit_data), data, resuming=run.resuming)
    detection = DetectionOptions(detector, min_face, min_score, aligned)
    task = cast("HardeningTask", run.prepare(data, validate, detection))

    # Training gets the time that preparing has left over and that the export and the closing audit will not need.
    conditions, minutes = audit_conditions(chosen), chosen.minutes or math.inf
    probes = int(min(_MAX_PROBES, max(_MIN_PROBES, _PROBES_PER_MINUTE * minutes)))
    audit_crops = _AUDIT_CROPS_PER_PROBE * probes * len(conditions)
    closing_crops = _EXPORT_CROPS_PER_FACE * len(task.held_out) + audit_crops
    closing_seconds = closing_crops * _seconds_per_crop(task) + _REPORT_SECONDS
    seconds_left = 60 * minutes - (time.monotonic() - started) - closing_seconds
    trained = run.train(task, max(seconds_left, 60 * minutes * _MIN_TRAINING_SHARE), announce)
    if trained is None:
        return None

    if validate is None:
        for number, crop in enumerate(task.held_out):
            write_image(Path(audit_data, f"{number:04}.png"), central_window(crop.pixels, task.original.spec.shape))
        detection = replace(detection, aligned=True)
    options = RecognizerOptions(chosen.model, chosen.spec, detection, workers=workers)
    original, hardened = build_recognizer(options), build_recognizer(replace(options, model=trained.model, spec=None))
    models = [original, _with_thresholds(hardened, validate)]
    result, verdict, worse = closing_audit(models, audit_data, chosen, probes, journal)
    if trained.kept_step < trained.steps:
        verdict.insert(1, _kept_weights(trained.kept_step, trained.steps))
    result = result.with_verdict(verdict, is_bad=worse, is_good=verdict[0] == BETTER)
    report = result.save(out)
    return Hardened(
        model=trained.model,
        report=report,
        results=report.with_name("results.csv"),
        curves=trained.curves,
        verdict=verdict,
        worse=worse,
        steps=trained.steps,
        resumed_from=trained.resumed_from,
        samples_per_second=trained.samples_per_second,
        images=trained.images,
        failed=trained.failed,
        audit=result,
    )


def _load_recipe(
    source: PathLike,
    settings: dict[str, Any],
    against: PathLike | Audit | Sequence[str] | None,
    out: PathLike,
    **given: object,
) -> HardeningRecipe:
    if not isinstance(load_recipe(source, {}), HardeningRecipe):
        raise UsageError(f'{source} is no recipe for hardening. Start yours with base = "harden".')
    settings |= {key: value for key, value in given.items() if value is not None}
    if against:
        settings["augment"] = {**settings.get("augment", {}), "degradations": degradations_against(against)}
    recipe = cast(HardeningRecipe, recipe_for_run(source, settings, out))
    if recipe.faces is None and recipe.minutes:
        return recipe.model_copy(update={"faces": int(_FACES_PER_MINUTE * max(1, recipe.minutes))})
    return recipe


def _check_output_folder(out: Path, model: Path) -> None:
    if model.parent.resolve() == out.resolve() and model.is_file():
        raise OutputError(f"{out} holds the model itself, which is never changed. Choose another folder.")
    if (out / "results.csv").exists() and not (out / "recipe.toml").exists():
        raise OutputError(f"{out} holds an audit, which the closing one would replace. Choose another folder.")
    check_report_folder(out)


def _check_held_out_folder(folder: Path, data: PathLike, *, resuming: bool) -> None:
    """The closing audit writes its faces to this folder, and reads all that the folder holds."""
    holds_data = Path(data).resolve().is_relative_to(folder.resolve())
    if holds_data or (folder.exists() and not resuming and list_folder(folder)):
        raise OutputError(f"{folder} holds files that the held-out faces would replace. Choose another folder.")
    for file in folder.glob("[0-9][0-9][0-9][0-9].png"):
        refuse_users_file(file)


def _check_labelled(data: PathLike) -> None:
    protocol = read_dataset(data, own_pairs=False)[0]
    if protocol.samples.identities is None:
        raise DatasetError(f"{data} names nobody. --validate needs a folder for each person, or a CSV file.")
    choose_photos(protocol.samples, _MIN_PROBES, 0, protocol.name)


def _kept_weights(step: int, steps: int) -> str:
    if step == 0:
        return "On the held-out faces no checkpoint beat the weights that training began with, so the model has those."
    return f"The model comes from step {step:,} of {steps:,}, which was the best on the held-out faces."


def _seconds_per_crop(task: "HardeningTask") -> float:
    crops = [crop.pixels for crop in task.held_out[:8]]
    task.original.features(crops)  # The first call also loads the model.
    started = time.monotonic()
    task.original.features(crops)
    return max((time.monotonic() - started) / len(crops), 0.003)


def _with_thresholds(hardened: Recognizer, labelled: PathLike | None) -> Recognizer:
    """If the original had no thresholds to carry over, calibrate the model and save a spec beside it."""
    if hardened.spec.calibration is not None:
        return hardened
    cause = "Pass --validate, or run `faceproof calibrate`."
    if labelled is not None:
        try:
            spec = calibrate(hardened, labelled)
            spec.save(spec.default_file)
            return build_recognizer(replace(backend_of(hardened).options, model=spec.source))
        except DatasetError as error:
            cause = str(error)
    warn(f"Like its original, the model has no thresholds. {cause}")
    return hardened
