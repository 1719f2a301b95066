"""Check a report's folder before writing to it: an earlier report may be replaced, but a user's file may not."""

import re
from pathlib import Path

from faceproof.errors import OutputError
from faceproof.storage.files import PathLike, check_writable, first_bytes

# A file that faceproof wrote has this pattern near its start. A spreadsheet may have changed the separators.
_SIGNATURES = {
    "report.html": rb"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\"",
    "results.csv": rb"^\W*(model\W+condition\W+region|data\W+layout\W+model|case\W+(architecture\W+)?seed)\b",
    "summary.json": rb'"faceproof":\s*"audit summary"',
    "summary.md": rb"<!-- faceproof audit summary -->",
    "baseline.json": rb'"faceproof":\s*"audit baseline"',
    "totals.csv": rb"^\W*case\W+(architecture|test)\W+seeds\b",
    "roc.csv": rb"^\W*data\W+variant\W+threshold\b",
    "cmc.csv": rb"^\W*data\W+variant\W+rank\b",
}


def check_report_folder(out: PathLike, *tables: str) -> None:
    """Refuse a folder in which `report.html`, `results.csv` or one of the further `tables` cannot be written."""
    for name in ("report.html", "results.csv", *tables):
        file = Path(out, name)
        check_writable(file)
        if is_users_file(file):
            raise OutputError(f"{file} is not from a report of faceproof, and would be lost. Choose another folder.")


def is_users_file(file: Path) -> bool:
    """Whether a file that has the name of a report's file holds something that faceproof did not write."""
    start = first_bytes(file, 1000) if file.exists() else b""
    return bool(start.strip()) and not re.search(_SIGNATURES[file.name], start)
