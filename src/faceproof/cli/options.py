"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import cv2
import typer

from faceproof.cli.output import note, only_results_on_stdout
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.recognizer import Recognizer

# Paths stay text, so that they come back in results just as they were typed.
Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Photos, videos, or folders of them.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
AllFaces = Annotated[bool, typer.Option("--all-faces", help="Every face, not only the most prominent.")]
Draw = Annotated[str | None, typer.Option(metavar="DIR", help="Write copies with the boxes drawn on them.")]
Every = Annotated[float, typer.Option(metavar="SECONDS", help="Longest gap between searched frames; 0 for all.")]
Threshold = Annotated[float | None, typer.Option(help="Decide at this similarity, in place of an error rate.")]
Spec = Annotated[str | None, typer.Option(metavar="FILE", help="TOML whose keys override the model's spec.")]
Engine = Annotated[str, typer.Option(metavar="NAME", help="auto (the fastest installed), onnxruntime or openvino.")]


def _recognizer(
    model: Annotated[
        str, typer.Option(metavar="M", help="A name from `models`, an ONNX file, a spec file or module:function.")
    ] = "dlib",
    spec: Spec = None,
    detector: Annotated[str, typer.Option(metavar="D", help="mtcnn, yunet or module:function.")] = "mtcnn",
    min_face: Annotated[int, typer.Option(metavar="PIXELS", help="The smallest face to look for.")] = DEFAULT_MIN_FACE,
    aligned: Annotated[bool, typer.Option("--aligned", help="The inputs are aligned crops already.")] = False,
    crop_template: Annotated[
        str | None, typer.Option(metavar="NAME", help="As --aligned, in this template: arcface, custom or dlib.")
    ] = None,
    engine: Engine = "auto",
    precision: Annotated[
        str, typer.Option(metavar="NAME", help="auto (8-bit for the built-in model on OpenVINO) or float32.")
    ] = "auto",
    workers: Annotated[int | None, typer.Option(help="Processes. Default: one per core, for long jobs.")] = None,
    threads: Annotated[int | None, typer.Option(help="Threads per worker. Default: its share of the cores.")] = None,
) -> Recognizer:
    if threads is not None and threads > 0:
        cv2.setNumThreads(threads)  # global, so only a program of our own may set it
    return Recognizer(
        model,
        spec=spec,
        detector=detector,
        min_face=min_face,
        aligned=crop_template or aligned,
        engine=engine,
        precision=precision,
        workers=workers,
        threads=threads,
    )


def recognising(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_recognizer` in place of its first parameter, which receives the result."""
    shared = inspect.signature(_recognizer).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def with_recognizer(**arguments: Any) -> None:
        with only_results_on_stdout():
            command(_recognizer(**{name: arguments.pop(name) for name in shared}), **arguments)

    with_recognizer.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    with_recognizer.__annotations__ = {one.name: one.annotation for one in (*own, *shared.values())}
    return with_recognizer


def note_device(recognizer: Recognizer, as_json: bool) -> None:
    if not as_json:
        note(f"Model {recognizer.spec.name}, run by {recognizer.device}.")
