"""`calibrate` and `evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from faceproof.cli.options import Json, PairList, comparing, note_device, recognising
from faceproof.cli.output import note, note_failures, say, say_json, say_table
from faceproof.evaluation import calibration
from faceproof.evaluation.page import save_evaluations
from faceproof.evaluation.protocols import OTHER_SYSTEM, evaluate_many
from faceproof.evaluation.results import Evaluation, titles, with_variants
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.folder import check_report_folder
from faceproof.storage.files import check_writable


@recognising
def calibrate(
    recognizer: Recognizer,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A folder per person, or a CSV of paths and identities.")],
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
    spec, failed = calibration.calibrate_with_failures(recognizer, data)
    spec.save(target)
    measured = spec.calibration
    assert measured is not None
    if as_json:
        say_json({"out": target, "failed": failed} | measured.model_dump(exclude={"witness"}))
        return
    note_failures(failed)
    say(f"{measured.photos:,} photos of {measured.people:,} people give {measured.impostor_pairs:,} impostor pairs.")
    misses = [f"{rate:.2%}" for rate in measured.fnmr] or ["no genuine pairs"] * len(measured.fmr)
    rows = zip(measured.fmr, measured.threshold, misses, strict=True)
    say_table(
        ["False match rate", "Threshold", "Genuine pairs missed"],
        ([f"{rate:g}", f"{threshold:.4f}", missed] for rate, threshold, missed in rows),
    )
    usage = f"--model {target}" + f" --detector {measured.detector}" * (measured.detector not in ("mtcnn", "none"))
    say(f"Rates below {measured.fmr[-1]:g} will be marked as extrapolated. Use the spec with {usage}")


@comparing
def evaluate(
    recognizers: list[Recognizer],
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Benchmarks, folders per person, CSV, .npz or score files.")
    ],
    pairs: PairList = None,
    protocol: Annotated[str, typer.Option(metavar="NAME", help="Whose conventions: thesis or insightface.")] = "thesis",
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Write the curves and a report here.")] = None,
    as_json: Json = False,
) -> None:
    """Run each data set's benchmark protocol. After an interruption, the same command goes on."""
    if out:
        check_report_folder(out, "roc.csv", "cmc.csv")
    results = evaluate_many(recognizers, data, pairs=pairs, protocol=protocol)
    report = save_evaluations(results, out) if out else None
    if as_json:
        for result in results:
            say_json(result.to_dict() | {"failed": result.failures, "report": report})
    else:
        if any(result.model != OTHER_SYSTEM for result in results):
            for recognizer in recognizers:
                note_device(recognizer, as_json)
        _say_results(with_variants(results))
    if report:
        note(f"Report: {report}")


def _say_results(runs: list[Evaluation]) -> None:
    def shown(rate: float | None) -> str:
        return "n/a" if rate is None else f"{rate:.2%}"

    rows = []
    for run, title in zip(runs, titles(runs), strict=True):
        note_failures(run.failures)
        spread = "" if run.accuracy_std is None else f" ± {run.accuracy_std:.2%}"
        failed = f"{run.failed_images:,} of {run.images:,}"
        rows.append(
            [
                title,
                run.layout,
                shown(run.accuracy) + spread,
                run.accuracy_kind,
                shown(run.eer),
                f"{run.pairs:,}",
                failed,
            ]
        )
    say_table(["Data", "Layout", "Accuracy", "Kind", "EER", "Pairs", "Failed images"], rows)
    for run, title in zip(runs, titles(runs), strict=True):
        for name, rates in (
            ("TAR at FAR", run.tar_at_far),
            ("found by rank", run.rank),
            ("TPIR at FPIR", run.tpir_at_fpir),
            ("rank-1 by distractors", run.rank1_by_distractors),
        ):
            known = [f"{key}: {rate:.2%}" for key, rate in rates.items() if rate is not None]
            beyond = [f"too few pairs for {key} and below" for key, rate in rates.items() if rate is None][:1]
            if rates:
                say(f"{title}, {name} {', '.join(known + beyond)}")
