"""Build the recogniser that enrolled a gallery, and check any other against it.

A gallery may come from anyone, so nothing that it names is ever imported. The model and the detector are passed on only
as known names or as `Path`s, neither of which can stand for code, and a spec file's own `source` is never followed.
"""

import os
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from faceproof.errors import DownloadError, GalleryError, ModelError, warn
from faceproof.gallery.contents import StoredModel
from faceproof.gallery.record import RecognizerRecord, detector_of, read_record
from faceproof.recognition.aligner import NO_DETECTOR
from faceproof.recognition.backend import Backend, model_argument
from faceproof.recognition.detection.registry import DEFAULT_DETECTOR, DETECTORS, ROBUST_DETECTORS
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.catalog import RECOGNIZERS, ROBUST_MODELS
from faceproof.runtime.loading import Settings, settings_of
from faceproof.runtime.onnx_files import inspect_onnx, read_onnx
from faceproof.runtime.spec import spec_beside
from faceproof.storage.files import PathLike, file_sha256

# These keys of a spec hold for one set of weights, and not for a model that was hardened from it.
_KEYS_OF_WEIGHTS = ("name", "sha256", "licence", "mirror", "lineage", "published_threshold", "figures", "calibration")
# An InsightFace pack sets these keys, which its recogniser's ONNX file would lack when it is loaded alone.
_KEYS_OF_PACKS = ("name", "licence", "mean", "std", "detector")

Builder = Callable[[Any, Any, Any], Recognizer]  # It takes a model, the keys of a spec, and a detector or None.


def _build_with_defaults(model: PathLike, spec: Settings, detector: PathLike | None) -> Recognizer:
    return Recognizer(model, spec=spec, detector=detector)


def enrolled_recognizer(
    gallery: Path,
    stored: StoredModel,
    build: Builder = _build_with_defaults,
    *,
    spec_file: PathLike | None = None,
    needs_detector: bool = True,
    robust: bool = False,
) -> Recognizer:
    """Build a gallery's own recogniser.

    Its spec files are read again, so that a new calibration counts. If they no longer describe this model, the spec of
    the first enrolment is used. The keywords are the user's own choices, which win over what the gallery recorded.
    """
    record = read_record(gallery, stored)
    model = _model(gallery, stored)
    given = {} if spec_file is None else settings_of(spec_file)
    detector = _detector(gallery, stored, record) if needs_detector and not given.get("detector") else None
    is_hardened = robust and model in ROBUST_MODELS

    def load(settings: Settings) -> Recognizer | None:
        """Return the recogniser with these keys and the user's, or None if it is not the gallery's."""
        if is_hardened:
            settings = {key: value for key, value in settings.items() if key not in _KEYS_OF_WEIGHTS}
        recognizer = build(model, settings | given, detector)
        return recognizer if backend_of(recognizer).model.shares_space(stored.fingerprint, stored.witness) else None

    is_file = isinstance(model, Path)
    own_spec = record.model_file or record.spec_file
    has_fallback = bool(record.spec) and (is_file or bool(own_spec or record.given_keys))
    was_calibrated = bool(record.spec.get("calibration"))
    if is_hardened and was_calibrated and has_fallback and "calibration" not in given:
        warn(f'{gallery} has thresholds for "{stored.name}", but --robust takes another model, with its own.')

    recognizer = None
    try:
        try:
            recognizer = load(_current_settings(record, model, reads_files=spec_file is None))
        except ModelError as error:
            if not has_fallback or isinstance(error, DownloadError):
                raise
        must_be_calibrated = was_calibrated and not is_hardened
        if has_fallback and (recognizer is None or (must_be_calibrated and recognizer.spec.calibration is None)):
            # The fingerprint tells a changed file, with a better message than a wrong checksum would give.
            recognizer = load(record.spec | ({"sha256": ""} if is_file else {}))
            changed = own_spec or (spec_beside(Path(model)) if is_file else None)
            if recognizer and changed and spec_file is None:
                warn(
                    f"{changed} is gone or has changed, so the spec and thresholds that {gallery} recorded at its "
                    "first enrolment are used. To use others, pass --model or --spec."
                )
    except ModelError:
        if not _has_changed(model, record):
            raise
    if recognizer is not None:
        return recognizer
    if _has_changed(model, record):
        raise GalleryError(f"{gallery} was enrolled with {model}, which has changed. Pass the original as --model.")
    raise GalleryError(
        f'{gallery} was enrolled with other weights or another pre-processing of "{stored.name}" ({model}). '
        "Pass the --model and --spec that enrolled it."
    )


