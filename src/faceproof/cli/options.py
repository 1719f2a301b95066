"""The flags and groups of flags that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import cv2
from typer import Argument

from faceproof.errors import ModelError, UsageError
from faceproof.parallel.workers import chosen_workers
from faceproof.recognition.default_model import default_model, default_model_file
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.options import DetectionOptions, RecognizerOptions
from faceproof.recognition.recognizer import Recognizer, backend_of, build_recognizer
from faceproof.runtime.catalog import DEFAULT_MODEL
from faceproof.runtime.engines import Engine
from faceproof.storage.flags import Flag

_MODEL_HELP = (
    "Use this model: a name from `models`, an ONNX file, an InsightFace pack's folder, a spec file or module:function. "
    "The default is dlib, or what `models --set-default` stored."
)
_DETECTOR_HELP = (
    "Use this detector: a name from `models`, an ONNX file (YuNet, SCRFD or one that `train` made) or "
    "module:function. The default is the model's own, or mtcnn."
)
_POOL_HELP = (
    "Pool the faces of a video or a set in this way: quality (the default), mean, norm, hierarchical, pifan, or a "
    "model.onnx that `train` made."
)
_FLAT_HELP = "Decide all pairs at one threshold. The error rate then holds only for people like the calibration's."
_ROBUST_HELP = "Use the networks for occluded and partial faces."
_COMPLETE_HELP = "Fill in captions and blocks before the model sees a face."
_SPOTTER_HELP = 'Fill in only the thin occlusions that this network finds: "spotter", or a file that `train` made.'
_MIN_SCORE_HELP = "Ignore faces that score less, from 0 to 1. The default is the detector's own, and 0 for training."

# Paths stay text, so that they come back in results just as they were typed.
Paths = Annotated[Sequence[str], Argument(metavar="PATH", help="Read these photos, videos, or folders of them.")]
Json = Annotated[bool, Flag("", "Print JSON, with one object on each line.", "--json")]
Draw = Annotated[str | None, Flag("DIR", "Write copies with the boxes drawn on them to this folder.")]
Every = Annotated[float, Flag("SECONDS", "Search a video at least this often. With 0, every frame is searched.")]
Threshold = Annotated[float | None, Flag("SIMILARITY", "Decide at this similarity, in place of an error rate.")]
Check = Annotated[
    str | None, Flag("MODULE:FUNCTION", "Let function(photo, face) veto each face, by returning a reason.")
]
Changes = Annotated[Sequence[str], Flag("KEY=VALUE", "Set a key or a SECTION.KEY. It may be repeated.", "--set")]
Spec = Annotated[str | None, Flag("FILE", "Override keys of the model's spec with this TOML file.")]
Detector = Annotated[str | None, Flag("NAME", _DETECTOR_HELP)]
CompleterFile = Annotated[str | None, Flag("FILE", "Fill in occlusions with this network, which `train` made.")]
EngineName = Annotated[str, Flag("NAME", "Run networks on onnxruntime, on openvino, or with auto on the fastest.")]
Workers = Annotated[int | None, Flag("N", "Use N processes. By default a long job uses one for each core.")]
Cluster = Annotated[str | None, Flag("ADDRESS", "Work on this Dask cluster, such as tcp://host:8786.")]
Device = Annotated[str, Flag("NAME", "Train on this device: cpu, cuda, or auto for a GPU if there is one.")]
Precision = Annotated[str, Flag("NAME", "Train in this precision: float32, bf16, float16, or auto for the fastest.")]
Steps = Annotated[int | None, Flag("N", "Fit the training schedule into N steps.")]


@dataclass(frozen=True)
class DetectionFlags:
    help_title = "Finding faces"

    detector: Detector = None
    min_face: Annotated[int, Flag("PIXELS", "Look for no faces that are smaller than this.")] = DEFAULT_MIN_FACE
    min_score: Annotated[float | None, Flag("SCORE", _MIN_SCORE_HELP)] = None
    aligned: Annotated[bool, Flag("", "Take the inputs for aligned crops, and detect nothing.")] = False
    crop_template: Annotated[str | None, Flag("NAME", "Take the inputs for arcface, custom or dlib crops.")] = None

    def options(self) -> DetectionOptions:
        return DetectionOptions(self.detector, self.min_face, self.min_score, self.crop_template or self.aligned)


@dataclass(frozen=True)
class ComputeFlags:
    help_title = "Computing"

    engine: EngineName = "auto"
    precision: Annotated[str, Flag("NAME", "Choose float32, or auto for 8-bit named models on OpenVINO.")] = "auto"
    workers: Workers = None
    cluster: Cluster = None
    threads: Annotated[int | None, Flag("N", "Use N threads in each worker. By default they share the cores.")] = None


@dataclass(frozen=True, kw_only=True)
class RecognizerFlags:
    help_title = "Model"

    model: Annotated[str | None, Flag("MODEL", _MODEL_HELP)] = None
    spec: Spec = None
    pool: Annotated[str | None, Flag("NAME", _POOL_HELP)] = None
    robust: Annotated[bool, Flag("", _ROBUST_HELP)] = False
    complete: Annotated[bool, Flag("", _COMPLETE_HELP)] = False
    completer: CompleterFile = None
    spotter: Annotated[str | None, Flag("FILE", _SPOTTER_HELP)] = None
    flat_threshold: Annotated[bool, Flag("", _FLAT_HELP)] = False
    detection: DetectionFlags
    compute: ComputeFlags

    def build(self) -> Recognizer:
        """Without --model, this takes the user's stored default."""
        if self.model is not None:
            return self._build(self.model)
        model = default_model()
        try:
            return self._build(model)
        except ModelError as error:
            if model == DEFAULT_MODEL:
                raise
            origin = f'The model is "{model}", the default that {default_model_file()} names. --model overrides it.'
            raise type(error)(f"{error}\n{origin}") from error

    def _build(self, model: str) -> Recognizer:
        compute = self.compute
        options = RecognizerOptions(
            model=model,
            spec=self.spec,
            detection=self.detection.options(),
            robust=self.robust,
            complete=self.complete if self.completer is None else self.completer,
            spotter=self.spotter,
            pool=self.pool,
            engine=Engine(compute.engine, compute.threads, compute.precision),
            workers=chosen_workers(compute.workers, compute.cluster),
            flat_threshold=self.flat_threshold,
        )
        # OpenCV's idle threads spin, and take the cores from the networks. Only a program of our own may set this.
        cv2.setNumThreads(1)
        return build_recognizer(options)

    def build_without_completion(self) -> Recognizer:
        """Build the recogniser for a command whose boxes or crops a user might wrongly take for completed ones."""
        recognizer = self.build()
        inpainter = backend_of(recognizer).inpainter
        if inpainter and not inpainter.is_gated:
            raise UsageError("--complete acts only on what a model sees. Run `faceproof complete` on the photos first.")
        return recognizer


@dataclass(frozen=True, kw_only=True)
class ComparisonFlags(RecognizerFlags):
    """The same flags, but `--model` may be repeated."""

    model: Annotated[Sequence[str], Flag("MODEL", f"{_MODEL_HELP} It may be repeated.")] = ()  # type: ignore[assignment]

    def build_each(self) -> list[Recognizer]:
        return [replace(self, model=model).build() for model in self.model or [None]]  # type: ignore[list-item]
