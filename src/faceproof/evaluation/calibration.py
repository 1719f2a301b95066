"""Measure a model's thresholds on labelled photos."""

import math
import os
from pathlib import Path

import numpy as np

from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.protocols import Samples
from faceproof.errors import DatasetError, Failure, warn
from faceproof.evaluation.embedding import Embedder
from faceproof.metrics.all_pairs import all_pairs_curve, upper_blocks
from faceproof.metrics.labels import rows_by_label
from faceproof.recognition.aligner import NO_DETECTOR
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import PathLike
from faceproof.storage.journal import cached_journal

_MIN_PEOPLE = 5
_PHOTOS_PER_PERSON = 10  # A few much-photographed people must not set everyone's threshold.
_MAX_PHOTOS = 20_000  # These make 200 million pairs.
_LAXEST_RATE = 0.5
# A rate is supported by 30 false matches (Doddington's rule). Pairs of the same two people are hardly independent,
# so it also takes three pairs of people.
_NEEDED_PAIRS, _NEEDED_PEOPLE_PAIRS = 30, 3
# No stranger lies this many times as far above the median as one pair in a hundred does, even among millions of pairs.
_ALIAS_DISTANCE, _RARE_RATE = 3, 0.01
_GENUINE_BELOW_ALIAS, _MAX_ALIAS_SHARE = 0.1, 0.01


def calibrate(recognizer: Recognizer, data: PathLike) -> ModelSpec:
    """Measure the thresholds for a range of false match rates, on all pairs of labelled photos.

    Up to ten photos of each person are used. Photos without a face are left out, with a warning. After an
    interruption, the same call goes on where the last one stopped.

    Args:
        recognizer: The model, with the detector that it will be used with.
        data: A folder with a sub-folder for each person, or a CSV file with `path` and `identity` columns. A false
            match rate of 0.001 takes about 100 people with three photos each.

    Returns:
        The recogniser's spec with the new calibration, and with the detector unless that is code. Pass it to
        `Recognizer` as the model or as `spec`, or `save` it.

    Raises:
        DatasetError: The data has no labels, fewer than five people, or too few distinct impostor scores.

    Example:
        >>> spec = faceproof.calibrate(faceproof.Recognizer("model.onnx"), "people")
        >>> spec.save("model.toml")
    """
    spec, failed = calibrate_with_failures(recognizer, data)
    if failed:
        warn(f"{len(failed)} photos are left out. {failed[0].error}")
    return spec


def calibrate_with_failures(recognizer: Recognizer, data: PathLike) -> tuple[ModelSpec, list[Failure]]:
    """Run `calibrate`, but return the photos that were left out instead of warning about them."""
    protocol = read_dataset(data, own_pairs=False)[0]
    samples = protocol.samples
    if samples.identities is None or samples.embeddings is not None:
        raise DatasetError(
            f"{data} holds {len(samples)} photos and no sub-folder with any. Expected one for each person."
        )
    _check_people(len(set(samples.identities)), f"{data} has")
    samples = _capped(samples)
    with cached_journal("calibrate", os.fspath(data), recognizer.spec.name) as journal:
        embedded = Embedder(recognizer, journal)(samples)
    (vectors,) = embedded.vectors
    has_face = vectors.any(axis=1)
    calibration = measure_calibration(recognizer, vectors[has_face], samples.people()[has_face], protocol.name)
    measured = {"calibration": calibration, "detector": _detector_for_spec(recognizer)}
    return ModelSpec.model_validate(recognizer.spec.model_dump() | measured), embedded.failed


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
    lowest = max(_NEEDED_PAIRS / curve.impostors, _NEEDED_PEOPLE_PAIRS / math.comb(len(people), 2))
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


def without_aliases(embeddings: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Return the labels (N,) with one number for a person who is filed under two names, as a few are in LFW.

    Their pairs would otherwise set the thresholds of the lowest rates. Two names count as one person only if two of
    their photos are as alike as most genuine pairs, and far more alike than any two strangers of so large a set.
    """
    curve = all_pairs_curve(embeddings, people)
    if not curve.genuines or not curve.impostors:
        return people
    median, high = curve.thresholds[np.searchsorted(curve.fmr, [0.5, _RARE_RATE]).clip(min=1)]
    typical = curve.thresholds[max(1, np.searchsorted(-curve.fnmr, -_GENUINE_BELOW_ALIAS))]
    limit, merged = max(typical, median + _ALIAS_DISTANCE * (high - median)), people.copy()
    for rows, columns, is_new in upper_blocks(len(people)):
        is_alias = (
            is_new & (embeddings[rows] @ embeddings[columns].T >= limit) & (people[rows, None] != people[columns])
        )
        for row, column in np.argwhere(is_alias) + (rows.start, columns.start):
            merged[merged == merged[column]] = merged[row]
    # If that happens to many, it shows a weak model and not wrong labels.
    return merged if len(set(merged)) >= (1 - _MAX_ALIAS_SHARE) * len(set(people)) else people


def _check_people(count: int, subject: str) -> None:
    if count < _MIN_PEOPLE:
        raise DatasetError(
            f"{subject} {count} people. Calibration needs at least {_MIN_PEOPLE}, each in their own folder, "
            "and about 100 with three photos each for a false match rate of 0.001."
        )


def _capped(samples: Samples) -> Samples:
    """Take up to ten photos of each person, spread over their folder, or fewer of each if the set is very large."""
    ranked = []  # Sorted by rank, everyone's first photo comes before anyone's second.
    for person_rows in rows_by_label(samples.people()):
        count = min(len(person_rows), _PHOTOS_PER_PERSON)
        ranked += [(rank, person_rows[rank * len(person_rows) // count]) for rank in range(count)]
    return samples.take(sorted(row for _, row in sorted(ranked)[:_MAX_PHOTOS]))
