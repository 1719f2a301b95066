"""The command `complete`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from typer import Argument

from faceproof.cli.options import CompleterFile, ComputeFlags, DetectionFlags, Detector, Json
from faceproof.cli.output import counted, note, say_result, successes
from faceproof.geometry.alignment import TEMPLATES
from faceproof.parallel.workers import chosen_workers
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.inpainting.completer import Completer
from faceproof.recognition.inpainting.interface import NOTICE
from faceproof.recognition.writers.completions import complete_files
from faceproof.runtime.catalog import COMPLETER
from faceproof.runtime.engines import Engine
from faceproof.storage.flags import Flag

_MASK_HELP = "Fill what is white in this picture, or in each photo's STEM.mask.png in this folder."


@dataclass(frozen=True)
class _RobustDetectionFlags(DetectionFlags):
    detector: Detector = "mtcnn-robust"


def complete(
    paths: Annotated[Sequence[str], Argument(metavar="PATH", help="Read these photos, or folders of them.")],
    out: Annotated[str, Flag("DIR", "Write the pictures and their masks to this folder.")],
    detection: _RobustDetectionFlags,
    compute: ComputeFlags,
    mask: Annotated[str | None, Flag("PATH", _MASK_HELP)] = None,
    strip: Annotated[bool, Flag("", "Also write the photo, the mask and the result side by side.")] = False,
    completer: CompleterFile = None,
    as_json: Json = False,
) -> None:
    """Remove captions, scribbles and blocks from faces."""
    engine = Engine(compute.engine, compute.threads, compute.precision)
    aligner = Aligner.from_options(detection.options(), TEMPLATES["dlib"], engine)
    network = Completer(COMPLETER if completer is None else completer, engine)
    workers = chosen_workers(compute.workers, compute.cluster)
    results = complete_files(aligner, network, workers, paths, out, mask=mask, strip=strip)
    for written in successes(results, as_json, faceless_is_answer=False):
        change = f"{counted(written.filled, 'pixel')} filled" if written.filled else "nothing to fill"
        text = f"{written.path}: {counted(written.faces, 'face')}, {change}: {written.image}"
        say_result(vars(written), text, as_json)
    note(NOTICE)
