"""The recogniser that users hold. It is a thin front to `Backend`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from faceproof.errors import ITEM_ERRORS, Failure, ModelError, NoFaceError
from faceproof.geometry.alignment import central_window
from faceproof.geometry.faces import Face
from faceproof.media.discovery import Sources
from faceproof.media.images import read_image
from faceproof.media.inputs import Source, describe
from faceproof.media.masks import read_mask
from faceproof.parallel.workers import chosen_workers
from faceproof.recognition.backend import Backend
from faceproof.recognition.checks import CheckArgument, FaceCheck
from faceproof.recognition.decisions import DEFAULT_FMR, Side, Verdict
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.detection.registry import DetectorArgument
from faceproof.recognition.embeddings import Embeddings, collect
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.inpainting.completer import Completion
from faceproof.recognition.inpainting.photos import complete_photo
from faceproof.recognition.jobs import DEFAULT_EVERY, Detections, DetectJob, ScanJob, check_every, no_face
from faceproof.recognition.one_person import read_person
from faceproof.recognition.options import DetectionOptions, RecognizerOptions
from faceproof.recognition.pipeline import Pipeline
from faceproof.recognition.pooling.aggregator import Aggregate
from faceproof.recognition.quality import with_quality
from faceproof.runtime.catalog import DEFAULT_MODEL
from faceproof.runtime.engines import Engine
from faceproof.runtime.loading import ModelArgument, SpecArgument
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import PathLike
from faceproof.storage.journal import Journal, journal_at


class Recognizer:
    """Finds, embeds and compares faces. It may be shared by threads, pickled, and used after a fork.

    A *source* is a path, encoded bytes, an open binary file, a PIL image or an RGB uint8 array (H, W, 3). Where
    *sources* are allowed, a folder, a list or a generator stands for all that it holds. Coordinates are pixels of the
    upright picture, x before y.

    Args:
        model: A name ("dlib", "mobileface", "mobileface-small", "sface", "auraface"), an ONNX file, the folder of an
            InsightFace pack, a spec or its file, a PyTorch module, a function, or "module:function". A function takes
            one whole photo, or batches of crops if it has a `spec`.
        detector: A name from `models()`, the ONNX file of a YuNet, an SCRFD or a detector that `train` made, or a
            function (or "module:function") from an RGB photo to its faces. None takes the detector that the model's
            spec names, or else "mtcnn".
        robust: Use the networks for occluded and partial faces: the hardened forms of "mobileface" and "dlib" and of
            their detectors, the spotter of thin occlusions, and "pifan" for pooling.
        complete: Fill in captions, scribbles and blocks before the model sees a face. True takes the built-in network,
            and a path takes one that `train` made.
        spotter: Fill in only the thin occlusions, such as words, that this network finds. It is "spotter" or a
            file that `train` made. `complete` may name the network that fills them.
        pool: How the faces of a video or a set become one embedding: "quality" (the default), "mean", "norm",
            "hierarchical", "pifan", or the file of an aggregator that `train` made.
        spec: A TOML file, a dictionary or a `ModelSpec` whose keys override those of the model's own spec.
        aligned: True if the inputs are aligned crops already, or the name of the template that they follow.
        engine: "auto" (the fastest that is installed), "onnxruntime" or "openvino".
        precision: "auto" runs "dlib" and the MobileFaceNets in 8-bit integers on OpenVINO, and "float32" never does.
        workers: The number of processes for batches. None starts one for each core, once a batch proves long.
        cluster: A `distributed.Client` or the address of a Dask scheduler, whose workers then do the batches.
        threads: The number of threads for each network. None shares the cores among the workers.
        min_face: The side of the smallest face to look for, in pixels.
        min_score: Detections below this score, from 0 to 1, are left out. None takes the detector's own limit.
        flat_threshold: Decide all pairs at one threshold, which is `threshold(fmr)`. By default each pair has its own,
            so that the false match rate also holds for faces of a kind that the model confuses.

    Raises:
        ModelError: A network cannot be found or loaded, or the model takes whole photos and an option needs crops.
        UsageError: An option is out of range, or does not go with another.

    Example:
        >>> recognizer = faceproof.Recognizer()
        >>> verdict = recognizer.verify("passport.jpg", "doorbell.mp4", fmr=1e-4)
        >>> print(verdict.match, verdict.similarity, verdict.threshold)
    """

    def __init__(
        self,
        model: ModelArgument = DEFAULT_MODEL,
        *,
        detector: DetectorArgument | None = None,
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
        flat_threshold: bool = False,
    ) -> None:
        detection = DetectionOptions(detector, min_face, min_score, aligned)
        runner = Engine(engine, threads, precision)
        executor = chosen_workers(workers, cluster)
        options = RecognizerOptions(
            model, spec, detection, robust, complete, spotter, pool, runner, executor, flat_threshold
        )
        self._backend = Backend(options)

    def __repr__(self) -> str:
        return f"Recognizer({self.spec.name!r}, detector={self._backend.aligner.finder.name!r})"

    @property
    def spec(self) -> ModelSpec:
        """The model's source, licence, pre-processing and calibration."""
        return self._backend.model.spec

    @property
    def device(self) -> str:
        """What runs the model, such as "openvino on CPU"."""
        return self._backend.model.device

    def threshold(self, fmr: float = DEFAULT_FMR) -> float:
        """Return the flat threshold for comparing two single faces, at which the rate holds for people like LFW's.

        Args:
            fmr: The false match rate: the fraction of pairs of strangers that may reach the threshold.

        Returns:
            A cosine similarity, from -1 to 1.

        Raises:
            CalibrationError: The model is not calibrated, or not for so low a rate.
            UsageError: `fmr` is not between 0 and 1.
        """
        return self._backend.operating_point(fmr, None).threshold

    def detect(self, photo: Source) -> list[Face]:
        """Find the faces in one photo.

        Args:
            photo: The source of a still picture.

        Returns:
            The faces with their quality, the most prominent (large and central) first. The list may be empty.

        Raises:
            MediaError: The photo cannot be read.
        """
        image = read_image(photo)
        (faces,) = self._backend.aligner.finder.find([image])
        return with_quality(image, faces)

    def detect_many(self, sources: Sources, *, every: float = DEFAULT_EVERY) -> Iterator[Detections | Failure]:
        """Find the faces in photos and videos, as the result is iterated.

        Args:
            sources: Photos, videos, or folders of them.
            every: The longest time in seconds between two searched frames of a video. With 0, all are searched.

        Returns:
            For each file, in order, its `Detections`, or a `Failure` if it cannot be read.

        Raises:
            UsageError: `every` is negative.
        """
        return self._backend.run(DetectJob(self._backend.aligner.finder, check_every(every)), sources, "Detecting")

    def align(self, photo: Source, *, template: str | None = None, size: int | None = None) -> np.ndarray:
        """Cut out the most prominent face, with its landmarks where a template puts them.

        Args:
            photo: The source of a still picture.
            template: "arcface", "custom" or "dlib". The default is the model's own.
            size: The longer side of the crop, from 16 to 2048 pixels. The default is the template's own.

        Returns:
            An RGB uint8 array (H, W, 3). It is square, unless the model's own template is used and is not.

        Raises:
            MediaError: The photo cannot be read.
            NoFaceError: The photo shows no face.
            UsageError: The template is unknown, or the size is out of range.
        """
        aligner = self._backend.aligner
        output_template = aligner.output_template(template, size)
        (faces,) = aligner.align([read_image(photo)], template=output_template)
        if not faces:
            raise no_face(photo).error
        return np.ascontiguousarray(central_window(faces[0].crop, output_template.shape))

    def complete(self, photo: Source, *, mask: PathLike | np.ndarray | None = None) -> Completion:
        """Fill in what occludes the faces of a photo. The filled pixels are invented, and are no evidence.

        Args:
            photo: The source of a still picture.
            mask: A picture or an array (H, W) as large as the upright photo. Its light pixels are filled, in place of
                the occlusions that the network would find.

        Returns:
            The completed photo at its own resolution, with a mask of what was invented.

        Raises:
            MediaError: The photo or the mask cannot be read, or their sizes differ.
            NoFaceError: The photo shows no face.
        """
        backend, name = self._backend, describe(photo)
        image = read_image(photo)
        backend.aligner.check(image, name)
        to_fill = None if mask is None else read_mask(mask)
        completion = complete_photo(backend.aligner, backend.completer, image, to_fill, name)
        if completion is None:
            raise no_face(photo).error
        return completion

    def embed_crops(self, crops: Sources) -> np.ndarray:
        """Embed faces that are aligned already, as `align` gives them.

        Args:
            crops: Sources of crops in the model's template, or one RGB uint8 array (N, H, W, 3).

        Returns:
            Unit vectors, as a float32 array (N, D).

        Raises:
            MediaError: A crop cannot be read, or is neither square nor of the model's shape.
            NoFaceError: A crop is blank.
            ModelError: The model takes whole photos.
        """
        pipeline = self._backend.require_crops("embedding crops").with_aligned_inputs()
        if isinstance(crops, np.ndarray) and crops.ndim == 4:
            crops = list(crops)
        job = ScanJob(pipeline, "first", with_quality=False)
        table = collect(job, crops, self._backend.workers, Journal(None))
        if table.failed:
            raise table.failed[0].error
        return table.embeddings

    def embed(self, sources: Sources) -> np.ndarray:
        """Embed the one person in a photo, a video or a set. Files of a set that show someone else are left out.

        Args:
            sources: A photo, a video, or several of them that show the same person.

        Returns:
            A unit vector, as a float32 array (D,).

        Raises:
            MediaError: The only file cannot be read.
            NoFaceError: No file shows a face.
        """
        person, _ = read_person(self._backend.pipeline, sources, self._backend.workers, "first")
        return person.embedding

    def aggregate(self, sources: Sources) -> Aggregate:
        """Fuse the frames of one person into one face, with PIFAN.

        Args:
            sources: A video, or photos that are frames of one.

        Returns:
            The fused crop in the model's template, with the crops that went into it.

        Raises:
            MediaError: The only file cannot be read, or the best faces show someone else than most do.
            NoFaceError: No file shows a face.
            ModelError: The model takes whole photos.
        """
        pipeline = self._backend.fusing_pipeline
        person, side = read_person(pipeline, sources, self._backend.workers, "first")
        assert pipeline.pooling.aggregator
        fused = pipeline.pooling.aggregator.fuse_best_groups(person, side.left_out)
        return replace(fused, image=np.ascontiguousarray(central_window(fused.image, self.spec.shape)))

    def embed_many(
        self, sources: Sources, *, all_faces: bool = False, checkpoint: PathLike | Journal | None = None
    ) -> Embeddings:
        """Embed each photo or video by itself. A file that gives no face is listed in the result, and raises nothing.

        Args:
            sources: Photos, videos, or folders of them.
            all_faces: Embed every face of a photo and every person of a video, not only the most prominent one.
            checkpoint: A scratch file from which an interrupted call goes on. It is deleted at the end.

        Returns:
            A table with a row for each face, in the order of the sources.

        Raises:
            OutputError: `checkpoint` holds something other than the progress of such a call.
        """
        job = ScanJob(self._backend.pipeline, "all" if all_faces else "first", with_quality=False)
        return collect(job, sources, self._backend.workers, journal_at(checkpoint))

    def verify(
        self,
        a: Sources,
        b: Sources,
        *,
        fmr: float = DEFAULT_FMR,
        threshold: float | None = None,
        check: CheckArgument | None = None,
    ) -> Verdict:
        """Decide whether two photos, videos or sets show the same person.

        Args:
            a: A photo, a video, or several of them that show one person.
            b: The same for the other side.
            fmr: The false match rate: the fraction of pairs of strangers that may be taken for a match.
            threshold: A cosine similarity for single faces, which replaces `fmr` and is the same for all pairs.
            check: A function `check(photo, face)`, or "module:function", such as a liveness model. It gets the RGB
                array and the `Face`, and returns None or True to let it pass, or False or a reason to veto it. A
                check that raises vetoes.

        Returns:
            The verdict, which is true in an `if` only for a match.

        Raises:
            MediaError: The only file of a side cannot be read.
            NoFaceError: A side shows no face, or both show only a doubtful one of very poor quality.
            CalibrationError: No `threshold` is given, and the model is not calibrated for this rate.
            UsageError: `fmr` or `threshold` is out of range.
        """
        point = self._backend.operating_point(fmr, threshold)
        pipeline = self._backend.pipeline.with_check(None if check is None else FaceCheck(check))
        first, side_a = self._read_side(pipeline, a, threshold, "first argument, side a")
        second, side_b = self._read_side(pipeline, b, threshold, "second argument, side b")
        if self._backend.may_be_no_face(first) and self._backend.may_be_no_face(second):
            raise NoFaceError(
                f"What was found in {side_a.path} and in {side_b.path} may be no faces, as both are doubtful and of "
                "very poor quality. Use a better photo, or set --min-score to compare them anyway."
            )
        if first.embedding.shape != second.embedding.shape:
            raise ModelError(f'"{self.spec.name}" gave embeddings of different lengths.')
        similarity = float(np.clip(first.embedding @ second.embedding, -1, 1))
        needed = point.thresholds(first.mean[None], second.mean[None]).item() / (first.coherence * second.coherence)
        evidence = point.evidence(first.mean, second.mean)
        match = similarity >= needed and not (side_a.veto or side_b.veto)
        return Verdict(match, similarity, needed, point.rate, point.extrapolated, side_a, side_b, evidence)

    def _read_side(
        self, pipeline: Pipeline, sources: Sources, threshold: float | None, position: str
    ) -> tuple[FaceTemplate, Side]:
        try:
            return read_person(pipeline, sources, self._backend.workers, "counted", threshold)
        except ITEM_ERRORS as error:
            if isinstance(sources, str | os.PathLike):
                raise
            # Two arrays have the same name, so the error must say which of them it means.
            raise type(error)(f"{error} That is the {position}.") from error


def backend_of(recognizer: Recognizer) -> Backend:
    """Return the stages and options behind a recogniser. This is the only way in for faceproof's other packages."""
    return recognizer._backend


def build_recognizer(options: RecognizerOptions) -> Recognizer:
    """Build a recogniser from options that are grouped already, where `Recognizer` takes them as keywords."""
    recognizer = Recognizer.__new__(Recognizer)
    recognizer._backend = Backend(options)
    return recognizer


def model_facts(recognizer: Recognizer) -> dict[str, object]:
    """Return the keys of a JSON result that describe the model."""
    backend = backend_of(recognizer)
    return {"model": backend.label, "inpainter": backend.inpainter_name, "device": recognizer.device}


def distinct_labels(recognizers: Sequence[Recognizer]) -> list[str]:
    """Return each recogniser's name in results. Those that share a name get their position too."""
    names = [backend_of(recognizer).label for recognizer in recognizers]
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
