"""Measure a model's thresholds on labelled photos."""

import math
import os
import warnings
from collections import defaultdict

import numpy as np

from faceproof.datasets.layouts import read_dataset
from faceproof.datasets.tables import Samples
from faceproof.errors import DatasetError, FaceproofWarning, Failure
from faceproof.evaluation.embedding import Embedder, cached_journal
from faceproof.metrics.all_pairs import all_pairs_curve
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import PathLike

_MIN_PEOPLE = 5
_PHOTOS_PER_PERSON = 10  # so that a few much-photographed people do not set everyone's threshold
_MAX_PHOTOS = 20_000  # 200 million pairs
_LAXEST_RATE = 0.5
# A rate is supported by 30 false matches (Doddington's rule). Pairs of the same two people are hardly independent,
# so it also takes three pairs of people.
_NEEDED_PAIRS, _NEEDED_PEOPLE_PAIRS = 30, 3


def calibrate(recognizer: Recognizer, data: PathLike) -> ModelSpec:
    """The recogniser's spec with thresholds measured on all pairs of a folder per person.

    Pass it to `Recognizer` as the model or as `spec`, or `save` it.
    """
    spec, failed = calibrate_with_failures(recognizer, data)
    if failed:
        warnings.warn(f"{len(failed)} photos are left out. {failed[0].error}", FaceproofWarning, stacklevel=2)
    return spec


def calibrate_with_failures(recognizer: Recognizer, data: PathLike) -> tuple[ModelSpec, list[Failure]]:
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
    found = embedded.vectors[0].any(axis=1)
    calibration = measure(recognizer, embedded.vectors[0][found], samples.people()[found], protocol.name)
    return ModelSpec.model_validate(recognizer.spec.model_dump() | {"calibration": calibration}), embedded.failed


def measure(recognizer: Recognizer, embeddings: np.ndarray, identities: np.ndarray, data: str) -> Calibration:
    """The calibration that these embeddings (N, D) of these people (N,) support."""
    people, labels = np.unique(identities, return_inverse=True)
    _check_people(len(people), f"Faces in {data} were found for")
    curve = all_pairs_curve(embeddings, labels)
    lowest = max(_NEEDED_PAIRS / curve.impostors, _NEEDED_PEOPLE_PAIRS / math.comb(len(people), 2))
    ladder = [float(f"{step}e-{power}") for power in range(1, 10) for step in (5, 2, 1)]
    rates = [rate for rate in ladder if lowest * 1.2 < rate <= _LAXEST_RATE] + [float(f"{lowest:.2g}")]

    # The laxest threshold that keeps to each rate; of rates that share one, the lowest.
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


def _capped(samples: Samples) -> Samples:
    """Up to ten photos of each person, spread over their folder; fewer of each if the set is very large."""
    rows: dict[int, list[int]] = defaultdict(list)
    for row, identity in enumerate(samples.people()):
        rows[identity].append(row)
    turns = [
        (turn, own[turn * len(own) // count])
        for own in rows.values()
        for count in [min(len(own), _PHOTOS_PER_PERSON)]
        for turn in range(count)
    ]
    return samples.take(sorted(row for _, row in sorted(turns)[:_MAX_PHOTOS]))
