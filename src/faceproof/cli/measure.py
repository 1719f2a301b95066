"""`calibrate` and `evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from faceproof.cli.options import Json, note_device, recognising
from faceproof.cli.output import counted, note_failures, say, say_json, say_table
from faceproof.evaluation import calibration, verification
from faceproof.media.files import check_writable
from faceproof.recognition.recognizer import Recognizer


@recognising
def calibrate(
    recognizer: Recognizer,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A folder with a sub-folder per person.")],
    out: Annotated[
        str | None, typer.Option(metavar="F.toml", help="Default: beside an ONNX model, else MODEL.toml here.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's thresholds on labelled photos, and write its spec."""
    target = Path(out) if out else recognizer.spec.default_file
    check_writable(target)
    recognizer.spec.check_may_replace(target)
    note_device(recognizer, as_json)
    spec = calibration.calibrate(recognizer, data)
    spec.save(target)
    measured = spec.calibration
    assert measured is not None
    if as_json:
        say_json({"out": str(target)} | measured.model_dump(exclude={"witness"}))
        return
    say(f"{measured.photos:,} photos of {measured.people:,} people give {measured.impostor_pairs:,} impostor pairs.")
    misses = [f"{rate:.2%}" for rate in measured.fnmr] or ["no genuine pairs"] * len(measured.fmr)
    rows = zip(measured.fmr, measured.threshold, misses, strict=True)
    say_table(
        ["False match rate", "Threshold", "Genuine pairs missed"],
        ([f"{rate:g}", f"{threshold:.4f}", missed] for rate, threshold, missed in rows),
    )
    say(f"Rates below {measured.fmr[-1]:g} will be marked as extrapolated. Use the spec with --model {target}")


@recognising
def evaluate(
    recognizer: Recognizer,
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Folders with a sub-folder per person.")],
    pairs: Annotated[str | None, typer.Option(metavar="F", help="An LFW-style list. Default: DATA/pairs.txt.")] = None,
    as_json: Json = False,
) -> None:
    """Measure ten-fold accuracy and the equal error rate on a pair list."""
    note_device(recognizer, as_json)
    rows = []
    for folder in data:
        result = verification.evaluate(recognizer, folder, pairs=pairs)
        if as_json:
            say_json(result.to_dict())
            continue
        note_failures(result.failures)
        failed = f"{result.failed_images} of {result.images:,} ({counted(result.failed_pairs, 'pair')} rejected)"
        accuracy = f"{result.accuracy:.2%} ± {result.accuracy_std:.2%}"
        rows.append([result.data, accuracy, f"{result.eer:.2%}", f"{result.pairs:,}", failed])
    if rows:
        say_table(["Data", "Accuracy", "EER", "Pairs", "Failed images"], rows)
