"""The recogniser that users hold: a detector and a model, with every step callable alone."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from faceproof.errors import ITEM_ERRORS, FaceproofWarning, Failure, ModelError, NoFaceError
from faceproof.geometry.alignment import named_template
from faceproof.geometry.faces import Face
from faceproof.media.discovery import Sources, as_sources, expand
from faceproof.media.images import Source, describe, read_image
from faceproof.media.masks import read_mask
from faceproof.parallel.workers import chosen_workers
from faceproof.recognition.completion import Completer, Completion
from faceproof.recognition.decisions import DEFAULT_FMR, OperatingPoint, Side, Verdict, operating_point
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE, DetectorArgument, FaceFinder
from faceproof.recognition.embeddings import Embeddings, collect
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.fused_face import Aggregate, joined, with_few_views
from faceproof.recognition.gated_inpainting import GatedInpainter
from faceproof.recognition.jobs import (
    DEFAULT_EVERY,
    Detections,
    DetectJob,
    FramesJob,
    MediaJob,
    ScanJob,
    check_every,
    no_face,
)
from faceproof.recognition.pipeline import Pipeline, Which
from faceproof.recognition.pooling import DEFAULT_POOL, ROBUST_POOL, Pooling, strangers
from faceproof.recognition.quality import judged_faces
from faceproof.runtime.catalog import COMPLETER, ROBUST, SPOTTER
from faceproof.runtime.engines import Engine
from faceproof.runtime.loading import ModelArgument, SpecArgument, load_model
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal, journal_at

Result = TypeVar("Result")


class Recognizer:
    """Finds, embeds and compares faces. It may be shared by threads, pickled, and used after a fork.

    A source is a path, encoded bytes, a PIL image or an RGB array. Where several are allowed, a folder or a list
    stands for all that it holds.

    Args:
        model: A name ("dlib", "sface", "auraface"), an ONNX file, a spec or its file, a PyTorch module, a function,
            or "module:function". A function takes one whole photo, or batches of crops if it has a `spec`.
        detector: "mtcnn", "yunet", or a function (or "module:function") from an RGB photo to its faces.
        robust: For covered and partial faces: "dlib" and "mtcnn" give way to their hardened forms, "spotter" finds
            thin covers to fill in, and "pifan" pools. All are for non-commercial research only.
        complete: Fill in captions, scribbles and blocks before the model sees a face. True: with the built-in network,
            which is for non-commercial research only. Or the file of one that `train` made.
        spotter: Fill in only the thin covers, such as words, that this network finds: "spotter" (for non-commercial
            research only), or the file of one that `train` made. `complete` may name the network that fills them.
        pool: How the faces of a video or a set become one embedding: "mean", "norm", "hierarchical", "quality",
            "pifan" (for non-commercial research only), or the file of an aggregator that `train` made.
        spec: A TOML file, dict or `ModelSpec` whose keys override the model's own.
        aligned: The inputs are crops already: True, or the name of their template.
        engine: "auto" (the fastest installed), "onnxruntime" or "openvino".
        precision: "auto" runs the built-in models in 8-bit integers on OpenVINO; "float32" never does.
        workers: Processes for batches. None: one per core, once a batch proves long.
        cluster: A `distributed.Client` or a Dask scheduler's address, whose workers then do the batches.
        threads: Threads for each network. None: the cores, shared among the workers.
        min_face: The smallest face to look for, in pixels.
        min_score: Detections below this score, from 0 to 1, are no faces. None takes the detector's own limit.
    """

    def __init__(
        self,
        model: ModelArgument = "dlib",
        *,
        detector: DetectorArgument = "mtcnn",
        robust: bool = False,
        complete: bool | PathLike = False,
        spotter: PathLike | None = None,
        pool: PathLike | None = None,
        spec: SpecArgument = None,
        aligned: bool | str = False,
        engine: str = "auto",
        precision: str = "auto",
        workers: int | None = 1,
        cluster: Any = None,
        threads: int | None = None,
        min_face: int = DEFAULT_MIN_FACE,
        min_score: float | None = None,
    ) -> None:
        if isinstance(aligned, str):
            named_template(aligned)
        if robust:
            model = ROBUST.get(model, model) if isinstance(model, str) else model
            detector = ROBUST.get(detector, detector) if isinstance(detector, str) else detector
        chosen = Engine(engine, threads, precision)
        source = complete if isinstance(complete, str | os.PathLike) else COMPLETER if complete else None
        loaded = load_model(model, spec, chosen)
        if spotter is not None and loaded.spec.input == "photo":
            raise ModelError(f'"{loaded.spec.name}" takes whole photos, and a spotter sees crops. Use --complete.')
        if robust and spotter is None and source is None and loaded.spec.input == "crop":
            spotter = SPOTTER
        # These, `label`, `completing`, `aggregating`, `pooling`, `operating_point` and `run_job` are not public.
        self.workers = chosen_workers(workers, cluster)
        named = {"model": model, "spec": spec, "completer": source, "spotter": spotter, "pool": pool}
        files = {name: os.fspath(one) for name, one in named.items() if isinstance(one, str | os.PathLike)}
        self.given = files | {"engine": engine, "precision": precision}  # for a report's command line
        self._engine, completer, retoucher = chosen, None, None
        if spotter is not None:
            retoucher = GatedInpainter(spotter, Completer(COMPLETER if source is None else source, chosen), chosen)
        elif source is not None:
            completer = Completer(source, chosen)
        finder = FaceFinder(detector, chosen, min_face, min_score)
        pooling = Pooling.named((ROBUST_POOL if robust else DEFAULT_POOL) if pool is None else pool, chosen)
        pooling = replace(pooling, asked=pool is not None)
        self.pipeline = Pipeline(loaded, finder, aligned, completer, pooling, retoucher=retoucher)
        if self.spec.input == "photo" and pool not in (None, "mean", "hierarchical"):
            raise ModelError(f'"{self.spec.name}" takes whole photos, so it can only pool by "mean" or "hierarchical".')
        if robust and not self.spec.lineage:
            message = (
                f'--robust leaves "{self.spec.name}" as it is, and changes only what it is shown. '
                "`faceproof harden` makes a robust form of an ONNX model."
            )
            warnings.warn(message, FaceproofWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"Recognizer({self.spec.name!r}, detector={self.pipeline.finder.name!r})"

    @property
    def spec(self) -> ModelSpec:
        """The model's source, licence, pre-processing and calibration."""
        return self.pipeline.model.spec

    @property
    def device(self) -> str:
        """What runs the model, such as "openvino on CPU"."""
        return self.pipeline.model.device

    def threshold(self, fmr: float = DEFAULT_FMR) -> float:
        """The similarity of two single faces that this share of strangers reaches."""
        return self.operating_point(fmr, None).threshold

    def detect(self, photo: Source) -> list[Face]:
        """The faces of one photo, the most prominent first."""
        image = read_image(photo)
        return judged_faces(image, self.pipeline.finder.find([image])[0])

    def detect_many(self, sources: Sources, *, every: float = DEFAULT_EVERY) -> Iterator[Detections | Failure]:
        """The faces of each photo or video, in order. Videos are searched at least `every` so many seconds."""
        return self.run_job(DetectJob(self.pipeline.finder, check_every(every)), sources, "Detecting")

    def align(self, photo: Source, *, template: str | None = None, size: int | None = None) -> np.ndarray:
        """The RGB crop of the most prominent face, in the model's template or in "arcface", "custom" or "dlib"."""
        target = self.pipeline.template(template, size)
        ((crops, _),) = self.pipeline.crops([read_image(photo)], "first", template=target)
        if not crops:
            raise no_face(photo).error
        return crops[0][0]

    def complete(self, photo: Source, *, mask: PathLike | np.ndarray | None = None) -> Completion:
        """The photo with what covers its faces filled in. The filled pixels are invented, and are no evidence.

        What is light in a `mask` (H, W) is filled, in place of what the network would find.
        """
        image = read_image(photo)
        self.pipeline.check(image.shape[0], image.shape[1], describe(photo))
        done = self.completing.completion(image, None if mask is None else read_mask(mask), describe(photo))
        if done is None:
            raise no_face(photo).error
        return done

    def embed_crops(self, crops: Sources) -> np.ndarray:
        """Unit vectors (N, D) of crops in the model's template, as `align` gives them."""
        if self.spec.input == "photo":
            raise ModelError(f'"{self.spec.name}" takes whole photos. Give it a spec if it takes crops.')
        job = ScanJob(replace(self.pipeline, aligned=self.pipeline.aligned or True), "first", judged=False)
        crops = list(crops) if isinstance(crops, np.ndarray) and crops.ndim == 4 else crops
        table = collect(job, expand(crops), self.workers, Journal(None))
        if table.failed:
            raise table.failed[0].error
        return table.embeddings

    def embed(self, sources: Sources) -> np.ndarray:
        """One unit vector (D,) for the one person in a photo, a video or a set."""
        return self._one_person(sources, "first")[0].embedding

    def aggregate(self, sources: Sources) -> Aggregate:
        """One face from a video or a set of frames, by PIFAN. Its weights are for non-commercial research only."""
        if self.spec.input == "photo":
            raise ModelError(f'"{self.spec.name}" takes whole photos, and an aggregate is a crop. Use another model.')
        subject, side = self._one_person(sources, "first", pipeline=self.aggregating)
        assert self.aggregating.pooling.aggregator
        return joined(subject, side.left_out, self.aggregating.pooling.aggregator)

    def embed_many(
        self, sources: Sources, *, all_faces: bool = False, checkpoint: PathLike | Journal | None = None
    ) -> Embeddings:
        """A unit vector for each photo or video; with `all_faces`, for each face or each person of a video.

        Progress is kept in the scratch file `checkpoint`, so that an interrupted call goes on where it stopped.
        """
        job = ScanJob(self.pipeline, "all" if all_faces else "first", judged=False)
        return collect(job, _listed(sources), self.workers, journal_at(checkpoint))

    def verify(self, a: Sources, b: Sources, *, fmr: float = DEFAULT_FMR, threshold: float | None = None) -> Verdict:
        """Do two photos, videos or sets show the same person, at this false match rate?

        A `threshold` for single faces replaces `fmr`. Raises `NoFaceError` if a side shows no face.
        """
        point = self.operating_point(fmr, threshold)
        (first, side_a), (second, side_b) = self._side("a", a, threshold), self._side("b", b, threshold)
        if first.embedding.shape != second.embedding.shape:
            raise ModelError(f'"{self.spec.name}" gave embeddings of different lengths.')
        similarity = float(np.clip(first.embedding @ second.embedding, -1, 1))
        pooled = point.threshold / (first.coherence * second.coherence)
        return Verdict(similarity >= pooled, similarity, pooled, point.rate, point.extrapolated, side_a, side_b)

    @property
    def label(self) -> str:
        """For results, which must show that they rest on invented pixels."""
        completer = self.pipeline.completer
        return self.spec.name + (f" + {completer.name}" if completer else "")

    @cached_property
    def completing(self) -> Pipeline:
        return replace(self.pipeline, completer=self.pipeline.completer or Completer(COMPLETER, self._engine))

    @cached_property
    def aggregating(self) -> Pipeline:
        pooling = self.pipeline.pooling if self.pipeline.pooling.aggregator else self.pooling("pifan")
        return replace(self.pipeline, pooling=pooling, keep_views=True)

    def pooling(self, name: str) -> Pooling:
        return self.pipeline.pooling if name == self.pipeline.pooling.name else Pooling.named(name, self._engine)

    def operating_point(self, rate: float, threshold: float | None, comparisons: int = 1) -> OperatingPoint:
        measured, used = self.spec.calibration and self.spec.calibration.detector, self.pipeline.detector_name
        if measured and "none" not in (measured, used) and measured != used:
            message = (
                f'"{self.spec.name}" was calibrated with the detector {measured}, so its error rates may not hold '
                f"with {used}. Use that one, or run `faceproof calibrate` with this."
            )
            warnings.warn(message, FaceproofWarning, stacklevel=3)
        return operating_point(self.spec, rate, threshold, comparisons)

    def run_job(self, job: MediaJob[Result], sources: Sources, label: str) -> Iterator[Result | Failure]:
        return job.run(_listed(sources), label, self.workers)

    def _side(self, label: str, sources: Sources, threshold: float | None) -> tuple[FaceTemplate, Side]:
        try:
            return self._one_person(sources, "counted", threshold)
        except ITEM_ERRORS as error:
            if isinstance(sources, str | os.PathLike):
                raise
            # Two arrays have the same name, so the error must say which of them it means.
            ordinal = "first" if label == "a" else "second"
            raise type(error)(f"{error} That is the {ordinal} argument, side {label}.") from error

    def _one_person(
        self, sources: Sources, which: Which, threshold: float | None = None, pipeline: Pipeline | None = None
    ) -> tuple[FaceTemplate, Side]:
        name, pipeline = describe(sources), pipeline or self.pipeline
        job = FramesJob if pipeline.pooling.aggregator and self.spec.input == "crop" else ScanJob
        results = with_few_views(self.run_job(job(pipeline, which, threshold=threshold), sources, "Reading"))
        left_out = [result for result in results if isinstance(result, Failure)]
        scans = [result for result in results if not isinstance(result, Failure)]
        if not scans:
            if len(left_out) == 1:
                raise left_out[0].error
            example = f" {left_out[0].error}" if left_out else ""
            raise NoFaceError(f"None of the {len(left_out)} files of {name} gave a face.{example}")
        apart = strangers([scan.subjects[0] for scan in scans], self.spec.calibration)
        left_out += [
            Failure(scan.path, NoFaceError(f"{scan.path} seems to show someone else than the rest of {name}."))
            for scan, is_stranger in zip(scans, apart, strict=True)
            if is_stranger
        ]
        subject = pipeline.pooling(
            [scan.subjects[0] for scan, is_stranger in zip(scans, apart, strict=True) if not is_stranger]
        )
        return subject, Side(name, subject.face, subject.faces_seen, subject.count, left_out, subject.inpainted)


def distinct_labels(recognizers: Sequence[Recognizer]) -> list[str]:
    """What to call each recogniser in results. Those that share a name get their position too."""
    names = [recognizer.label for recognizer in recognizers]
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]


def _listed(sources: Sources) -> Iterable[Source]:
    """Folders expanded. What came as a list or a path is listed, so its length is known; a stream stays one."""
    several = as_sources(sources)
    return list(expand(several)) if isinstance(several, Sequence) else expand(several)
