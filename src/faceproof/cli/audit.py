"""The command `audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from faceproof.auditing.audit import Audit
from faceproof.auditing.decision import Decision
from faceproof.auditing.files import check_outputs
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.run import run_audit
from faceproof.cli.options import ComparisonFlags, Json
from faceproof.cli.output import note, note_failures, note_model, say, say_json
from faceproof.storage.flags import Flag
from faceproof.storage.journal import Journal

_NOT_MET = 3
_DATA_HELP = "Audit on a folder per person, a CSV file, a benchmark or loose photos. By default, people are generated."


def audit(
    out: Annotated[str, Flag("DIR", "Write report.html, results.csv, the summaries and baseline.json to this folder.")],
    options: AuditOptions,
    flags: ComparisonFlags,
    data: Annotated[str | None, Argument(metavar="DATA", help=_DATA_HELP)] = None,
    no_faces: Annotated[bool, Flag("", "Leave all photos out of the report.")] = False,
    junit: Annotated[str | None, Flag("FILE", "Write the checks of --require and --baseline as JUnit XML.")] = None,
    as_json: Json = False,
) -> None:
    """Find where a model fails, compare models, or gate a release.

    After an interruption, the same command goes on from where it stopped.
    """
    recognizers = flags.build_each()
    check_outputs(out, options, junit)
    for recognizer in recognizers:
        note_model(recognizer, as_json)
    with Journal(Path(out, "audit.partial")) as journal:
        result = Audit(Decision(run_audit(recognizers, data, options, journal)))
        report = result.save(out, faces=not no_faces, junit=junit)
    unmet = result.unmet
    if as_json:
        failed = list({failure.path: failure for failures in result.failures.values() for failure in failures}.values())
        facts = {"report": report, "results": report.with_name("results.csv"), "findings": result.findings}
        facts |= {"recommendation": result.recommendation, "summary": report.with_name("summary.json")}
        say_json(facts | {"notes": result.notes, "unmet": unmet, "failures": result.failures, "failed": failed})
    else:
        for name, (clean, *sentences) in result.findings.items():
            note_failures(result.failures[name], limit=5)
            say("\n".join([clean, *(f"  - {sentence}" for sentence in sentences)]))
        headline, *reasons = result.recommendation
        say("\n".join([*result.notes, *(f"Operating range: {words}" for words in result.operating_ranges.values())]))
        say("\n".join(["", headline, *(f"  - {line}" for line in reasons if line not in unmet), f"Report: {report}"]))
    for line in unmet:
        note(f"not met: {line}")
    if unmet:
        raise Exit(_NOT_MET)
