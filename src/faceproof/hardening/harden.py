"""Harden a recogniser on unlabelled faces, and audit it before and after."""

import math
import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faceproof.auditing.audit import Audit, audit
from faceproof.auditing.sampling import choose_photos
from faceproof.datasets.layouts import read_dataset
from faceproof.degrade.conditions import KINDS, Degradation
from faceproof.errors import DatasetError, FaceproofWarning, Failure, OutputError, UsageError
from faceproof.evaluation.calibration import calibrate
from faceproof.hardening.conditions import named_aims, read_results, worst_of
from faceproof.hardening.recipe import HardeningRecipe
from faceproof.hardening.verdict import judge
from faceproof.media.discovery import list_folder
from faceproof.media.earlier_outputs import refuse_foreign
from faceproof.media.images import write_image
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.detection.registry import DetectorArgument
from faceproof.recognition.options import DetectionOptions, RecognizerOptions
from faceproof.recognition.recognizer import Recognizer, backend_of, build_recognizer
from faceproof.report.folder import check_report_folder
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal
from faceproof.training.recipe import Choice
from faceproof.training.recipe_files import load_recipe
from faceproof.training.train import Announce, Run

if TYPE_CHECKING:
    from faceproof.hardening.task import HardeningTask

_FACES_PER_MINUTE = 500  # more could be aligned, but not learnt from
_LEAST_TRAINING = 0.25  # of the minutes, however slow the rest is
_PROBES_PER_MINUTE, _LEAST_PROBES, _MOST_PROBES = 10, 30, 300
_LEAST_FALSE_MATCHES, _COARSE_FMR = 10, 0.01
_AUDIT_PICTURES_PER_PROBE = 2 * 1.5  # two models, with the cost of drawing and detecting
_MAP_PICTURES, _REPORT_SECONDS = 2 * 49 * 30, 10


@dataclass(frozen=True)
class Hardened:
    """What `harden` made. `verdict` says in sentences what got better and what got worse."""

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
) -> Hardened | None:
    """Fine-tune a copy of `model` on degraded faces, within its embedding space. The same call resumes.

    The default `model` is the recipe's, or dlib. `against` names conditions, or is an audit or its results.
    `validate` names labelled photos for the closing audit. `settings` are keys of the recipe.
    Under `torchrun`, all processes but the first return None.
    """
    started = time.monotonic()
    chosen = _recipe(recipe, settings, against, model=model, spec=spec, minutes=minutes)
    if Path(chosen.model).parent.resolve() == Path(out).resolve() and Path(chosen.model).is_file():
        raise OutputError(f"{out} holds the model itself, which is never changed. Choose another folder.")
    if Path(out, "results.csv").exists() and not Path(out, "recipe.toml").exists():
        raise OutputError(f"{out} holds an audit, which the closing one would replace. Choose another folder.")
    check_report_folder(out)
    journal = Journal(Path(out, "audit.partial"))
    if validate is not None:
        _check_labelled(validate)
    run = Run(chosen, out, device=device, precision=precision, workers=workers, checkpoint_seconds=checkpoint_seconds)
    if validate is None:
        _check_held_out(Path(out, "held-out"), data, resuming=run.resuming)
    detection = DetectionOptions(detector, min_face, min_score, aligned)
    aligner = Aligner.from_options(detection.for_training())
    task: HardeningTask = run.prepare(data, validate, aligner)  # type: ignore[assignment]

    conditions, limit = _audited(chosen), chosen.minutes or math.inf
    probes = int(min(_MOST_PROBES, max(_LEAST_PROBES, _PROBES_PER_MINUTE * limit)))
    pictures = _AUDIT_PICTURES_PER_PROBE * probes * len(conditions) + _MAP_PICTURES
    afterwards = pictures * _seconds_per_crop(task) + _REPORT_SECONDS
    left = 60 * limit - (time.monotonic() - started) - afterwards
    made = run.train(task, max(left, 60 * limit * _LEAST_TRAINING), announce)
    if made is None:
        return None

    if validate is None:
        for number, crop in enumerate(task.held_out):
            write_image(Path(out, "held-out", f"{number:04}.png"), crop.pixels)
        detection = replace(detection, aligned=True)
    options = RecognizerOptions(made.model, detection=detection, workers=workers)
    models = [build_recognizer(replace(options, model=chosen.model, spec=chosen.spec)), build_recognizer(options)]
    if models[1].spec.calibration is None:
        models[1] = _calibrated(models[1], validate)
    audited = Path(out, "held-out") if validate is None else validate
    result = audit(
        models,
        audited,
        quick=True,
        fmr=_steady_fmr(audited, probes),
        conditions=conditions,
        probes=probes,
        same_references=True,
        checkpoint=journal,
    )
    verdict, worse = judge(result.rows, {choice.kind for choice in _choices(chosen)})
    result = replace(result, _verdict=(verdict, worse))
    report = result.save(out)
    return Hardened(
        model=made.model,
        report=report,
        results=report.with_name("results.csv"),
        curves=made.curves,
        verdict=verdict,
        worse=worse,
        steps=made.steps,
        resumed_from=made.resumed_from,
        samples_per_second=made.samples_per_second,
        images=made.images,
        failed=made.failed,
        audit=result,
    )


