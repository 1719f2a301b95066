"""`audit`."""

from pathlib import Path
from typing import Annotated

import typer

from faceproof.auditing import audit as workflow
from faceproof.cli.options import Json, PairList, comparing, note_device
from faceproof.cli.output import note, note_failures, say, say_json
from faceproof.recognition.decisions import DEFAULT_FMR, DEFAULT_FPIR
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.folder import check_report_folder
from faceproof.storage.journal import Journal

_NOT_MET = 3


@comparing
def audit(
    recognizers: list[Recognizer],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder for report.html and results.csv.")],
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]", help="A folder per person, a CSV, a benchmark, or just photos. Default: generated people."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer photos and levels: about two minutes.")] = False,
    suite: Annotated[
        str | None, typer.Option(metavar="NAME", help="A benchmark of the thesis: occlusion, partial or video.")
    ] = None,
    condition: Annotated[
        list[str] | None, typer.Option(metavar="KIND[/REGION][/LEVEL]", help="Only this; may be repeated.")
    ] = None,
    fmr: Annotated[
        float, typer.Option(help="Set the threshold for this false match rate on clean pairs.")
    ] = DEFAULT_FMR,
    threshold: Annotated[list[float] | None, typer.Option(help="The deployed threshold; one for each model.")] = None,
    fpir: Annotated[float, typer.Option(help="The false alarm rate of the clean gallery search.")] = DEFAULT_FPIR,
    metadata: Annotated[str | None, typer.Option(metavar="F.csv", help="Columns for each photo or person.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN[,COLUMN]", help="Split by this; may be repeated.")
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help='Exit with 3 unless, say, "mask:fnmr<=0.2"; may be repeated.'),
    ] = None,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Sub-folders are not people.")] = False,
    same_references: Annotated[
        bool, typer.Option("--same-references", help="Compare every model's probes with the first one's references.")
    ] = False,
    probes: Annotated[
        int | None,
        typer.Option(metavar="N", help="At most this many. Default: 1,000, or 400 generated; fewer if quick."),
    ] = None,
    pairs: PairList = None,
    stride: Annotated[int, typer.Option(metavar="N", help="In a suite, use every Nth pair.")] = 1,
    seed: Annotated[int, typer.Option(help="Of the sample and the degradations.")] = 0,
    no_faces: Annotated[bool, typer.Option("--no-faces", help="Leave all photos out of the report.")] = False,
    as_json: Json = False,
) -> None:
    """Find the conditions under which a model fails. After an interruption, the same command goes on."""
    check_report_folder(out)
    for recognizer in recognizers:
        note_device(recognizer, as_json)
    with Journal(Path(out, "audit.partial")) as journal:
        result = workflow.audit(
            recognizers,
            data,
            suite=suite,
            quick=quick,
            conditions=condition or None,
            fmr=fmr,
            fpir=fpir,
            threshold=threshold or None,
            metadata=metadata,
            by=by or None,
            unlabelled=unlabelled,
            same_references=same_references,
            pairs=pairs,
            stride=stride,
            probes=probes,
            seed=seed,
            require=require or (),
            checkpoint=journal,
        )
        report, unmet = result.save(out, faces=not no_faces), result.unmet
    if as_json:
        failed = list({one.path: one for own in result.failures.values() for one in own}.values())
        facts = {"report": report, "results": report.with_name("results.csv"), "findings": result.findings}
        say_json(facts | {"notes": result.notes, "unmet": unmet, "failures": result.failures, "failed": failed})
    else:
        for name, (clean, *sentences) in result.findings.items():
            note_failures(result.failures[name], limit=5)
            say("\n".join([clean, *(f"  - {sentence}" for sentence in sentences)]))
        say("\n".join([*result.notes, f"Report: {report}"]))
    for line in unmet:
        note(f"not met: {line}")
    if unmet:
        raise typer.Exit(_NOT_MET)
