"""What stands behind a `Recognizer`: the stages that its options describe, and all that other packages need of it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from faceproof.errors import Failure, warn
from faceproof.media.discovery import Sources
from faceproof.media.images import read_image
from faceproof.media.matplotlib_files import sample_portrait
from faceproof.recognition.aligner import NO_DETECTOR, Aligner
from faceproof.recognition.decisions import OperatingPoint, operating_point
from faceproof.recognition.detection.registry import DEFAULT_DETECTOR, DETECTORS, ROBUST_DETECTORS
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.inpainting.completer import Completer
from faceproof.recognition.inpainting.gated import GatedInpainter
from faceproof.recognition.inpainting.interface import Inpainter
from faceproof.recognition.jobs import MediaJob, Result, expand_sources
from faceproof.recognition.model_list import naming_missing_detector
from faceproof.recognition.options import DetectionOptions, RecognizerOptions
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.pooling.methods import DEFAULT_POOL, POOLS_WITHOUT_CROPS, ROBUST_POOL, Pooling
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.catalog import COMPLETER, ROBUST_MODELS, SPOTTER
from faceproof.runtime.loading import load_model

_VERY_POOR_QUALITY = 0.4


class Backend:
    """Builds the stages from the options. Other packages get it from `backend_of(recognizer)`.

    Attributes:
        options: The options as the user gave them.
        workers: The processes or the cluster that do batches.
        aligner, inpainter, model, pooling: The stages, each of which can be called alone. `inpainter` may be None.
        pipeline: The stages in a row, to give to a job.
        takes_crops: Whether the model takes aligned crops, and not whole photos.
        detector_name: The detector whose faces the model sees, or `NO_DETECTOR`.
        detector_checksum: Its SHA-256 if it is a user's file, and empty otherwise.
    """

    def __init__(self, options: RecognizerOptions) -> None:
        self.options = options
        self.workers = options.workers
        if options.robust and isinstance(options.model, str):
            options = replace(options, model=ROBUST_MODELS.get(options.model, options.model))
        with naming_missing_detector(options):
            self.model = load_model(options.model, options.spec, options.engine)
        detection = options.detection.for_model(self.model.spec)
        options = replace(options, detection=_with_robust_detector(detection) if options.robust else detection)
        self.takes_crops = self.model.spec.input == "crop"
        if options.robust and options.spotter is None and options.completer is None and self.takes_crops:
            options = replace(options, spotter=SPOTTER)
        self._effective_options = options

        self.aligner = Aligner.from_options(options.detection, self.model.spec.alignment, options.engine)
        self.detector_name = self.aligner.detector_name if self.takes_crops else NO_DETECTOR
        self.detector_checksum = "" if self.detector_name == NO_DETECTOR else self.aligner.finder.checksum
        self.inpainter = _build_inpainter(options)
        self.inpainter_name = self.inpainter.name if self.inpainter else None
        default_pool = ROBUST_POOL if options.robust else DEFAULT_POOL
        self.pooling = Pooling.named(default_pool if options.pool is None else options.pool, options.engine)
        self.pipeline = Pipeline(self.aligner, self.inpainter, self.model, self.pooling)

        if options.spotter is not None:
            self.require_crops("--spotter (unlike --complete)")
        if options.pool not in (None, *POOLS_WITHOUT_CROPS):
            self.require_crops(f"any pooling but {' or '.join(POOLS_WITHOUT_CROPS)}")
        if options.robust and not self.model.spec.is_hardened:
            name = self.model.spec.name
            remedy = "`faceproof harden` makes a robust form of an ONNX model."
            if name in ROBUST_MODELS:
                remedy = f"For its robust form, give it by its name and not as a file: --model {name}"
            warn(f'--robust leaves "{name}" as it is, and changes only what it is shown. {remedy}')

    @property
    def label(self) -> str:
        """The name in results. It includes a completer that sees every face, as results rest on its invented pixels."""
        if self.inpainter and not self.inpainter.is_gated:
            return f"{self.model.spec.name} + {self.inpainter.name}"
        return self.model.spec.name

    @property
    def settings_key(self) -> str | None:
        return self.pipeline.settings_key

    def require_crops(self, purpose: str) -> Pipeline:
        return self.pipeline.require_crops(purpose)

    @cached_property
    def completer(self) -> Completer:
        """The network that completes photos on request: the inpainter if it is a plain one, else the built-in one."""
        return self.inpainter if isinstance(self.inpainter, Completer) else Completer(COMPLETER, self.options.engine)

    @cached_property
    def fusing_pipeline(self) -> Pipeline:
        """A pipeline that fuses frames with an aggregator and keeps the crops, as `Recognizer.aggregate` needs."""
        pipeline = self.require_crops("fusing frames into one face")
        pooling = self.pooling if self.pooling.aggregator else self.named_pooling("pifan")
        return replace(pipeline, pooling=pooling, keep_crops=True)

    def named_pooling(self, name: str) -> Pooling:
        return self.pooling if name == self.pooling.name else Pooling.named(name, self.options.engine)

    def operating_point(self, rate: float, threshold: float | None, comparisons: int = 1) -> OperatingPoint:
        """See `decisions.operating_point`. This also warns if the model was calibrated with another detector."""
        spec, used = self.model.spec, self.detector_name
        if spec.calibration and not self._has_detector_of(spec.calibration):
            calibrated = spec.calibration.detector
            warn(
                f'"{spec.name}" was calibrated with the detector {calibrated}, so its error rates may not hold with '
                f"{'the file that is there now' if used == calibrated else used}. Use that one, or run "
                "`faceproof calibrate` with this."
            )
        return operating_point(spec, rate, threshold, comparisons, flat=self.options.flat_threshold)

    def _has_detector_of(self, calibration: Calibration) -> bool:
        """Whether the faces are found as they were for the calibration. A file is known by its checksum."""
        names = (calibration.detector, self.detector_name)
        then, now = (
            DETECTORS[name].weights.sha256 if name in DETECTORS else checksum
            for name, checksum in zip(names, (calibration.detector_sha256, self.detector_checksum), strict=True)
        )
        if then and now:
            return then == now
        return NO_DETECTOR in names or os.path.realpath(names[0]) == os.path.realpath(names[1])

    def may_be_no_face(self, template: FaceTemplate) -> bool:
        """Whether a lone detection is both doubtful and of very poor quality, as a texture's is. Those look alike."""
        if template.face is None or template.count > 1:
            return False
        return template.face.score < self.aligner.finder.min_poor_score and template.quality < _VERY_POOR_QUALITY

    def warm_up(self) -> None:
        """Run the networks once, as an engine prepares each at its first use. A user's code is spared this."""
        if self.settings_key and not self.aligner.aligned:
            self.pipeline.embed_images([read_image(sample_portrait())], "all")

    def run(self, job: MediaJob[Result], sources: Sources, label: str) -> Iterator[Result | Failure]:
        """Run a job on the workers, with `label` on its progress bar. A folder stands for the files in it."""
        return job.run(expand_sources(sources), label, self.workers)


