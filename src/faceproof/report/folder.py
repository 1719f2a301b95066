"""The folder of a report, whose files have fixed names: an earlier report is replaced, and a user's file is not."""

import re
from pathlib import Path

from faceproof.errors import OutputError
from faceproof.storage.files import PathLike, check_writable, first_bytes

# What the start of each file holds, if faceproof wrote it. A spreadsheet may have changed the separators since.
_SIGNS = {
    "report.html": rb"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\"",
    "results.csv": rb"^\W*(model\W+condition\W+region|data\W+layout\W+model|case\W+(architecture\W+)?seed)\b",
    "totals.csv": rb"^\W*case\W+(architecture|test)\W+seeds\b",
    "roc.csv": rb"^\W*data\W+variant\W+threshold\b",
    "cmc.csv": rb"^\W*data\W+variant\W+rank\b",
}


def check_report_folder(out: PathLike, *tables: str) -> None:
    """Refuse a folder in which `report.html`, `results.csv` or one of the further `tables` cannot be written."""
    for name in ("report.html", "results.csv", *tables):
        check_writable(file := Path(out, name))
        start = first_bytes(file, 1000) if file.exists() else b""
        if start.strip() and not re.search(_SIGNS[name], start):
            raise OutputError(f"{file} is not from a report of faceproof, and would be lost. Choose another folder.")
