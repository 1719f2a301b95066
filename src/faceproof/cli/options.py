"""Options that several commands share."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import cv2
import typer
from typer.core import TyperCommand, TyperOption

from faceproof.cli.output import note, only_results_on_stdout
from faceproof.errors import UsageError
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.inpainting.interface import inpainting_notice
from faceproof.recognition.recognizer import Recognizer, backend_of

_MODEL_HELP = "A name from `models`, an ONNX file, a spec file or module:function."
_ROBUST_HELP = "Hardened weights for covered faces; thin covers are filled in. For non-commercial research only."
_SPOTTER_HELP = "Fill in only the thin covers that this network finds: spotter (as with --robust), or one of `train`."
_POOL_HELP = (
    "For videos and sets: quality (the default), mean, norm, hierarchical, pifan (as with --robust; for research "
    "only), or a model.onnx of `train`."
)

# Paths stay text, so that they come back in results just as they were typed.
Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Photos, videos, or folders of them.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
AllFaces = Annotated[bool, typer.Option("--all-faces", help="Every face, not only the most prominent.")]
Draw = Annotated[str | None, typer.Option(metavar="DIR", help="Write copies with the boxes drawn on them.")]
Every = Annotated[float, typer.Option(metavar="SECONDS", help="Longest gap between searched frames; 0 for all.")]
Threshold = Annotated[float | None, typer.Option(help="Decide at this similarity, in place of an error rate.")]
PairList = Annotated[str | None, typer.Option(metavar="F", help="A pair list. Default: the one in DATA.")]
Workers = Annotated[int | None, typer.Option(help="Processes. Default: one per core, for long jobs.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://host:8786.")
]
Threads = Annotated[int | None, typer.Option(help="Threads per worker. Default: its share of the cores.")]
Spec = Annotated[str | None, typer.Option(metavar="FILE", help="TOML whose keys override the model's spec.")]
Engine = Annotated[str, typer.Option(metavar="NAME", help="auto (the fastest installed), onnxruntime or openvino.")]
EnginePrecision = Annotated[
    str, typer.Option(metavar="NAME", help="auto (8-bit for the built-in models on OpenVINO) or float32.")
]
Detector = Annotated[
    str, typer.Option(metavar="D", help="A name from `models`, a file of `train`, or module:function.")
]
Completer = Annotated[str | None, typer.Option(metavar="FILE", help="Complete with this network of `train`.")]
MinFace = Annotated[int, typer.Option(metavar="PIXELS", help="The smallest face to look for.")]
MinScore = Annotated[
    float | None,
    typer.Option(metavar="SCORE", help="Leave out detections below this score, from 0 to 1. Default: the detector's."),
]
Aligned = Annotated[bool, typer.Option("--aligned", help="The inputs are aligned crops already.")]
CropTemplate = Annotated[
    str | None, typer.Option(metavar="NAME", help="As --aligned, in this template: arcface, custom or dlib.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto (a GPU, if there is one), cpu or cuda.")]
Precision = Annotated[str, typer.Option(metavar="NAME", help="auto (the fastest), float32, bf16 or float16.")]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Fit the schedule into so many steps.")]


class Command(TyperCommand):
    """Says so when an option that takes one value is repeated, as only the last value counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                note(f'note: {option.opts[0]} takes one value, so only the last is used: "{values[str(option.name)]}".')
        return super().parse_args(ctx, args)


def changes_option(example: str) -> Any:
    return typer.Option("--set", metavar="KEY=VALUE", help=f"Any key, such as {example}; may be repeated.")


def _recognizer(
    model: Annotated[str, typer.Option(metavar="M", help=_MODEL_HELP)] = "dlib",
    spec: Spec = None,
    detector: Detector = "mtcnn",
    robust: Annotated[bool, typer.Option("--robust", help=_ROBUST_HELP)] = False,
    complete: Annotated[
        bool, typer.Option("--complete", help="Fill in captions and blocks first. For non-commercial research only.")
    ] = False,
    completer: Completer = None,
    spotter: Annotated[str | None, typer.Option(metavar="FILE", help=_SPOTTER_HELP)] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help=_POOL_HELP)] = None,
    min_face: MinFace = DEFAULT_MIN_FACE,
    min_score: MinScore = None,
    aligned: Aligned = False,
    crop_template: CropTemplate = None,
    engine: Engine = "auto",
    precision: EnginePrecision = "auto",
    workers: Workers = None,
    cluster: Cluster = None,
    threads: Threads = None,
) -> Recognizer:
    recognizer = Recognizer(
        model,
        spec=spec,
        detector=detector,
        robust=robust,
        complete=complete if completer is None else completer,
        spotter=spotter,
        pool=pool,
        min_face=min_face,
        min_score=min_score,
        aligned=crop_template or aligned,
        engine=engine,
        precision=precision,
        workers=workers,
        cluster=cluster,
        threads=threads,
    )
    if threads is not None:
        cv2.setNumThreads(threads)  # global, so only a program of our own may set it
    return recognizer


def recognising(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_recognizer` in place of its first parameter, which receives the result."""
    return _with_options(command, dict(inspect.signature(_recognizer).parameters), _recognizer)


def comparing(command: Callable[..., None]) -> Callable[..., None]:
    """As `recognising`, but `--model` may be repeated, and the command receives a list."""
    shared = dict(inspect.signature(_recognizer).parameters)
    option = typer.Option(metavar="M", help=f"{_MODEL_HELP} May be repeated. Default: dlib.")
    shared["model"] = shared["model"].replace(annotation=Annotated[list[str] | None, option], default=None)
    return _with_options(command, shared, lambda model, **rest: [_recognizer(one, **rest) for one in model or ["dlib"]])


def _with_options(
    command: Callable[..., None], shared: dict[str, inspect.Parameter], build: Callable[..., object]
) -> Callable[..., None]:
    parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]

    @functools.wraps(command)
    def with_built(**arguments: Any) -> None:
        with only_results_on_stdout():
            command(build(**{name: arguments.pop(name) for name in shared}), **arguments)

    with_built.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_built.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_built


def refuse_completion(recognizer: Recognizer) -> None:
    inpainter = backend_of(recognizer).inpainter
    if inpainter and not inpainter.is_gated:
        raise UsageError("--complete acts only on what a model sees. Run `faceproof complete` on the photos first.")


def note_device(recognizer: Recognizer, as_json: bool) -> None:
    backend = backend_of(recognizer)
    if not as_json:
        note(f"Model {backend.label}, run by {recognizer.device}.")
    if inpainter := backend.inpainter_name:
        note(f"note: {inpainting_notice(inpainter)}")


def model_facts(recognizer: Recognizer) -> dict[str, object]:
    """For JSON, in place of `note_device`."""
    backend = backend_of(recognizer)
    return {"model": backend.label, "inpainter": backend.inpainter_name, "device": recognizer.device}
