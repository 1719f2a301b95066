"""Check and write the files of an audit."""

import json
import os
from pathlib import Path

from faceproof.auditing.baseline import BASELINE_FILE, baseline_file, baseline_text
from faceproof.auditing.columns import COLUMNS
from faceproof.auditing.decision import Decision
from faceproof.auditing.options import AuditOptions
from faceproof.auditing.page import Page
from faceproof.auditing.summaries import junit_of, markdown_of, summary_of
from faceproof.errors import OutputError, warn
from faceproof.report.folder import check_report_folder, is_users_file
from faceproof.storage.files import PathLike, check_writable, first_bytes, write_bytes, write_csv

_SUMMARY_FILES = ("summary.json", "summary.md", BASELINE_FILE)


def check_outputs(out: PathLike, options: AuditOptions, junit: PathLike | None) -> None:
    """Refuse what could not be written, or would destroy a file, before the long work starts."""
    check_report_folder(out)
    for name in _SUMMARY_FILES:
        check_writable(Path(out, name))
    own_baseline = os.path.realpath(Path(out, BASELINE_FILE))
    if options.baseline is not None and os.path.realpath(baseline_file(options.baseline)) == own_baseline:
        raise OutputError(f"{out} holds the baseline, which this audit would replace. Choose another --out.")
    if junit is None:
        return
    check_writable(junit)
    own_files = {os.path.realpath(Path(out, name)) for name in ("", "report.html", "results.csv", *_SUMMARY_FILES)}
    start = first_bytes(Path(junit), 1000) if Path(junit).exists() else b""
    if os.path.realpath(junit) in own_files or (start.strip() and b"<testsuite" not in start):
        raise OutputError(f"{junit} is no JUnit file, and would be lost. Choose another name for --junit.")


def write_outputs(decision: Decision, out: Path, *, faces: bool, junit: PathLike | None) -> Path:
    """Write all files, and return the path of the report."""
    results = decision.results
    write_csv(out / "results.csv", COLUMNS, (list(row.values()) for row in results.rows), private=False)
    texts = (
        json.dumps(summary_of(decision), indent=2) + "\n",
        markdown_of(decision),
        baseline_text(results.setup, [(model.contender, model.ledgers) for model in results.models]),
    )
    for name, text in zip(_SUMMARY_FILES, texts, strict=True):
        if is_users_file(out / name):  # This is no error, as scripts for version 0.1.0 may keep files of these names.
            warn(f"{out / name} is not from a report of faceproof, so it is left as it is, and ours is not written.")
        else:
            write_bytes(out / name, text.encode(errors="backslashreplace"), private=False)
    if junit is not None:
        write_bytes(junit, junit_of(decision).encode(), private=False)
    Page(decision, faces).write(out / "report.html")
    return out / "report.html"