def model_argument(backend: Backend) -> str:
    """Return the value of --model that gives this recogniser's model."""
    model = backend._effective_options.model
    return os.fspath(model) if isinstance(model, str | os.PathLike) else backend.model.spec.source


def command_line_flags(backends: Sequence[Backend]) -> list[str]:
    """Return the flags that build these recognisers, which may differ only in their models and in what those bring.

    --robust is spelt out. A flag holds for all models, so where their detectors differ, each is left to choose its own.
    """
    flags = [word for backend in backends for word in ("--model", model_argument(backend))]
    options, finder = backends[0]._effective_options, backends[0].aligner.finder
    finders = [backend.aligner.finder for backend in backends]
    has_one_detector = all(other.name == finder.name for other in finders)
    has_one_min_score = all(other.min_score == finder.min_score for other in finders)
    values = {
        "--spec": options.spec,
        "--completer": options.completer,
        "--spotter": options.spotter,
        "--pool": options.pool,
        "--engine": options.engine.name,
        "--precision": options.engine.precision,
        "--detector": finder.name if has_one_detector else None,
        "--min-face": str(finder.min_face),
        "--min-score": f"{finder.min_score:g}" if has_one_min_score else None,
        "--crop-template": options.detection.aligned,
    }
    for flag, value in values.items():
        if isinstance(value, str | os.PathLike) and value != "auto":
            flags += [flag, os.fspath(value)]
    if options.flat_threshold:
        flags.append("--flat-threshold")
    if options.detection.aligned is True:
        flags.append("--aligned")
    if options.robust and not has_one_detector:
        flags.append("--robust")
    return flags


def _with_robust_detector(options: DetectionOptions) -> DetectionOptions:
    detector = DEFAULT_DETECTOR if options.detector is None else options.detector
    return replace(options, detector=ROBUST_DETECTORS.get(detector, detector)) if isinstance(detector, str) else options


def _build_inpainter(options: RecognizerOptions) -> Inpainter | None:
    if options.completer is None and options.spotter is None:
        return None
    completer = Completer(COMPLETER if options.completer is None else options.completer, options.engine)
    return completer if options.spotter is None else GatedInpainter(options.spotter, completer, options.engine)
