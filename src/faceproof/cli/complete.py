"""`complete`."""

from typing import Annotated

import typer

from faceproof.cli.options import (
    Aligned,
    Cluster,
    Completer,
    CropTemplate,
    Detector,
    Engine,
    EnginePrecision,
    Json,
    MinFace,
    MinScore,
    Threads,
    Workers,
)
from faceproof.cli.output import counted, note, only_results_on_stdout, say, say_json, successes
from faceproof.geometry.alignment import TEMPLATES
from faceproof.parallel.workers import chosen_workers
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.detection.finder import DEFAULT_MIN_FACE
from faceproof.recognition.inpainting import completer as completers
from faceproof.recognition.inpainting.interface import NOTICE
from faceproof.recognition.options import DetectionOptions
from faceproof.recognition.writers.completions import complete_files
from faceproof.runtime import catalog, engines


def complete(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Photos, or folders of them.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder for the pictures and their masks.")],
    mask: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Fill what is white in this picture; or a folder of STEM.mask.png."),
    ] = None,
    strip: Annotated[bool, typer.Option("--strip", help="Also write before, mask and after, side by side.")] = False,
    completer: Completer = None,
    detector: Detector = "mtcnn-robust",
    min_face: MinFace = DEFAULT_MIN_FACE,
    aligned: Aligned = False,
    crop_template: CropTemplate = None,
    engine: Engine = "auto",
    workers: Workers = None,
    cluster: Cluster = None,
    threads: Threads = None,
    as_json: Json = False,
    min_score: MinScore = None,
    precision: EnginePrecision = "auto",
) -> None:
    """Remove captions, scribbles and blocks from faces. The built-in weights are for non-commercial research only."""
    with only_results_on_stdout():
        chosen_engine = engines.Engine(engine, threads, precision)
        detection = DetectionOptions(detector, min_face, min_score, crop_template or aligned)
        aligner = Aligner.from_options(detection, TEMPLATES["dlib"], chosen_engine)
        network = completers.Completer(catalog.COMPLETER if completer is None else completer, chosen_engine)
        results = complete_files(aligner, network, chosen_workers(workers, cluster), paths, out, mask=mask, strip=strip)
        for done in successes(results, as_json, faceless_is_answer=False):
            if as_json:
                say_json(vars(done))
            else:
                change = f"{counted(done.filled, 'pixel')} filled" if done.filled else "nothing to fill"
                say(f"{done.path}: {counted(done.faces, 'face')}, {change}: {done.image}")
    note(NOTICE)
