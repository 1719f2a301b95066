"""Measure a model's thresholds on labelled photos."""

import math
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Samples
from faceproof.errors import DatasetError, Failure, warn
from faceproof.evaluation.aliases import without_aliases
from faceproof.evaluation.cohort import MIN_COHORT, Cohort, normalised, one_face_each
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.levels import NEEDED_PAIRS, NEEDED_PEOPLE_PAIRS, Level, levels
from faceproof.media.discovery import find_media, has_video_name
from faceproof.metrics.all_pairs import all_pairs_curve
from faceproof.metrics.labels import rows_by_label
from faceproof.recognition.aligner import NO_DETECTOR
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.normalisation import MAX_DIMENSIONS
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import PathLike
from faceproof.storage.journal import cached_journal

_MIN_PEOPLE = 5
_PHOTOS_PER_PERSON = 10  # A few much-photographed people must not set everyone's threshold.
_MAX_PHOTOS = 20_000  # These make 200 million pairs.
_LAXEST_RATE, _LAXEST_RATE_FOR_COHORT = 0.5, 0.05


@dataclass(frozen=True, eq=False)
class CalibrationRun:
    spec: ModelSpec
    levels: list[Level]
    failed: list[Failure]
    why_flat: str  # If the calibration has no normalisation, these sentences say why.
    aliases: list[list[str]]  # The names in each of these lists were taken for one person.

    @property
    def aliases_text(self) -> str:
        listed = "; ".join(" and ".join(names) for names in self.aliases)
        return f"These names seem to be one person each, and are counted so: {listed}."


def calibrate(recognizer: Recognizer, data: PathLike, *, cohort: PathLike | None = None) -> ModelSpec:
    """Measure the thresholds for a range of false match rates, on all pairs of labelled photos.

    Up to ten photos of each person are used. If they and the cohort show 300 people or more, the calibration also gets
    a normalisation, which gives each pair its own threshold. Photos without a face are left out, with a warning. After
    an interruption, the same call goes on where the last one stopped.

    Args:
        recognizer: The model, with the detector that it will be used with.
        data: A folder with a sub-folder for each person, or a CSV file with `path` and `identity` columns. A false
            match rate of 0.001 takes about 100 people with three photos each.
        cohort: A folder of further photos, which need no labels. They should show many different people, of all the
            kinds that the model will see. A few thousand are good.

    Returns:
        The recogniser's spec with the new calibration, and with the detector unless that is code. Pass it to
        `Recognizer` as the model or as `spec`, or `save` it.

    Raises:
        DatasetError: The data has no labels, fewer than five people, or too few distinct impostor scores. Or the
            cohort is no folder of photos.

    Example:
        >>> spec = faceproof.calibrate(faceproof.Recognizer("model.onnx"), "people", cohort="strangers")
        >>> spec.save("model.toml")
    """
    run = run_calibration(recognizer, data, cohort)
    if run.failed:
        warn(f"{len(run.failed)} photos are left out. {run.failed[0].error}")
    if run.aliases:
        warn(run.aliases_text)
    if run.why_flat and cohort is not None:
        warn(run.why_flat)
    return run.spec


def run_calibration(recognizer: Recognizer, data: PathLike, cohort: PathLike | None = None) -> CalibrationRun:
    """Run `calibrate`, but return all that a user should be told instead of warning about it."""
    name, everyone = read_people(data)
    samples = capped(everyone)
    strangers = None if cohort is None else read_cohort(cohort, known=everyone.paths)
    with cached_journal("calibrate", os.fspath(data), recognizer.spec.name) as journal:
        embedder = Embedder(recognizer, journal)
        labelled = embedder(samples)
        vectors, people = faces_and_people(samples, labelled.vectors[0])
        calibration = measure_calibration(recognizer, vectors, people, name)
        parts = [(name, samples, labelled)]
        if strangers:
            try:
                parts.append((Path(strangers.root).name, strangers, embedder(strangers, label="Embedding the cohort")))
            except DatasetError as error:
                raise DatasetError(f"The cohort {cohort} cannot be used. {error}") from error
        members = one_face_each(labelled.vectors[0], samples.people(), *(found.vectors[0] for *_, found in parts[1:]))
        why_flat = _why_flat(calibration, sum(int(own.any(axis=1).sum()) for own in members), vectors.shape[1])
        if not why_flat:
            cohorts = (
                Cohort.embed(title, embedder, part, own) for (title, part, _), own in zip(parts, members, strict=True)
            )
            calibration = normalised(calibration, reduce(operator.add, cohorts), vectors, people)
    measured = {"calibration": calibration, "detector": _detector_for_spec(recognizer)}
    spec = ModelSpec.model_validate(recognizer.spec.model_dump() | measured)
    failed = [failure for _, _, found in parts for failure in found.failed]
    names = np.array(samples.identities)[labelled.vectors[0].any(axis=1)]
    aliases = [own for rows in rows_by_label(people) if len(own := sorted(set(names[rows].tolist()))) > 1]
    return CalibrationRun(spec, levels(spec, vectors, people), failed, why_flat, aliases)


def read_people(data: PathLike) -> tuple[str, Samples]:
    """Return the name and the photos of a labelled set."""
    protocol = read_dataset(data, own_pairs=False)[0]
    samples = protocol.samples
    if samples.identities is None or samples.embeddings is not None:
        raise DatasetError(
            f"{data} holds {len(samples)} photos and no sub-folder with any. Expected one for each person."
        )
    _check_people(len(set(samples.identities)), f"{data} has")
    return protocol.name, samples


