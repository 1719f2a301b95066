"""The commands `calibrate` and `evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument

from faceproof.cli.options import ComparisonFlags, Json, RecognizerFlags
from faceproof.cli.output import note, note_failures, note_model, say, say_json, say_table
from faceproof.evaluation import calibration
from faceproof.evaluation.levels import Level
from faceproof.evaluation.page import save_evaluations
from faceproof.evaluation.protocols import OTHER_SYSTEM, evaluate_many
from faceproof.evaluation.results import Evaluation, models_side_by_side, titles, with_variants
from faceproof.recognition.aligner import NO_DETECTOR
from faceproof.recognition.recognizer import backend_of
from faceproof.report.folder import check_report_folder
from faceproof.storage.files import check_writable
from faceproof.storage.flags import Flag

_SPEC_HELP = "Write the spec to this file. By default it goes beside an ONNX model, or else to MODEL.toml here."
_COHORT_HELP = "Add this folder of unlabelled photos to the strangers from whom each pair gets its own threshold."
_DATA_HELP = "Evaluate on these benchmarks, folders per person, CSV files, .npz files or score files."


def calibrate(
    flags: RecognizerFlags,
    data: Annotated[str, Argument(metavar="DATA", help="Read a folder per person, or a CSV of paths and identities.")],
    out: Annotated[str | None, Flag("F.toml", _SPEC_HELP)] = None,
    cohort: Annotated[str | None, Flag("PHOTOS", _COHORT_HELP)] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's thresholds on labelled photos.

    They are written to a spec file with the detector, and --model then takes that file.

    After an interruption, the same command goes on from where it stopped.
    """
    recognizer = flags.build()
    target = Path(out) if out else recognizer.spec.default_file
    check_writable(target)
    recognizer.spec.check_may_replace(target)
    note_model(recognizer, as_json)
    run = calibration.run_calibration(recognizer, data, cohort)
    run.spec.save(target)
    measured = run.spec.calibration
    assert measured is not None
    if run.why_flat:
        note(f"note: {run.why_flat}")
    if run.aliases:
        note(f"note: {run.aliases_text}")
    if as_json:
        facts = measured.model_dump(exclude={"witness": True, "detector_sha256": True, "normalisation": {"summary"}})
        say_json(
            {"out": target, "failed": run.failed, "aliases": run.aliases}
            | facts
            | {"levels": [vars(level) for level in run.levels]}
        )
        return
    note_failures(run.failed)
    say(f"{measured.photos:,} photos of {measured.people:,} people give {measured.impostor_pairs:,} impostor pairs.")
    header = ["False match rate", "Flat threshold", "Genuine pairs it rejects"]
    if measured.normalisation:
        say(f"Each pair gets its own threshold, from a cohort of {measured.normalisation.faces:,} faces and copies.")
        header.append("Own thresholds reject")
    say_table([*header, "The rate is"], (_level_cells(level, bool(measured.normalisation)) for level in run.levels))
    usage = f"--model {target}"
    if measured.detector != NO_DETECTOR and backend_of(recognizer).aligner.finder.is_custom:  # A spec names no code.
        usage += f" --detector {measured.detector}"
    say(f"Rates below {measured.fmr[-1]:g} will be marked as extrapolated. Use the spec with {usage}")


def _level_cells(level: Level, is_normalised: bool) -> list[str]:
    shares = (level.fnmr, level.normalised_fnmr) if is_normalised else (level.fnmr,)
    rejected = ["unknown" if share is None else f"{share:.2%}" for share in shares]
    needed = f"{level.people_needed:,} people would measure it"
    if level.threshold is None:
        return [f"{level.fmr:g}", "none", *rejected, f"out of reach; {needed}"]
    support = f"extrapolated; {needed}" if level.extrapolated else "measured"
    return [f"{level.fmr:g}", f"{level.threshold:.4f}", *rejected, support]


def evaluate(
    flags: ComparisonFlags,
    data: Annotated[Sequence[str], Argument(metavar="DATA", help=_DATA_HELP)],
    pairs: Annotated[str | None, Flag("FILE", "Use this pair list in place of the one in DATA.")] = None,
    protocol: Annotated[str, Flag("NAME", "Follow these conventions: thesis or insightface.")] = "thesis",
    out: Annotated[str | None, Flag("DIR", "Write the curves and a report to this folder.")] = None,
    as_json: Json = False,
) -> None:
    """Run each data set's benchmark protocol.

    After an interruption, the same command goes on from where it stopped.
    """
    recognizers = flags.build_each()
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
                note_model(recognizer, as_json)
        runs = with_variants(results)
        for run in runs:
            note_failures(run.failures)
        if len(recognizers) > 1:
            say_table(*models_side_by_side(runs))
        else:
            _say_results(runs)
    if report:
        note(f"Report: {report}")


def _say_results(runs: list[Evaluation]) -> None:
    def shown(rate: float | None) -> str:
        return "n/a" if rate is None else f"{rate:.2%}"

    rows = []
    for run, title in zip(runs, titles(runs), strict=True):
        accuracy = shown(run.accuracy)
        if run.accuracy_std is not None:
            accuracy += f" ± {run.accuracy_std:.2%}"
        failed = f"{run.failed_images:,} of {run.images:,}"
        rows.append([title, run.layout, accuracy, run.accuracy_kind, shown(run.eer), f"{run.pairs:,}", failed])
    say_table(["Data", "Layout", "Accuracy", "Kind", "EER", "Pairs", "Failed images"], rows)
    for run, title in zip(runs, titles(runs), strict=True):
        for name, rates in run.rate_tables.items():
            known = [f"{key}: {rate:.2%}" for key, rate in rates.items() if rate is not None]
            beyond = [f"too few pairs for {key} and below" for key, rate in rates.items() if rate is None][:1]
            if rates:
                say(f"{title}, {name} {', '.join(known + beyond)}")