def _recipe(
    source: PathLike, settings: dict[str, Any], against: PathLike | Audit | Sequence[str] | None, **given: object
) -> HardeningRecipe:
    if not isinstance(load_recipe(source, {}), HardeningRecipe):
        raise UsageError(f'{source} is no recipe for hardening. Start yours with base = "harden".')
    settings |= {key: value for key, value in given.items() if value is not None}
    if against:
        settings["augment"] = {**settings.get("augment", {}), "degradations": _aims(against)}
    recipe = load_recipe(source, settings)
    assert isinstance(recipe, HardeningRecipe)
    if recipe.faces is None and recipe.minutes:
        return recipe.model_copy(update={"faces": int(_FACES_PER_MINUTE * max(1, recipe.minutes))})
    return recipe


def _aims(against: PathLike | Audit | Sequence[str]) -> list[Any]:
    if isinstance(against, Audit):
        return worst_of(against.rows, "The audit")
    names = [os.fspath(against)] if isinstance(against, str | os.PathLike) else list(against)
    if len(names) == 1 and names[0] not in KINDS and (names[0].lower().endswith(".csv") or os.path.exists(names[0])):  # noqa: PTH110
        return worst_of(read_results(names[0]), names[0])
    return named_aims(names)


def _check_held_out(folder: Path, data: PathLike, *, resuming: bool) -> None:
    """The closing audit writes its faces to this folder, and reads all that it holds."""
    if Path(data).resolve().is_relative_to(folder.resolve()) or (
        folder.exists() and not resuming and list_folder(folder)
    ):
        raise OutputError(f"{folder} holds files that the held-out faces would replace. Choose another folder.")
    for file in folder.glob("[0-9][0-9][0-9][0-9].png"):
        refuse_foreign(file)


def _check_labelled(data: PathLike) -> None:
    protocol = read_dataset(data, own_pairs=False)[0]
    if protocol.samples.identities is None:
        raise DatasetError(f"{data} names nobody. --validate needs a folder for each person, or a CSV file.")
    choose_photos(protocol.samples, _LEAST_PROBES, 0, protocol.name)


def _steady_fmr(data: PathLike, limit: int) -> float:
    """A threshold that rests on the one or two highest impostor scores would decide the verdict by chance."""
    protocol = read_dataset(data, own_pairs=False)[0]
    references, probes = choose_photos(protocol.samples, limit, 0, protocol.name)
    return DEFAULT_FMR if len(probes) * len(references) * DEFAULT_FMR >= _LEAST_FALSE_MATCHES else _COARSE_FMR


def _choices(recipe: HardeningRecipe) -> list[Choice]:
    return [choice for stage in recipe.staged for choice in stage.augment.degradations]


def _audited(recipe: HardeningRecipe) -> list[Degradation]:
    """Each kind that was trained on, and each of a default audit, to show what it costs those; at a middle level."""
    levels = {name: (kind.levels[1], "") for name, kind in KINDS.items() if kind.levels}
    for choice in _choices(recipe):
        levels[choice.kind] = (float(f"{choice.at(0.5, 0).level:.2g}"), choice.region)
    return [Degradation(name, level, region or KINDS[name].regions[0]) for name, (level, region) in levels.items()]


def _seconds_per_crop(task: "HardeningTask") -> float:
    crops = [crop.pixels for crop in task.held_out[:8]]
    task.original.features(crops)
    started = time.monotonic()
    task.original.features(crops)
    return float(np.clip((time.monotonic() - started) / len(crops), 0.003, None))


def _calibrated(hardened: Recognizer, labelled: PathLike | None) -> Recognizer:
    """For a model whose original had no thresholds to carry over. They go into a spec beside it."""
    cause = "Pass --validate, or run `faceproof calibrate`."
    if labelled is not None:
        try:
            spec = calibrate(hardened, labelled)
            spec.save(spec.default_file)
            return build_recognizer(replace(backend_of(hardened).options, model=spec.source))
        except DatasetError as error:
            cause = str(error)
    warnings.warn(f"Like its original, the model has no thresholds. {cause}", FaceproofWarning, stacklevel=3)
    return hardened