def check_model(gallery: Path, stored: StoredModel | None, backend: Backend, *dimensions: int) -> None:
    """Raise `GalleryError` unless this recogniser's embeddings, of these lengths, compare with the gallery's."""
    if stored is None:
        return
    model = backend.model
    if not model.shares_space(stored.fingerprint, stored.witness):
        is_namesake = stored.name == model.spec.name
        if is_namesake:
            cause = f'other weights or another pre-processing of "{stored.name}"'
        else:
            cause = f'model "{stored.name}", not "{model.spec.name}"'
        if is_namesake and (stored.record is None or _is_code(stored)):
            remedy = "Use those"
        elif _is_code(stored):
            remedy = f"Pass --model {stored.source}"
        else:
            remedy = "Leave out --model" if backend.options.spec is None else "Leave out --model and --spec"
        migrate = [
            "faceproof",
            "gallery",
            "migrate",
            str(gallery),
            "--model",
            model_argument(backend),
            "--out",
            "new.db",
        ]
        raise GalleryError(f"{gallery} was enrolled with {cause}. {remedy}, or run: {shlex.join(migrate)}")
    if wrong_lengths := set(dimensions) - {stored.dimensions}:
        raise GalleryError(f"{gallery} holds embeddings of {stored.dimensions} numbers, not of {min(wrong_lengths)}.")


def warn_of_other_detector(gallery: Path, stored: StoredModel | None, backend: Backend) -> None:
    """Warn if the user chose no detector, and the one that took its place is not the gallery's."""
    if stored is None or backend.options.detection.detector is not None:
        return
    record, (used, checksum) = read_record(gallery, stored), detector_of(backend)
    if record.detector is None or NO_DETECTOR in (record.detector, used):
        return
    if (record.detector_sha256 or _detector_identity(record.detector)) != (checksum or _detector_identity(used)):
        warn(
            f"{gallery} was enrolled with the detector {record.detector}, but {used} is used, so people may be "
            f"missed. Pass --detector {record.detector}."
        )


def _detector_identity(name: str) -> str:
    """A named detector equals a copy of its file, and its hardened form, which --robust may put in its place."""
    name = ROBUST_DETECTORS.get(name, name)
    return DETECTORS[name].weights.sha256 if name in DETECTORS else name


def _is_code(stored: StoredModel) -> bool:
    return stored.witness is not None


def _model(gallery: Path, stored: StoredModel) -> str | Path:
    """Return the gallery's model as a known name, or as a file that is no spec."""
    if _is_code(stored):
        raise GalleryError(
            f"{gallery} was enrolled with the code {stored.source}, and opening a gallery never runs code. If you "
            "trust it, pass it as --model, with its --spec if it has one. In Python, pass its Recognizer."
        )
    if stored.source in RECOGNIZERS:
        return stored.source
    file = Path(stored.source)
    if not file.is_absolute() or str(file).lower().endswith(".toml"):
        raise GalleryError(
            f'{gallery} was enrolled with "{stored.source}", which is no model that this faceproof knows. Upgrade '
            "it, or pass the model as --model."
        )
    if not os.path.isfile(file):  # noqa: PTH113 (unlike Path.is_file, it never raises)
        raise GalleryError(f"{gallery} was enrolled with {file}, which is no longer there. Pass it as --model.")
    return file


def _detector(gallery: Path, stored: StoredModel, record: RecognizerRecord) -> str | Path | None:
    """Return the gallery's detector, or None for the model's own. That also stands in for code, and for crops."""
    if record.detector is None:  # The first release recorded none, and --robust was its way to a hardened model.
        return ROBUST_DETECTORS[DEFAULT_DETECTOR] if stored.source == ROBUST_MODELS["dlib"] else None
    if not record.detector_sha256:
        return record.detector if record.detector in DETECTORS else None
    file, cause = Path(record.detector), "is no longer there. Pass it"
    with suppress(OSError):
        if file.is_absolute() and file.is_file():
            if file_sha256(file) == record.detector_sha256:
                return file
            cause = "has changed. Pass the one to use"
    raise GalleryError(f"{gallery} was enrolled with the detector {file}, which {cause} as --detector.")


def _current_settings(record: RecognizerRecord, model: str | Path, *, reads_files: bool) -> Settings:
    """Return the keys that the arguments of the first enrolment set today. Raise `ModelError` if a file cannot tell."""
    settings = _recorded(record, _KEYS_OF_PACKS) if isinstance(model, Path) else {}
    if not reads_files:
        return settings
    if record.model_file:
        settings |= _read_again(record.model_file)
        source = settings.get("source", "")  # It may name the folder of a pack, which may be nested.
        if source != model and Path(record.model_file).parent / source not in (model, *Path(model).parents[:2]):
            raise ModelError(f"{record.model_file} names another model.")
    settings |= _recorded(record, record.given_keys)
    return settings | (_read_again(record.spec_file) if record.spec_file else {})


def _recorded(record: RecognizerRecord, keys: Collection[str]) -> Settings:
    return {key: value for key, value in record.spec.items() if key in keys}


def _read_again(spec_file: str) -> Settings:
    if not os.path.isfile(spec_file):  # noqa: PTH113 (a pipe, as in --spec <(...), cannot be read twice)
        raise ModelError(f"{spec_file} is no longer there.")
    return settings_of(spec_file)


def _has_changed(model: str | Path, record: RecognizerRecord) -> bool:
    """Whether the model is a file that is damaged, or that holds other weights than were recorded."""
    recorded = record.spec.get("sha256")
    if not isinstance(model, Path) or not os.access(model, os.R_OK) or file_sha256(model) == recorded:
        return False
    try:  # The checksum of a model with external weights is not that of its own file.
        return recorded not in (None, inspect_onnx(model, read_onnx(model)).sha256)
    except ModelError:
        return True
