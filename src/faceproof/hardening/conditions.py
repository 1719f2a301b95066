"""Which conditions to train on: those that the user names, or the worst of an audit."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from faceproof.auditing.audit import Audit
from faceproof.auditing.columns import Row
from faceproof.auditing.render_conditions import MAPS
from faceproof.degrade.conditions import KINDS
from faceproof.errors import DatasetError, UsageError
from faceproof.storage.files import PathLike
from faceproof.storage.header_tables import read_table
from faceproof.storage.text_tables import column_name, decimal_number
from faceproof.training.recipe import DegradationChoice

_MAX_KINDS = 6
_MIN_HARM = 0.02  # Harm is the rise of the false non-match rate over that on clean photos.
# Real masks come in all cuts and fabrics, so training against masks includes cloth.
_STAND_INS = {"mask": "cloth"}


def degradations_against(against: PathLike | Audit | Sequence[str]) -> list[dict[str, Any]]:
    """Turn the argument `against` of `harden` into a recipe's `augment.degradations`."""
    if isinstance(against, Audit):
        return worst_conditions(against.rows, "The audit")
    names = [os.fspath(against)] if isinstance(against, str | os.PathLike) else list(against)
    if len(names) == 1 and names[0] not in KINDS and (names[0].lower().endswith(".csv") or os.path.exists(names[0])):  # noqa: PTH110
        return worst_conditions(read_results(names[0]), names[0])
    names = [name.strip() for name in ",".join(names).split(",")]
    try:
        choices = [DegradationChoice.model_validate(name) for name in names if name]
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UsageError(f"--against takes conditions, or the results of an audit. {cause}") from error
    return _with_stand_ins([choice.model_dump(mode="json", exclude_none=True) for choice in choices])


def worst_conditions(rows: Sequence[Row], origin: object) -> list[dict[str, Any]]:
    """Return the kinds of condition that harm an audit's first model most, each weighted by its greatest harm."""
    model = next((row.get("model") for row in rows if row["condition"] != "clean"), None)
    rows = [row for row in rows if row.get("model") == model and not row.get("split")]
    clean = next((row["fnmr"] or 0 for row in rows if row["condition"] == "clean"), 0)
    harm: dict[str, float] = {}
    levels: dict[str, list[float]] = {}
    for row in rows:
        kind = row["condition"]
        if kind.startswith("partial_"):  # These are the protocols of the suite for partial faces.
            kind = "centred_patch" if row.get("region") == "centred" else "patch"
        if kind in KINDS.keys() - MAPS and row["level"] is not None and row["fnmr"] is not None:
            harm[kind] = max(harm.get(kind, 0), row["fnmr"] - clean)
            levels.setdefault(kind, []).append(row["level"])
    worst = sorted((kind for kind in harm if harm[kind] > _MIN_HARM), key=lambda kind: -harm[kind])[:_MAX_KINDS]
    if not worst:
        raise DatasetError(f"{origin} shows no harm from any condition that can be trained on. Name some instead.")
    ranges = {kind: (min(values), max(values)) for kind, values in levels.items()}
    spans = {kind: {"uniform": (low, high)} if low < high else low for kind, (low, high) in ranges.items()}
    return _with_stand_ins([{"kind": kind, "level": spans[kind], "weight": round(harm[kind], 3)} for kind in worst])


def read_results(path: PathLike) -> list[Row]:
    """Read an audit's rows from its folder or its `results.csv`, even after a spreadsheet has saved it."""
    file = Path(path, "results.csv") if Path(path).is_dir() else Path(path)
    expected = "the results of an audit, with the columns `condition`, `level` and `fnmr`"
    header, body = read_table(file, lambda names: {"condition", "level", "fnmr"} <= set(names), expected)
    rows = []
    for line, cells in body:
        row: Row = dict(zip(header, cells, strict=True))
        row["condition"] = column_name(row["condition"])
        for name in ("level", "fnmr"):
            text = row[name]
            value = decimal_number(text.removesuffix("%"))
            if text and (value is None or not math.isfinite(value)):
                raise DatasetError(f'{file}, line {line}: `{name}` is "{text}", and not a number.')
            row[name] = value / 100 if value and text.endswith("%") else value
        rows.append(row)
    if not rows:
        raise DatasetError(f"{file} has a header, but no results.")
    return rows


def _with_stand_ins(choices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    added = [choice | {"kind": _STAND_INS[choice["kind"]]} for choice in choices if choice["kind"] in _STAND_INS]
    return choices + added
