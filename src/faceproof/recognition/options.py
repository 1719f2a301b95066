"""The options that build a recogniser, as frozen objects that are passed whole."""

import os
from dataclasses import dataclass, field, replace

from faceproof.errors import ModelError
from faceproof.geometry.alignment import named_template
from faceproof.parallel.workers import Workers
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.detection.registry import DetectorArgument
from faceproof.runtime.catalog import COMPLETER, DEFAULT_MODEL
from faceproof.runtime.engines import Engine
from faceproof.runtime.loading import ModelArgument, SpecArgument
from faceproof.runtime.spec import ModelSpec, is_file_name
from faceproof.runtime.user_code import is_reference
from faceproof.storage.files import PathLike


@dataclass(frozen=True)
class DetectionOptions:
    """How faces are found. The fields are the arguments of `Recognizer` that have the same names."""

    detector: DetectorArgument | None = None
    min_face: int = DEFAULT_MIN_FACE
    min_score: float | None = None
    aligned: bool | str = False

    def __post_init__(self) -> None:
        if isinstance(self.aligned, str):
            named_template(self.aligned)  # An unknown name is refused before any work is done.

    def for_model(self, spec: ModelSpec) -> "DetectionOptions":
        """Return options with the detector that the model's spec names, unless the user has chosen one."""
        if self.detector is not None or not spec.detector:
            return self
        if is_reference(spec.detector):  # A spec may come from an ONNX file, and opening that runs no code.
            raise ModelError(f'The spec of "{spec.name}" names code as its detector. Pass it as --detector instead.')
        if is_file_name(spec.detector) and not os.path.isfile(spec.detector):  # noqa: PTH113 (it never raises)
            raise ModelError(
                f'The spec of "{spec.name}" names the detector {spec.detector}, which is missing. Put the file there, '
                "or name a detector with --detector."
            )
        return replace(self, detector=spec.detector)

    def for_training(self) -> "DetectionOptions":
        """Return options that keep doubtful faces too, unless the user has set a lowest score."""
        return replace(self, min_score=self.min_score or 0)


@dataclass(frozen=True)
class RecognizerOptions:
    """Everything that a recogniser is built from. The fields are the arguments of `Recognizer`, with three groups.

    `engine` holds the engine's name, the threads and the precision, and `workers` is the result of `chosen_workers`.
    """

    model: ModelArgument = DEFAULT_MODEL
    spec: SpecArgument = None
    detection: DetectionOptions = field(default_factory=DetectionOptions)
    robust: bool = False
    complete: bool | PathLike = False
    spotter: PathLike | None = None
    pool: PathLike | None = None
    engine: Engine = field(default_factory=Engine)
    workers: Workers = 1
    flat_threshold: bool = False

    @property
    def completer(self) -> PathLike | None:
        """The name or file of the completion network that `complete` asks for, or None."""
        if isinstance(self.complete, str | os.PathLike):
            return self.complete
        return COMPLETER if self.complete else None
