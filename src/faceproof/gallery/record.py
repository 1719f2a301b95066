"""What a gallery records of the recogniser of its first enrolment, so that it can be built again from any folder."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from faceproof.errors import warn
from faceproof.gallery.contents import StoredModel
from faceproof.recognition.aligner import NO_DETECTOR
from faceproof.recognition.backend import Backend
from faceproof.runtime.catalog import RECOGNIZERS
from faceproof.runtime.spec import ModelSpec


class RecognizerRecord(BaseModel):
    """The JSON in the table `recognizer`. The defaults stand for a gallery that has no such table."""

    model_config = ConfigDict(protected_namespaces=())  # Older versions of pydantic warn of the name `model_file`.

    detector: str | None = None  # This is a name, an absolute path, the name of a user's code, or `NO_DETECTOR`.
    detector_sha256: str = ""  # It is empty unless the detector is a file.
    spec: dict[str, Any] = {}  # These are all keys of the spec, as they were then.
    model_file: str | None = None  # This is the spec file that was given as the model.
    spec_file: str | None = None  # This is the file that was given as --spec.
    given_keys: list[str] = []  # These keys of `spec` were given in Python, and so are in no file.


def describe_model(backend: Backend, dimensions: int) -> StoredModel:
    """Return what a new gallery stores of the recogniser that enrols its first face."""
    spec, options = backend.model.spec, backend.options
    detector, checksum = detector_of(backend)
    given_keys: set[str] = set()
    for argument in (options.model, options.spec):
        if isinstance(argument, ModelSpec):
            given_keys |= argument.model_fields_set
        elif isinstance(argument, Mapping):
            given_keys |= set(argument)
    model_file = _absolute(options.model)
    # A named model always brings its own calibration, so the long summary of its cohort need not be stored.
    is_plain_name = isinstance(options.model, str) and options.model in RECOGNIZERS and options.spec is None
    record = RecognizerRecord(
        detector=detector,
        detector_sha256=checksum,
        spec=spec.model_dump(exclude={"calibration": {"normalisation"}} if is_plain_name else None),
        model_file=model_file if model_file and model_file.lower().endswith(".toml") else None,
        spec_file=_absolute(options.spec),
        given_keys=sorted(given_keys),
    )
    text = json.dumps(record.model_dump())
    return StoredModel(spec.name, spec.source, spec.fingerprint, backend.model.witness, dimensions, text)


def read_record(gallery: Path, stored: StoredModel) -> RecognizerRecord:
    """Return the gallery's record. A damaged one counts as absent, since the faces and the fingerprint still hold."""
    try:
        return RecognizerRecord.model_validate(json.loads("{}" if stored.record is None else stored.record))
    except (ValueError, TypeError, RecursionError):
        warn(f"The record of the detector and spec that enrolled {gallery} is damaged. Pass --detector and --spec.")
        return RecognizerRecord()


def detector_of(backend: Backend) -> tuple[str, str]:
    """Return the name and an empty checksum of a recogniser's detector, or the absolute path and checksum of a file."""
    if backend.detector_name == NO_DETECTOR:
        return NO_DETECTOR, ""
    finder = backend.aligner.finder
    file = _absolute(backend.options.detection.for_model(backend.model.spec).detector)
    return (file, finder.checksum) if file and finder.checksum else (finder.name, "")


def _absolute(argument: object) -> str | None:
    return str(Path(argument).absolute()) if isinstance(argument, str | os.PathLike) else None