def read_cohort(folder: PathLike, known: Sequence[str] = (), limit: int = _MAX_PHOTOS) -> Samples:
    """List up to `limit` photos at any depth of a folder, spread over all of them, but none of the `known` files."""
    if not Path(folder).is_dir():
        raise DatasetError(f"The cohort {folder} is not a folder. Name a folder of photos.")
    root = os.path.abspath(folder)  # noqa: PTH100 (it also resolves "..", so that the folder has a name)
    photos = [path for path in find_media(root) if not has_video_name(path)]
    if not photos:
        raise DatasetError(f"The cohort {folder} holds no photos.")
    used = set(map(os.path.realpath, known))
    photos = [path for path in photos if os.path.realpath(path) not in used]
    if not photos:
        raise DatasetError(f"The cohort {folder} holds only the labelled photos, which count anyway. Leave it out.")
    count = min(len(photos), limit)
    return Samples([photos[index * len(photos) // count] for index in range(count)], root=root)


def faces_and_people(samples: Samples, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors of the samples that showed a face, and a number for the person of each."""
    has_face = vectors.any(axis=1)
    return vectors[has_face], without_aliases(vectors[has_face], samples.people()[has_face])


def _why_flat(calibration: Calibration, people: int, dimensions: int) -> str:
    consequence = "So one flat threshold decides all pairs, and its rate may not hold for every kind of face."
    if dimensions > MAX_DIMENSIONS:
        return f"A cohort cannot be summarised for embeddings of more than {MAX_DIMENSIONS} numbers. {consequence}"
    if people < MIN_COHORT:
        return (
            f"{people} people are too few for a cohort, which takes {MIN_COHORT}. {consequence} Add unlabelled photos "
            "of other people with --cohort."
        )
    if calibration.fmr[-1] > _LAXEST_RATE_FOR_COHORT:
        return (
            f"{calibration.people} labelled people are too few to measure a cohort's scores by. {consequence} Label 20."
        )
    return ""


def _detector_for_spec(recognizer: Recognizer) -> str:
    """Return the name or the file of the detector in use. If that is code, or none ran, the spec keeps its own."""
    backend = backend_of(recognizer)
    finder = backend.aligner.finder
    if finder.is_custom or backend.detector_name == NO_DETECTOR:
        return recognizer.spec.detector
    return str(Path(finder.name).absolute()) if finder.checksum else finder.name


def measure_calibration(
    recognizer: Recognizer, embeddings: np.ndarray, identities: np.ndarray, data: str
) -> Calibration:
    """Calibrate on all pairs of unit vectors (N, D), whose people are `identities` (N,). `data` names the set."""
    people, labels = np.unique(identities, return_inverse=True)
    _check_people(len(people), f"Faces in {data} were found for")
    curve = all_pairs_curve(embeddings, labels)
    lowest = max(NEEDED_PAIRS / curve.impostors, NEEDED_PEOPLE_PAIRS / math.comb(len(people), 2))
    ladder = [float(f"{step}e-{power}") for power in range(1, 10) for step in (5, 2, 1)]
    rates = [rate for rate in ladder if lowest * 1.2 < rate <= _LAXEST_RATE] + [float(f"{lowest:.2g}")]

    # Each rate gets the laxest threshold that keeps to it. Of the rates that share a threshold, the lowest stays.
    points = {int(np.searchsorted(curve.fmr, rate, side="right")) - 1: rate for rate in rates if rate < 1}
    points = {index: rate for index, rate in points.items() if -1 < round(curve.thresholds[index], 7) < 1}
    if len(points) < 2:
        raise DatasetError(
            f"The {len(labels)} photos of {len(people)} people in {data} give too few distinct impostor scores to "
            "measure a rate. Add people, and check that no photo is filed under two names."
        )
    backend = backend_of(recognizer)
    witness = backend.model.witness
    return Calibration(
        fingerprint=recognizer.spec.fingerprint,
        witness=None if witness is None else tuple(np.round(witness.astype(float), 5).tolist()),
        data=data,
        detector=backend.detector_name,
        detector_sha256=backend.detector_checksum or None,
        people=len(people),
        photos=len(labels),
        impostor_pairs=curve.impostors,
        genuine_pairs=curve.genuines,
        fmr=tuple(points.values()),
        threshold=tuple(round(float(curve.thresholds[index]), 7) for index in points),
        fnmr=tuple(round(float(curve.fnmr[index]), 5) for index in points) if curve.genuines else (),
    )


def _check_people(count: int, subject: str) -> None:
    if count < _MIN_PEOPLE:
        raise DatasetError(
            f"{subject} {count} people. Calibration needs at least {_MIN_PEOPLE}, each in their own folder, "
            "and about 100 with three photos each for a false match rate of 0.001."
        )


def capped(samples: Samples) -> Samples:
    """Take up to ten photos of each person, spread over their folder, or fewer of each if the set is very large."""
    ranked = []  # Sorted by rank, everyone's first photo comes before anyone's second.
    for person_rows in rows_by_label(samples.people()):
        count = min(len(person_rows), _PHOTOS_PER_PERSON)
        ranked += [(rank, person_rows[rank * len(person_rows) // count]) for rank in range(count)]
    return samples.take(sorted(row for _, row in sorted(ranked)[:_MAX_PHOTOS]))
